//! Cooperative cancellation of a call.

use std::pin::pin;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::sync::watch;

use crate::error::{Error, Result};

/// A cancellation token. It stops the calls that were given the token, or a clone of it, as soon as that is safe.
///
/// A run that has not committed yet removes what it wrote, and fails with the code `interrupted`. A run that has
/// committed finishes its quarantine step first.
#[derive(Debug, Clone, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    /// Requests a stop, from any thread. The request cannot be withdrawn.
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    /// Whether a stop has been requested.
    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    /// Awaits `work`, but drops it and fails once a stop is requested. Use it only for work that writes nothing.
    pub async fn cut_short<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut requested = self.0.subscribe();
        tokio::select! {
            biased;
            _ = requested.wait_for(|&requested| requested) => Err(Error::interrupted()),
            done = work => Ok(done),
        }
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self.is_requested() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// As `check`, for a table whose run has not started.
    #[doc(hidden)]
    pub fn check_start(&self) -> Result<()> {
        self.check().map_err(|_| Error::not_started())
    }

    /// Wraps a stream so that a stop ends it with an error. A partial stream is then never mistaken for a complete one.
    #[doc(hidden)]
    pub fn guard<'a, T: Send + 'a>(
        &self,
        items: impl Stream<Item = Result<T>> + Send + 'a,
    ) -> BoxStream<'a, Result<T>> {
        let stop = self.clone();
        let guarded = async_stream::try_stream! {
            let mut items = pin!(items);
            while let Some(item) = stop.cut_short(items.next()).await? {
                yield item?;
            }
        };
        guarded.boxed()
    }
}
