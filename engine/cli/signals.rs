//! Ctrl-C and SIGTERM.

use ingestia::Stop;

/// What a signal to this process sets off.
pub fn stop() -> Stop {
    Stop::default()
}
