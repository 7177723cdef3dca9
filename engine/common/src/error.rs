//! Errors, sorted by what the caller does next.

use std::fmt;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use ingestia_core::diagnostic::{Code, Diagnostic, Level};
use serde::{Deserialize, Serialize};

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why some work stopped, with everything there is to tell about it.
///
/// Its diagnostics are redacted. Its [`source`](std::error::Error::source) is a library's own error, and is not.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// A library's error, or a message.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What has to be fixed after an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data: it broke a rule, or cannot be read as declared.
    Rejected,
    /// The request: a bad dictionary or option, or a change that needs consent.
    Usage,
    /// The surroundings: storage, a path that matches no file, a race lost too often, or a [`Stop`](crate::cancel::Stop).
    Environment,
    /// Ingestia itself: this is a bug.
    Internal,
}

/// The failures of the environment that may pass by themselves.
const TRANSIENT: &[Code] = &[
    Code::CatalogUnavailable,
    Code::ClusterFailed,
    Code::ClusterUnreachable,
    Code::CommitInDoubt,
    Code::DatabaseConflict,
    Code::DatabaseLost,
    Code::DatabaseUnreachable,
    Code::FileChanged,
    Code::Interrupted,
    Code::LostRace,
    Code::NoExecutors,
    Code::NoThread,
    Code::PublishConflict,
    Code::Storage,
    Code::StorageUnreachable,
];

impl Error {
    /// What has to be fixed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether this is an outage or a race, so that the same call may succeed later with nothing changed.
    pub fn is_retryable(&self) -> bool {
        self.kind == ErrorKind::Environment
            && self.diagnostics.iter().any(|fault| fault.is_error() && fault.is_any(TRANSIENT))
    }

    /// Every fault found, and the warnings beside them.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// For a fault that does not stop this work after all.
    #[doc(hidden)]
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = self.diagnostics.clone();
        warnings.iter_mut().for_each(|warning| warning.level = Level::Warning);
        warnings
    }

    /// The first message, to be quoted in another.
    #[doc(hidden)]
    pub fn first_message(&self) -> &str {
        self.diagnostics.first().map_or("", |first| &first.message)
    }

    #[doc(hidden)]
    pub fn has_code(&self, code: Code) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.is(code))
    }

    /// Adds what had been done before the work stopped.
    #[doc(hidden)]
    pub fn after(mut self, done: String) -> Self {
        self.diagnostics.push(Diagnostic::warning(Code::PartlyDone, done));
        self
    }

    #[doc(hidden)]
    pub fn new(kind: ErrorKind, diagnostics: Vec<Diagnostic>) -> Self {
        Self { kind, diagnostics, source: None }
    }

    fn caused_by(self, cause: Cause) -> Self {
        Self { source: Some(cause.into()), ..self }
    }

    #[doc(hidden)]
    pub fn rejected(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorKind::Rejected, vec![diagnostic])
    }

    #[doc(hidden)]
    pub fn usage(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorKind::Usage, vec![diagnostic])
    }

    #[doc(hidden)]
    pub fn environment(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorKind::Environment, vec![diagnostic])
    }

    #[doc(hidden)]
    pub fn storage(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        let help = "check the lake's path, permissions and free space, then run again";
        Self::environment(Diagnostic::error(Code::Storage, cause.to_string()).with_help(help))
            .caused_by(cause)
    }

    #[doc(hidden)]
    pub fn scratch(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        let message = format!("cannot use the temporary folder {}: {cause}", std::env::temp_dir().display());
        let help = "free some space there, or set TMPDIR to another folder";
        Self::environment(Diagnostic::error(Code::ScratchSpace, message).with_help(help)).caused_by(cause)
    }

    #[doc(hidden)]
    pub fn no_thread(cause: impl fmt::Display) -> Self {
        let fault = Diagnostic::error(Code::NoThread, format!("cannot start a thread: {cause}"));
        Self::environment(fault.with_help("try a smaller --threads"))
    }

    #[doc(hidden)]
    pub fn interrupted() -> Self {
        let help = "no table is left half written; run the command again";
        Self::environment(
            Diagnostic::error(Code::Interrupted, "interrupted before it was done").with_help(help),
        )
    }

    #[doc(hidden)]
    pub fn not_started() -> Self {
        Self::environment(Diagnostic::error(
            Code::Interrupted,
            "not started, because the command was interrupted",
        ))
    }

    /// Refuses, by name, something that a cluster cannot do.
    #[doc(hidden)]
    pub fn only_local(what: impl fmt::Display, cure: &str) -> Self {
        let fault = Diagnostic::error(Code::NotOnCluster, format!("{what} cannot be used on a cluster"));
        Self::usage(fault.with_help(format!("{cure}, or run it on this machine with --local")))
    }

    /// For an executor that does not find what the driver found at a place.
    #[doc(hidden)]
    pub fn not_shared(what: impl fmt::Display) -> Self {
        let help = "every executor needs the lake and the source at the very paths that `apply` has: \
                    mount them there, or keep them in a bucket";
        Self::environment(Diagnostic::error(Code::NotShared, what.to_string()).with_help(help))
    }

    /// A broken invariant, reported instead of a panic.
    #[doc(hidden)]
    pub fn internal(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        let fault = Diagnostic::error(Code::Internal, format!("internal error: {cause}"));
        Self::new(ErrorKind::Internal, vec![fault.with_help("this is a fault in Ingestia; please report it")])
            .caused_by(cause)
    }
}

