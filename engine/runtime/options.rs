//! How a run is carried out, apart from what its dictionary declares.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::lineage::Emitter;
use crate::report::ViolationLog;
use crate::review::SavedPlan;
use crate::stop::Stop;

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
}

/// Where a load's rows are read and written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// On the profile's cluster if it names one, and else in this process.
    #[default]
    AsProfile,
    /// In this process.
    Local,
    /// On the cluster whose scheduler has this URL.
    Cluster(String),
}

pub(crate) type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

/// How far a table's run has got.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Progress {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// Rows read so far. It stays 0 on a cluster, where `bytes` follows the steps that are done.
    pub rows: u64,
    /// Bytes of source files read so far.
    pub bytes: u64,
    /// Bytes in all the files of this run.
    pub total_bytes: u64,
}
