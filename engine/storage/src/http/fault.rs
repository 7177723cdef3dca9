//! Why a request failed, and whether the server may have acted on it.

use std::fmt;
use std::time::Duration;

use ingestia_common::io_runtime::root_cause;
use reqwest::StatusCode;

/// It displays with no secret, and without the server's URL.
#[derive(Debug, Clone)]
pub struct RequestError {
    pub fate: RequestState,
    pub(super) retry_after: Option<Duration>,
    pub(super) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestState {
    /// No connection was made.
    Unsent,
    Answered(StatusCode),
    /// It may have been sent, and no whole answer came.
    Unknown,
}

impl RequestError {
    pub(super) fn new(fate: RequestState, message: impl Into<String>) -> Self {
        Self { fate, retry_after: None, message: message.into() }
    }

    pub fn is(&self, status: StatusCode) -> bool {
        self.fate == RequestState::Answered(status)
    }

    /// Whether the server may have acted. A gateway answers 5xx also for a request that it has passed on.
    pub fn may_have_arrived(&self) -> bool {
        match self.fate {
            RequestState::Unsent => false,
            RequestState::Answered(StatusCode::SERVICE_UNAVAILABLE) => self.retry_after.is_none(),
            RequestState::Answered(status) => status.is_server_error(),
            RequestState::Unknown => true,
        }
    }

    /// Whether the same request could succeed a little later.
    pub fn may_pass(&self) -> bool {
        match self.fate {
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
        let (fate, what) = match error.is_connect() || error.is_builder() {
            true => (RequestState::Unsent, "cannot connect"),
            false => (RequestState::Unknown, "the connection broke"),
        };
        Self::new(fate, format!("{what}: {}", root_cause(&error.without_url())))
    }
}
