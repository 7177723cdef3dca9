//! How a store's requests travel: on the network's own threads, and again if their connection is reset.
//!
//! A store may drop a pooled connection at any time, as MinIO does after it refuses a conditional put.
//! The library then repeats any request if the close was clean, but after a reset only a harmless one.
//! All of ours may be repeated: a commit that is refused reads the log to see whether it landed.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};

use super::InFlight;
use super::faults::wrap;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let network = crate::net::runtime().map_err(wrap)?.clone();
        Ok(HttpClient::new(Repeatable(SpawnedReqwestConnector::new(network).connect(options)?)))
    }
}

#[derive(Debug)]
struct Repeatable(HttpClient);

impl Repeatable {
    async fn answer(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_read = request.method().is_safe();
        let response = self.0.execute(request).await?;
        if is_read && response.status().is_success() {
            return Ok(response);
        }
        // The others are short, and are read here because the library repeats nothing that breaks later.
        let (parts, body) = response.into_parts();
        Ok(HttpResponse::from_parts(parts, body.bytes().await?.into()))
    }
}

#[async_trait]
impl HttpService for Repeatable {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let in_flight = request.extensions().get::<InFlight>().cloned().unwrap_or_default();
        in_flight.track(self.answer(request)).await.map_err(|error| match error.kind() {
            HttpErrorKind::Interrupted => HttpError::new(HttpErrorKind::Request, error),
            _ => error,
        })
    }
}
