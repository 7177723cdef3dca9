//! Why a request failed, and whether the server may have acted on it.

use std::fmt;
use std::time::Duration;

use ingestia_common::io_runtime::root_cause;
use reqwest::StatusCode;

/// It displays with no secret, and without the server's URL.
#[derive(Debug, Clone)]
pub struct Fault {
    pub fate: Fate,
    pub(super) retry_after: Option<Duration>,
    pub(super) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// No connection was made.
    Unsent,
    Answered(StatusCode),
    /// It may have been sent, and no whole answer came.
    Unknown,
}

impl Fault {
    pub(super) fn new(fate: Fate, message: impl Into<String>) -> Self {
        Self { fate, retry_after: None, message: message.into() }
    }

    pub fn is(&self, status: StatusCode) -> bool {
        self.fate == Fate::Answered(status)
    }

    /// Whether the server may have acted. A gateway answers 5xx also for a request that it has passed on.
    pub fn may_have_landed(&self) -> bool {
        match self.fate {
            Fate::Unsent => false,
            Fate::Answered(StatusCode::SERVICE_UNAVAILABLE) => self.retry_after.is_none(),
            Fate::Answered(status) => status.is_server_error(),
            Fate::Unknown => true,
        }
    }

    /// Whether the same request could succeed a little later.
    pub fn may_pass(&self) -> bool {
        match self.fate {
            Fate::Answered(status) => matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504),
            Fate::Unsent | Fate::Unknown => true,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let (fate, what) = match error.is_connect() || error.is_builder() {
            true => (Fate::Unsent, "cannot connect"),
            false => (Fate::Unknown, "the connection broke"),
        };
        Self::new(fate, format!("{what}: {}", root_cause(&error.without_url())))
    }
}
