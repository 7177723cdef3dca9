//! How a run is carried out, apart from what its dictionary declares.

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
    /// A file, folder or glob that gives or replaces `source.path`, relative to the working folder.
    pub source: Option<String>,
    /// Do all the reading and checking, and write nothing.
    pub dry_run: bool,
    /// Consent to rewrite the table where a type, key or partition changed, or a column is gone.
    pub migrate: bool,
    /// Reload every source file under today's dictionary, in place of all stored rows.
    pub rebuild: bool,
    /// Report the executed plan in [`Outcome::analysis`](crate::Outcome::analysis). A cluster refuses this.
    pub analyze: bool,
    /// Do only what this plan shows, and refuse if it is stale.
    pub reviewed: Option<Arc<SavedPlan>>,
    /// The run's clock. The default is its start.
    pub as_of: Option<DateTime<Utc>>,
    /// How many parts of the work run at once. The default is the number of cores.
    pub threads: Option<NonZeroUsize>,
    /// The bytes that a run aims to stay within, at least 16 MB. The default is half of the machine's.
    pub memory_limit: Option<u64>,
    /// Called from worker threads as the source is read.
    pub on_progress: Option<OnProgress>,
    /// Receives every violation of every severity.
    pub violations: Option<Arc<ViolationLog>>,
    /// Tells OpenLineage receivers of each run that is not a dry run.
    pub lineage: Option<Arc<Emitter>>,
    /// Where a load runs. Other work always runs in this process.
    pub placement: Placement,
    /// On a cluster, into how many tasks a run is split. The default follows its size and the cluster's.
    pub tasks: Option<NonZeroUsize>,
    /// The file with the cluster's credentials. The default is `ingestia/cluster.pem` in the user's config folder.
    pub credentials: Option<PathBuf>,
    /// Ends the call early, with the table unchanged or whole.
    pub stop: Stop,
    /// In place of the local disk, for the simulation.
    pub(crate) storage: Option<Storage>,
}

impl Options {
    /// The stores and the memory of one call.
    pub(crate) fn session(&self) -> Result<Session> {
        Session::new(self.config(), self.storage.clone().unwrap_or_else(Storage::real))
    }

    /// For a call that writes nothing, and so has no use for a dry run's scratch layer.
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
