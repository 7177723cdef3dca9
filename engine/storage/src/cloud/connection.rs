//! How a store's requests travel: on the network's own threads, and again if they are cut off or throttled.
//!
//! A store may drop a pooled connection at any time, as MinIO does after it refuses a conditional put.
//! The library then repeats any request if the close was clean, but after a reset only a harmless one.
//! All of ours may be repeated: a commit that is refused reads the log to see whether it landed.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};

use super::faults::wrap;
use super::in_flight::InFlight;
use super::listing;
use super::options::retries;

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
        let mut longest = budget.backoff.init_backoff;
        loop {
            let answer =
                in_flight.track(self.answer(request.clone())).await.map_err(|error| match error.kind() {
                    HttpErrorKind::Interrupted => HttpError::new(HttpErrorKind::Request, error),
                    _ => error,
                })?;
            if !matches!(answer.status().as_u16(), 429 | 503) || start.elapsed() > budget.retry_timeout {
                return Ok(answer);
            }
            let millis = uuid::Uuid::new_v4().as_u64_pair().1 % longest.as_millis() as u64;
            tokio::time::sleep(Duration::from_millis(millis)).await;
            longest = budget.backoff.max_backoff.min(2 * longest);
        }
    }
}
