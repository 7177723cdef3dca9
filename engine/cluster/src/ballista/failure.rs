//! A task's error on its way through Ballista, which keeps only its text.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use datafusion::error::DataFusionError;
use ingestia_common::error::{Error, ErrorKind, SerializedError};
use ingestia_core::diagnostic::{Code, Diagnostic};

use crate::steps::Step;

const MARK: &str = "ingestia-error:";

/// Faults that another attempt would only repeat.
const LASTING: [Code; 4] = [Code::FileChanged, Code::NotShared, Code::OtherSource, Code::OtherVersion];

/// Ballista tries a task again after an I/O error. The first step is there to find the executor that fails.
pub(super) fn wrap(error: &Error, step: Step, executor: &str) -> DataFusionError {
    let mut told = error.diagnostics().to_vec();
    if error.kind() != ErrorKind::Rejected {
        told.iter_mut().for_each(|fault| blame(fault, executor));
    }
    let json = serde_json::to_vec(&SerializedError::from(Error::new(error.kind(), told))).unwrap_or_default();
    let text = format!("{MARK}{}.", BASE64.encode(json));
    let may_pass =
        error.kind() == ErrorKind::Environment && !LASTING.iter().any(|&code| error.has_code(code));
    match (may_pass && step != Step::Preflight) || error.has_code(Code::Interrupted) {
        true => DataFusionError::IoError(std::io::Error::other(text)),
        false => DataFusionError::Execution(text),
    }
}

fn blame(fault: &mut Diagnostic, executor: &str) {
    fault.message = format!("on the executor {executor}: {}", fault.message);
    // The dictionary that was sent has no lines.
    if fault.snippet.take().is_some() {
        (fault.file, fault.line, fault.column, fault.length) = (None, None, None, None);
    }
    if fault.is_any(&[Code::UnsetVariable, Code::MissingSecret]) {
        fault.help.iter_mut().for_each(|help| *help += " for every executor, and start them again");
    }
}

/// The error in what a scheduler says of a failed job.
pub(super) fn unwrap(said: &str) -> Error {
    let ours = || {
        let json = BASE64.decode(said.split_once(MARK)?.1.split_once('.')?.0).ok()?;
        serde_json::from_slice::<SerializedError>(&json).ok()
    };
    ours().map(Error::from).unwrap_or_else(|| {
        let peer =
            said.split_once("scheduler or executor at http://").and_then(|(_, rest)| rest.split_once(": "));
        peer.map_or_else(|| failed(said), |(peer, _)| out_of_reach(peer, "the other executors"))
    })
}

pub(super) fn out_of_reach(executor: &str, of: &str) -> Error {
    let fault =
        Diagnostic::error(Code::ClusterFailed, format!("the executor {executor} cannot be reached by {of}"));
    Error::environment(
        fault.with_help(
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
