//! Why a request failed, and whether the server may have acted on it.

use std::fmt;
use std::time::Duration;

use ingestia_common::io_runtime::root_cause;
use reqwest::StatusCode;

/// A failed HTTP request. Its message contains no secret, and omits the server's URL.
#[derive(Debug, Clone)]
pub struct RequestError {
    pub state: RequestState,
    pub(super) retry_after: Option<Duration>,
    pub(super) message: String,
}

/// How far a failed request got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestState {
    /// No connection was made.
    Unsent,
    Answered(StatusCode),
    /// The request may have been sent, and no complete response arrived.
    Unknown,
}

impl RequestError {
    pub(super) fn new(state: RequestState, message: impl Into<String>) -> Self {
        Self { state, retry_after: None, message: message.into() }
    }

    pub fn is(&self, status: StatusCode) -> bool {
        self.state == RequestState::Answered(status)
    }

    /// Whether the server may have acted on the request. A gateway can return 5xx for a request that it has forwarded.
    pub fn may_have_arrived(&self) -> bool {
        match self.state {
            RequestState::Unsent => false,
            RequestState::Answered(StatusCode::SERVICE_UNAVAILABLE) => self.retry_after.is_none(),
            RequestState::Answered(status) => status.is_server_error(),
            RequestState::Unknown => true,
        }
    }

    /// Whether the same request could succeed a little later.
    pub fn is_transient(&self) -> bool {
        match self.state {
            RequestState::Answered(status) => matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504),
            RequestState::Unsent | RequestState::Unknown => true,
        }
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        let (state, what) = if error.is_connect() || error.is_builder() {
            (RequestState::Unsent, "cannot connect")
        } else {
            (RequestState::Unknown, "the connection broke")
        };
        Self::new(state, format!("{what}: {}", root_cause(&error.without_url())))
    }
}
