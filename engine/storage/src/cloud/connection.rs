//! The HTTP transport of the cloud stores. It runs on the I/O runtime, and retries interrupted and throttled requests.
//!
//! A store may drop a pooled connection at any time, as MinIO does after it refuses a conditional put. `object_store`
//! then retries any request after a clean close, but only an idempotent one after a reset. All of Ingestia's requests
//! are safe to retry: after a refused put, a commit reads the log to see whether it succeeded.

use std::time::Instant;

use async_trait::async_trait;
use backon::ExponentialBuilder;
use ingestia_common::cancel::Stop;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};

use super::errors::wrap;
use super::in_flight::InFlight;
use super::listing;
use super::options::retries;
use crate::retry::retry;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let network = ingestia_common::io_runtime::runtime().map_err(wrap)?.clone();
        Ok(HttpClient::new(RetryingClient(SpawnedReqwestConnector::new(network).connect(options)?)))
    }
}

#[derive(Debug)]
struct RetryingClient(HttpClient);

impl RetryingClient {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_read = request.method().is_safe();
        let is_listing = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("list-type=") || query.contains("comp=list"));
        let response = self.0.execute(request).await?;
        if is_read && !is_listing && response.status().is_success() {
            return Ok(response);
        }
        // Other responses are short. They are buffered here, because `object_store` does not retry if a body breaks
        // later.
        let (parts, body) = response.into_parts();
        let body = body.bytes().await.map_err(|error| HttpError::new(HttpErrorKind::Request, error))?;
        Ok(HttpResponse::from_parts(
            parts,
            if is_listing { listing::escape_keys(&body) } else { body }.into(),
        ))
    }
}

#[async_trait]
impl HttpService for RetryingClient {
    /// Retries throttled requests until the retry timeout. `object_store` gives up after a few attempts, which suits a
    /// store that is down but not one that is throttling.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let in_flight = request.extensions().get::<InFlight>().cloned().unwrap_or_default();
        let start = Instant::now();
        let budget = retries();
        // Only a throttled response counts as a failure here. The last one is returned like any other response.
        let attempt = || async {
            let response = in_flight.track(self.send(request.clone())).await;
            match response {
                Ok(response) if matches!(response.status().as_u16(), 429 | 503) => Err(response),
                Err(error) if error.kind() == HttpErrorKind::Interrupted => {
                    Ok(Err(HttpError::new(HttpErrorKind::Request, error)))
                }
                response => Ok(response),
            }
        };
        // Jitter can double a delay, so the limits are halved.
        let backoff = ExponentialBuilder::new()
            .with_min_delay(budget.backoff.init_backoff / 2)
            .with_max_delay(budget.backoff.max_backoff / 2)
            .without_max_times()
            .with_jitter();
        let pause = |_: &HttpResponse, pause| (start.elapsed() <= budget.retry_timeout).then_some(pause);
        retry(backoff, &Stop::default(), attempt, pause).await.unwrap_or_else(Ok)
    }
}
