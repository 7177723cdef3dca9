//! Errors and warnings for users.
//!
//! A [`Diagnostic`] has a [`Level`], a stable [`Code`] and a message, and may have a file position and a suggested fix.
//! The constructors redact credentials from its text.

mod code;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::code::Code;
use crate::redact;

/// An error or a warning: what is wrong, where, and how to fix it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether this is an error or a warning.
    pub level: Level,
    /// A stable name for the kind of problem, such as `unknown_column`.
    pub code: String,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    /// The dictionary or source file that has the problem.
    pub file: Option<String>,
    /// The line in that file, from 1.
    pub line: Option<u64>,
    /// The column in that line, in characters from 1.
    pub column: Option<u64>,
    /// The text of that line. Only dictionaries are quoted, never data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    /// The number of characters to underline in the snippet, starting at `column`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
    /// The table that it concerns, as `catalog.schema.name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
}

/// How serious a [`Diagnostic`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Level {
    /// The operation cannot continue.
    Error,
    /// The operation continues.
    Warning,
}

#[doc(hidden)]
impl Diagnostic {
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self {
            level: Level::Error,
            code: code.as_str().to_owned(),
            message: redact::text(&message.into()).into_owned(),
            help: None,
            file: None,
            line: None,
            column: None,
            snippet: None,
            length: None,
            table: None,
        }
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self { level: Level::Warning, ..Self::error(code, message) }
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == code.as_str()
    }

    pub fn is_any(&self, codes: &[Code]) -> bool {
        codes.iter().any(|&code| self.is(code))
    }

    pub fn is_error(&self) -> bool {
        self.level == Level::Error
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(redact::text(&help.into()).into_owned()), ..self }
    }

    pub fn in_file(self, file: impl Into<String>) -> Self {
        Self { file: Some(redact::text(&file.into()).into_owned()), ..self }
    }

    pub fn at_line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            f.write_str(file)?;
            for number in [self.line, self.column].into_iter().flatten() {
                write!(f, ":{number}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}
