//! Encodes and decodes a task's error, because Ballista passes on only an error's text.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use datafusion::error::DataFusionError;
use ingestia_common::error::{Error, ErrorKind, SerializedError};
use ingestia_core::diagnostic::{Code, Diagnostic};

use crate::steps::Step;

const ERROR_PREFIX: &str = "ingestia-error:";

/// Errors that a retry would only repeat.
const PERMANENT_CODES: [Code; 4] =
    [Code::FileChanged, Code::NotShared, Code::OtherSource, Code::OtherVersion];

/// Encodes an error for Ballista. A transient error becomes an I/O error, after which Ballista retries the task.
/// Preflight errors are not retried, because that step exists to find the executor that fails.
pub(super) fn wrap(error: &Error, step: Step, executor: &str) -> DataFusionError {
    let mut diagnostics = error.diagnostics().to_vec();
    if error.kind() != ErrorKind::Rejected {
        diagnostics.iter_mut().for_each(|diagnostic| attribute_to_executor(diagnostic, executor));
    }
    let json =
        serde_json::to_vec(&SerializedError::from(Error::new(error.kind(), diagnostics))).unwrap_or_default();
    let text = format!("{ERROR_PREFIX}{}.", BASE64.encode(json));
    let is_transient =
        error.kind() == ErrorKind::Environment && !PERMANENT_CODES.iter().any(|&code| error.has_code(code));
    if (is_transient && step != Step::Preflight) || error.has_code(Code::Interrupted) {
        DataFusionError::IoError(std::io::Error::other(text))
    } else {
        DataFusionError::Execution(text)
    }
}

fn attribute_to_executor(diagnostic: &mut Diagnostic, executor: &str) {
    diagnostic.message = format!("on the executor {executor}: {}", diagnostic.message);
    // The dictionary that the executor received does not have the lines of the user's file.
    if diagnostic.snippet.take().is_some() {
        (diagnostic.file, diagnostic.line, diagnostic.column, diagnostic.length) = (None, None, None, None);
    }
    if diagnostic.is_any(&[Code::UnsetVariable, Code::MissingSecret]) {
        diagnostic.help.iter_mut().for_each(|help| *help += " for every executor, and start them again");
    }
}

/// Extracts the error from the scheduler's message about a failed job.
pub(super) fn unwrap(text: &str) -> Error {
    let decode = || {
        let json = BASE64.decode(text.split_once(ERROR_PREFIX)?.1.split_once('.')?.0).ok()?;
        serde_json::from_slice::<SerializedError>(&json).ok()
    };
    decode().map(Error::from).unwrap_or_else(|| {
        let peer =
            text.split_once("scheduler or executor at http://").and_then(|(_, rest)| rest.split_once(": "));
        peer.map_or_else(|| failed(text), |(peer, _)| executor_unreachable(peer, "the other executors"))
    })
}

pub(super) fn executor_unreachable(executor: &str, of: &str) -> Error {
    let diagnostic =
        Diagnostic::error(Code::ClusterFailed, format!("the executor {executor} cannot be reached by {of}"));
    Error::environment(
        diagnostic.with_help(
            "the table is unchanged; check its --listen, --advertise and --port, and the firewall",
        ),
    )
}

pub(super) fn failed(cause: &str) -> Error {
    let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    let help = "the table is unchanged; see that the executors are up, have disk space and reach each other, and run again";
    Error::environment(
        Diagnostic::error(Code::ClusterFailed, format!("the cluster gave up: {cause:.400}")).with_help(help),
    )
}
