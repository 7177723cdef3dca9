//! Ingestia loads files and databases into Delta tables, as YAML data dictionaries declare.
//!
//! [`Project::load`] reads and checks dictionaries. [`plan`] tells what a run would do, and [`apply`]
//! runs every table in the order of their references. [`ingest`] runs one table from its source, and
//! [`ingest_batches`] from Arrow batches. A run never returns an error: its [`Outcome`] has the status,
//! the counts and the diagnostics.
//!
//! ```no_run
//! use ingestia::{LoadOptions, Options, Project, Status};
//!
//! #[tokio::main]
//! async fn main() -> ingestia::Result<()> {
//!     let project = Project::load(&["dictionaries"], &LoadOptions::default())?;
//!     let mut options = Options::default();
//!     options.dry_run = true;
//!     for outcome in ingestia::apply(&project, &options, |_| {}).await {
//!         if outcome.status == Status::Applied {
//!             println!("{} would quarantine {} rows", outcome.table, outcome.rows.quarantined);
//!         }
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The async functions need a multi-threaded Tokio runtime with its timer enabled.

#![warn(missing_docs)]
// The tasks of a cluster run are part of the pipeline, but only Ballista starts them.
#![cfg_attr(not(feature = "cluster"), allow(dead_code, unused_imports))]

mod arrow_types;
mod audit;
mod catalog;
mod check;
mod cloud;
mod cluster;
mod convert;
mod database;
mod discover;
mod draft;
mod erase;
mod erased;
mod error;
mod evolve;
mod functions;
mod history;
mod http;
mod increment;
mod job;
mod json;
mod keys;
mod lake;
mod layout;
mod ledger;
mod lineage;
mod location;
mod merge;
mod net;
mod options;
mod outcome;
mod parquet_file;
mod privacy;
mod project;
mod publish;
mod quarantine;
mod query;
mod repair;
mod report;
mod review;
mod run;
mod scratch;
mod source;
mod stop;
mod upkeep;
mod words;
mod work;
mod write;

/// The version of Arrow that [`ingest_batches`] and [`Answer`] use.
pub use arrow;
pub use ingestia_core::diagnostic::{Diagnostic, Level};
pub use ingestia_core::dictionary::{SchemaKind, json_schema};
pub use ingestia_core::outcome::{
    Change, ChangeClass, ChangeKind, CommonValue, FileResult, Rows, RuleResult, Sample, Status, Unit,
};
pub use ingestia_core::plan::Severity;

pub use crate::audit::{RowDifference, TestResult, check, test};
pub use crate::catalog::{CatalogOptions, WrittenCatalog, write_catalog};
#[cfg(feature = "cluster")]
pub use crate::cluster::{ExecutorOptions, SchedulerOptions, run_executor, run_scheduler};
pub use crate::discover::{DiscoverOptions, Discovered, Discovery, Drift, Patterns, discover};
pub use crate::draft::{DraftOptions, draft};
pub use crate::erase::{EraseOptions, Erasure, erase};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::history::{Run, history, past_outcome};
pub use crate::lineage::{Emitter, Lineage};
pub use crate::options::{Options, Placement, Progress};
pub use crate::outcome::{Moved, Outcome, Reverted, Upkeep};
pub use crate::project::{Lake, LoadOptions, Project, Table};
pub use crate::publish::{
    DataHubOptions, Destination, EdgeOptions, EntityAction, EntityKind, OpenMetadataOptions, Publication,
    PublishOptions, Published, Server, Unconfirmed, publish,
};
pub use crate::quarantine::{
    Corrections, ExportTo, HeldCount, HeldFilter, HeldListing, HeldRow, discard_quarantine,
    export_quarantine, list_quarantine, replay_quarantine, replay_quarantines,
};
pub use crate::query::{Answer, query};
pub use crate::repair::revert;
pub use crate::report::{OutputFile, Report, ReportFile, Subject, ViolationLog};
pub use crate::review::{
    Action, AffectedColumn, AffectedConsumer, Comparison, InheritedMark, PendingFile, Preview, SavedPlan,
    compare, plan, plan_offline, plan_project, plan_project_offline,
};
pub use crate::run::{apply, ingest, ingest_batches};
pub use crate::stop::Stop;
pub use crate::upkeep::{optimize, vacuum};
