//! Ingestia loads files into Delta tables, as YAML data dictionaries declare.

mod arrow_types;
mod convert;
mod draft;
mod error;
mod functions;
mod options;
mod outcome;
mod project;
mod source;

pub use ingestia_core::diagnostic::{Diagnostic, Level};
pub use ingestia_core::dictionary::{SchemaKind, json_schema};
pub use ingestia_core::outcome::{Change, ChangeClass, FileResult, Rows, RuleResult, Sample, Status};
pub use ingestia_core::plan::Severity;

pub use crate::draft::{DraftOptions, draft};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::options::{Options, Progress};
pub use crate::outcome::{Outcome, PendingFile, Preview, Run, Upkeep};
pub use crate::project::{Lake, LoadOptions, Project, Table};
