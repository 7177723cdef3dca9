//! Runs an asynchronous database driver from blocking code. Every wait has a timeout.

use std::time::Duration;

use ingestia_common::error::{Error, Result};
use ingestia_project::connection::{Connection, DbErrorKind};
use tokio::runtime::{Builder, Runtime};

/// The idle time after which the OS sends TCP keepalive probes.
pub(super) const KEEPALIVE: Duration = Duration::from_secs(10);

/// How long to wait for the server to accept a disconnect or a cancellation.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The single-threaded runtime of one network session, with the session's connection settings.
pub(super) struct BlockingConnection {
    pub runtime: Runtime,
    pub connection: Connection,
}

/// Maps a driver's error to a kind and a message.
pub trait ClassifyError {
    /// `network_kind` is the kind to report for a network failure at this stage of the session.
    fn classify(&self, network_kind: DbErrorKind) -> (DbErrorKind, String);
}

impl BlockingConnection {
    pub fn new(connection: &Connection) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::no_thread)?;
        Ok(Self { runtime, connection: connection.clone() })
    }

    pub fn connect<T, E: ClassifyError>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        self.within(
            self.connection.connect_timeout,
            (DbErrorKind::Unreachable, DbErrorKind::Unreachable),
            work,
        )
    }

    pub fn wait<T, E: ClassifyError>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        self.within(self.connection.read_timeout, (DbErrorKind::Lost, DbErrorKind::Silent), work)
    }

    /// Runs a final request, even after a stop request. Its result is ignored.
    pub fn run_final(&self, work: impl Future) {
        _ = self.runtime.block_on(async { tokio::time::timeout(CLOSE_TIMEOUT, work).await });
    }

    fn within<T, E: ClassifyError>(
        &self,
        limit: Duration,
        (network_kind, timeout_kind): (DbErrorKind, DbErrorKind),
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let timed = async { tokio::time::timeout(limit, work).await };
        match self.runtime.block_on(self.connection.stop.cut_short(timed))? {
            Ok(done) => done.map_err(|error| {
                let (kind, cause) = error.classify(network_kind);
                self.connection.error(kind, &cause)
            }),
            Err(_) => {
                Err(self.connection.error(timeout_kind, &format!("no answer in {} seconds", limit.as_secs())))
            }
        }
    }
}