/// An error on its way to another process.
#[derive(Serialize, Deserialize)]
pub struct SerializedError(#[serde(with = "SentKind")] ErrorKind, Vec<Diagnostic>);

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind")]
enum SentKind {
    Rejected,
    Usage,
    Environment,
    Internal,
}

impl From<Error> for SerializedError {
    fn from(error: Error) -> Self {
        Self(error.kind, error.diagnostics)
    }
}

impl From<SerializedError> for Error {
    fn from(SerializedError(kind, diagnostics): SerializedError) -> Self {
        Self::new(kind, diagnostics)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.diagnostics.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

/// Leaves the source out, which is not redacted.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind)
            .field("diagnostics", &self.diagnostics)
            .finish_non_exhaustive()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// What goes wrong with a path or a setting is the request's fault.
impl From<Box<Diagnostic>> for Error {
    fn from(fault: Box<Diagnostic>) -> Self {
        Self::usage(*fault)
    }
}

/// Kernels get only arrays that we built, so their failure is ours. Readers of files map their own.
impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::internal(error)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::Generic { source, .. } => {
                source.downcast().map_or_else(Self::storage, |ours| *ours)
            }
            other => Self::storage(other),
        }
    }
}

impl From<deltalake::DeltaTableError> for Error {
    fn from(error: deltalake::DeltaTableError) -> Self {
        Self::storage(error)
    }
}

/// Our errors pass through DataFusion's streams whole.
impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(inner) => {
                inner.downcast_ref().cloned().unwrap_or_else(|| Self::storage(inner.to_string()))
            }
            root @ (DataFusionError::ObjectStore(_)
            | DataFusionError::IoError(_)
            | DataFusionError::ParquetError(_)) => Self::storage(root.to_string()).caused_by(error.into()),
            _ => Self::internal(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn an_outage_keeps_its_cause_and_is_told_from_a_bug() {
        let outage =
            Error::storage(io::Error::new(io::ErrorKind::TimedOut, "https://user:hunter2@host is silent"));
        let cause = outage.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::TimedOut));
        assert!(outage.is_retryable() && !format!("{outage} {outage:?}").contains("hunter2"));

        let bug = Error::internal("the rows do not add up");
        assert_eq!((bug.kind(), bug.is_retryable()), (ErrorKind::Internal, false));
        assert!(!Error::environment(Diagnostic::error(Code::StorageDenied, "no")).is_retryable());
    }
}
