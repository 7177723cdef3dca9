//! The engine's error type, classified by what the caller should do next.

use std::fmt;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use ingestia_core::diagnostic::{Code, Diagnostic, Level};
pub use ingestia_core::outcome::ErrorKind;
use serde::{Deserialize, Serialize};

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error, with all its diagnostics.
///
/// The diagnostics are redacted. The [`source`](std::error::Error::source) is a library's own error, and is not
/// redacted.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// A library's error, or a message.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The codes of environment errors that may clear up by themselves.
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
            && self.diagnostics.iter().any(|diagnostic| diagnostic.is_error() && diagnostic.is_any(TRANSIENT))
    }

    /// All the errors that were found, and any warnings.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// Returns the diagnostics as warnings, for an error that turns out not to be fatal.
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

    /// Adds a warning that says what was done before the error.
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

    /// Wraps a failure to use the temporary folder.
    #[doc(hidden)]
    pub fn scratch(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        let message = format!("cannot use the temporary folder {}: {cause}", std::env::temp_dir().display());
        let help = "free some space there, or set TMPDIR to another folder";
        Self::environment(Diagnostic::error(Code::ScratchSpace, message).with_help(help)).caused_by(cause)
    }

    #[doc(hidden)]
    pub fn no_thread(cause: impl fmt::Display) -> Self {
        let diagnostic = Diagnostic::error(Code::NoThread, format!("cannot start a thread: {cause}"));
        Self::environment(diagnostic.with_help("try a smaller --threads"))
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

    /// Builds the error for a feature that a cluster does not support.
    #[doc(hidden)]
    pub fn only_local(what: impl fmt::Display, fix: &str) -> Self {
        let diagnostic = Diagnostic::error(Code::NotOnCluster, format!("{what} cannot be used on a cluster"));
        Self::usage(diagnostic.with_help(format!("{fix}, or run it on this machine with --local")))
    }

    /// Builds the error for an executor that does not find at a location what the driver found there.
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
        let diagnostic = Diagnostic::error(Code::Internal, format!("internal error: {cause}"));
        Self::new(
            ErrorKind::Internal,
            vec![diagnostic.with_help("this is a bug in Ingestia; please report it")],
        )
        .caused_by(cause)
    }
}

/// The form in which an [`Error`] is sent to another process. It omits the source.
#[derive(Serialize, Deserialize)]
pub struct SerializedError(ErrorKind, Vec<Diagnostic>);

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

/// Omits the source, because the source is not redacted.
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

/// A bare diagnostic concerns a path or a setting, so it is a usage error.
impl From<Box<Diagnostic>> for Error {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        Self::usage(*diagnostic)
    }
}

/// Arrow kernels get only arrays that the engine built, so a failure is a bug. File readers map their own errors.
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

/// Wraps the error so that it passes through DataFusion's streams intact.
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
    fn an_outage_keeps_its_cause_and_differs_from_a_bug() {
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
