//! [`Options`]: the settings of a call that no dictionary declares.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use ingestia_common::cancel::Stop;
use ingestia_common::config::{ExecConfig, OnProgress, Placement};
use ingestia_common::error::Result;
use ingestia_common::violations::ViolationLog;
use ingestia_metadata::lineage::Emitter;
use ingestia_pipeline::session::Session;
use ingestia_table::delta::Storage;

use crate::saved_plan::SavedPlan;

/// Settings of one call. Start from `Options::default()` and set the fields that you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// A file, folder or glob that supplies or overrides `source.path`, relative to the working folder.
    pub source: Option<String>,
    /// Do all the reading and checking, and write nothing.
    pub dry_run: bool,
    /// Allow the table to be rewritten when a type, key or partition has changed, or a column was removed.
    pub migrate: bool,
    /// Reload every source file under the current dictionary, replacing all stored rows.
    pub rebuild: bool,
    /// Report the executed plan in [`Outcome::analysis`](crate::Outcome::analysis). A cluster refuses this.
    pub analyze: bool,
    /// Do only what this plan shows, and refuse if it is stale.
    pub reviewed: Option<Arc<SavedPlan>>,
    /// The run's clock. The default is its start.
    pub as_of: Option<DateTime<Utc>>,
    /// The number of worker threads. The default is the number of cores.
    pub threads: Option<NonZeroUsize>,
    /// How many independent tables [`apply`](crate::apply) runs at once. The default is up to 16, as far as the memory
    /// limit allows, but 1 if `threads` is set or on a cluster.
    pub jobs: Option<NonZeroUsize>,
    /// The memory that a run aims to stay within, in bytes, at least 16 MB. The default is half of the machine's
    /// memory.
    pub memory_limit: Option<u64>,
    /// Called from worker threads as the source is read.
    pub on_progress: Option<OnProgress>,
    /// Receives every violation of every severity.
    pub violations: Option<Arc<ViolationLog>>,
    /// Sends OpenLineage events for each run that is not a dry run.
    pub lineage: Option<Arc<Emitter>>,
    /// Where a load runs. Other work always runs in this process.
    pub placement: Placement,
    /// The number of tasks that a run is split into on a cluster. The default depends on the sizes of the run and the
    /// cluster.
    pub tasks: Option<NonZeroUsize>,
    /// The file with the cluster's credentials. The default is `ingestia/cluster.pem` in the user's config folder.
    pub credentials: Option<PathBuf>,
    /// Cancels the call. No table is left half written.
    pub stop: Stop,
    /// Replaces the real storage, for the simulation.
    pub(crate) storage: Option<Storage>,
}

impl Options {
    /// Creates the session of one call, which holds its object stores and its memory budget.
    pub(crate) fn session(&self) -> Result<Session> {
        Session::new(self.config(), self.storage.clone().unwrap_or_else(Storage::real))
    }

    /// Creates a session for a read-only call, which does not need the temporary storage layer of a dry run.
    pub(crate) fn reading_session(&self) -> Result<Session> {
        Self { dry_run: false, ..self.clone() }.session()
    }

    pub(crate) fn config(&self) -> ExecConfig {
        let Self {
            source,
            dry_run,
            as_of,
            threads,
            memory_limit,
            on_progress,
            violations,
            placement,
            tasks,
            credentials,
            stop,
            ..
        } = self.clone();
        ExecConfig {
            position: 0,
            may_skip_unchanged: false,
            source,
            dry_run,
            as_of,
            threads,
            memory_limit,
            on_progress,
            violations,
            placement,
            tasks,
            credentials,
            stop,
        }
    }
}
