//! Distinguishes a write that the store has refused from one that may still take effect.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use object_store::client::{HttpError, HttpErrorKind, HttpResponse};

/// Counts the requests of one write that may still take effect.
///
/// The counter is passed in the write's extensions, because `object_store` reports only its last attempt: a 403 may
/// follow a 504 whose request is still being processed.
#[derive(Debug, Clone, Default)]
pub struct InFlight(Arc<AtomicUsize>);

impl InFlight {
    pub fn is_empty(&self) -> bool {
        self.0.load(SeqCst) == 0
    }

    /// Counts a request from before it is sent until a definite response arrives.
    pub(super) async fn track(
        &self,
        request: impl Future<Output = Result<HttpResponse, HttpError>>,
    ) -> Result<HttpResponse, HttpError> {
        self.0.fetch_add(1, SeqCst);
        let result = request.await;
        let is_final = match &result {
            // 409 and 412 mean that another write of this name came first, which may be a proxy's copy of this
            // request.
            Ok(response) => !matches!(response.status().as_u16(), 408 | 409 | 412 | 500 | 502..),
            Err(error) => error.kind() == HttpErrorKind::Connect,
        };
        if is_final {
            self.0.fetch_sub(1, SeqCst);
        }
        result
    }
}
