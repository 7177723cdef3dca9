//! Exit statuses, and the failures that lead to them.

use std::process::ExitCode;

use ingestia::{Diagnostic, ErrorKind};
use ingestia_core::diagnostic::Code;

/// The exit status, from least to most severe. A command exits with the most severe status of its tables.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Done,
    RuleFailed,
    Rejected,
    Usage,
    Environment,
}

impl From<ErrorKind> for Exit {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Rejected => Self::Rejected,
            ErrorKind::Usage => Self::Usage,
            _ => Self::Environment,
        }
    }
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Rejected => 1,
            Self::Usage => 2,
            Self::Environment => 3,
            Self::RuleFailed => 4,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.code())
    }
}

/// Why a command, or its work on one table, stopped.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub diagnostics: Vec<Diagnostic>,
}

impl Failure {
    pub fn new(exit: Exit, code: Code, message: impl Into<String>) -> Self {
        Self { exit, diagnostics: vec![Diagnostic::error(code, message)] }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, Code::Usage, message)
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(Exit::Environment, Code::Internal, format!("internal error: {cause}"))
            .with_help("this is a bug in Ingestia; please report it")
    }

    pub fn with_help(mut self, help: &str) -> Self {
        self.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.help = Some(help.to_owned()));
        self
    }
}

impl From<ingestia::Error> for Failure {
    fn from(error: ingestia::Error) -> Self {
        Self { exit: error.kind().into(), diagnostics: error.diagnostics().to_vec() }
    }
}
