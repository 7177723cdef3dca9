//! The retry loop that all network requests share.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use ingestia_common::cancel::Stop;

/// Calls `attempt` until it succeeds, the backoff runs out, or a stop interrupts a pause. A request in flight is
/// allowed to finish, so that its result is known.
///
/// `pause` receives each failure and the backoff's next delay. It returns the delay to use, such as the server's
/// `Retry-After`, or `None` if the failure is final.
pub(crate) async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    backoff: ExponentialBuilder,
    stop: &Stop,
    attempt: impl Fn() -> F,
    pause: impl Fn(&E, Duration) -> Option<Duration>,
) -> Result<T, E> {
    let mut pauses = backoff.build();
    loop {
        let failure = match attempt().await {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
        let Some(pause) = pauses.next().and_then(|usual| pause(&failure, usual)) else { return Err(failure) };
        if stop.cut_short(tokio::time::sleep(pause)).await.is_err() {
            return Err(failure);
        }
    }
}
