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

mod cluster;
mod compaction;
mod ops;
mod options;
mod saved_plan;
#[cfg(test)]
mod simulation;
mod transaction;

#[cfg(feature = "cluster")]
pub use ingestia_cluster::{ExecutorOptions, SchedulerOptions};
pub use ingestia_common::cancel::Stop;
pub use ingestia_common::config::{Placement, Progress};
pub use ingestia_common::error::{Error, ErrorKind, Result};
pub use ingestia_common::maintenance::MaintenanceResult;
pub use ingestia_common::violations::ViolationLog;
pub use ingestia_metadata::history::{Run, history, past_outcome};
pub use ingestia_metadata::lineage::{Emitter, Lineage};
pub use ingestia_metadata::publish::{
    DataHubOptions, Destination, EdgeOptions, EntityAction, EntityKind, OpenMetadataOptions, Publication,
    PublishOptions, Published, Server, Unconfirmed, publish,
};
pub use ingestia_metadata::report::{OutputFile, Report};
pub use ingestia_metadata::site::{CatalogOptions, WrittenCatalog, write_catalog};
pub use ingestia_project::project::{Lake, LoadOptions, Project, Table};
pub use ingestia_table::run_log::RunSummary;

#[cfg(feature = "cluster")]
pub use crate::cluster::{run_executor, run_scheduler};
pub use crate::ops::apply::{apply, ingest, ingest_batches};
pub use crate::ops::check::check;
pub use crate::ops::discover::{DiscoverOptions, Discovered, Discovery, Drift, Patterns, discover};
pub use crate::ops::erase::{EraseOptions, Erasure, erase};
pub use crate::ops::init::{DraftOptions, draft};
pub use crate::ops::optimize::optimize;
pub use crate::ops::plan::{
    AffectedColumn, AffectedConsumer, Comparison, InheritedMark, PendingFile, Preview, compare, plan,
    plan_offline, plan_project, plan_project_offline,
};
pub use crate::ops::quarantine::{
    Corrections, ExportTo, QuarantineCount, QuarantineFilter, QuarantineListing, QuarantinedRow,
    export_quarantine, list_quarantine,
};
pub use crate::ops::query::{QueryResult, query};
pub use crate::ops::replay::{discard_quarantine, replay_quarantine, replay_quarantines};
pub use crate::ops::report::ReportFile;
pub use crate::ops::revert::revert;
pub use crate::ops::test::{RowDifference, TestResult, test};
pub use crate::ops::vacuum::vacuum;
pub use crate::options::Options;
pub use crate::saved_plan::{Action, SavedPlan};

/// The version of Arrow that [`ingest_batches`] and [`QueryResult`] use.
pub use arrow;
pub use ingestia_core::diagnostic::{Diagnostic, Level};
pub use ingestia_core::dictionary::{SchemaKind, json_schema};
pub use ingestia_core::outcome::{
    Change, ChangeClass, ChangeKind, CommonValue, FileResult, Moved, Outcome, Reverted, Rows, RuleResult,
    Sample, Status, Unit,
};
pub use ingestia_core::plan::Severity;
pub use ingestia_core::report::Subject;
