//! How a store's requests travel: on the network's own threads, and again if they are cut off or throttled.
//!
//! A store may drop a pooled connection at any time, as MinIO does after it refuses a conditional put.
//! The library then repeats any request if the close was clean, but after a reset only a harmless one.
//! All of ours may be repeated: a commit that is refused reads the log to see whether it landed.

use std::time::Instant;

use async_trait::async_trait;
use backon::ExponentialBuilder;
use ingestia_common::cancel::Stop;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};

use super::faults::wrap;
use super::in_flight::InFlight;
use super::listing;
use super::options::retries;
use crate::retry::retry;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let network = ingestia_common::io_runtime::runtime().map_err(wrap)?.clone();
        Ok(HttpClient::new(Repeatable(SpawnedReqwestConnector::new(network).connect(options)?)))
    }
}

#[derive(Debug)]
struct Repeatable(HttpClient);

impl Repeatable {
    async fn answer(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_read = request.method().is_safe();
        let is_listing = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("list-type=") || query.contains("comp=list"));
        let response = self.0.execute(request).await?;
        if is_read && !is_listing && response.status().is_success() {
            return Ok(response);
        }
        // The others are short, and are read here because the library repeats nothing that breaks later.
        let (parts, body) = response.into_parts();
        let body = body.bytes().await.map_err(|error| HttpError::new(HttpErrorKind::Request, error))?;
        Ok(HttpResponse::from_parts(parts, if is_listing { listing::marked(&body) } else { body }.into()))
    }
}

#[async_trait]
impl HttpService for Repeatable {
    /// The library gives up after a few attempts, which suits a store that is down but not one that asks for patience.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let in_flight = request.extensions().get::<InFlight>().cloned().unwrap_or_default();
        let (start, budget) = (Instant::now(), retries());
        // Only a throttled answer is a failure here, and the last one is handed on like any other.
        let attempt = || async {
            let answer = in_flight.track(self.answer(request.clone())).await;
            match answer {
                Ok(answer) if matches!(answer.status().as_u16(), 429 | 503) => Err(answer),
                Err(error) if error.kind() == HttpErrorKind::Interrupted => {
                    Ok(Err(HttpError::new(HttpErrorKind::Request, error)))
                }
                answer => Ok(answer),
            }
        };
        // Jitter adds up to as much again.
        let backoff = ExponentialBuilder::new()
            .with_min_delay(budget.backoff.init_backoff / 2)
            .with_max_delay(budget.backoff.max_backoff / 2)
            .without_max_times()
            .with_jitter();
        let pause = |_: &HttpResponse, pause| (start.elapsed() <= budget.retry_timeout).then_some(pause);
        retry(backoff, &Stop::default(), attempt, pause).await.unwrap_or_else(Ok)
    }
}
