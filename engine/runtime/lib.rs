//! Ingestia loads files into Delta tables, as YAML data dictionaries declare.

mod arrow_types;
mod check;
mod convert;
mod draft;
mod error;
mod evolve;
mod functions;
mod history;
mod job;
mod keys;
mod lake;
mod layout;
mod ledger;
mod merge;
mod options;
mod outcome;
mod project;
mod quarantine;
mod query;
mod run;
mod source;
mod upkeep;
mod words;
mod work;
mod write;

pub use ingestia_core::diagnostic::{Diagnostic, Level};
pub use ingestia_core::dictionary::{SchemaKind, json_schema};
pub use ingestia_core::outcome::{Change, ChangeClass, FileResult, Rows, RuleResult, Sample, Status};
pub use ingestia_core::plan::Severity;

pub use crate::draft::{DraftOptions, draft};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::history::history;
pub use crate::options::{Options, Progress};
pub use crate::outcome::{Outcome, PendingFile, Preview, Run, Upkeep};
pub use crate::project::{Lake, LoadOptions, Project, Table};
pub use crate::query::{Answer, query};
pub use crate::run::{apply, ingest, ingest_batches, plan, plan_offline};
pub use crate::upkeep::{optimize, vacuum};
