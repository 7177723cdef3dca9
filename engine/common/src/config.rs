//! The execution settings of a call, as opposed to what a dictionary declares.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::cancel::Stop;
use crate::violations::ViolationLog;

/// The subset of a call's `Options` that the layers below the commands read. `Options` documents each field.
#[derive(Clone, Default)]
pub struct ExecConfig {
    pub source: Option<String>,
    pub dry_run: bool,
    pub as_of: Option<DateTime<Utc>>,
    pub threads: Option<NonZeroUsize>,
    pub memory_limit: Option<u64>,
    pub on_progress: Option<OnProgress>,
    pub violations: Option<Arc<ViolationLog>>,
    pub placement: Placement,
    pub tasks: Option<NonZeroUsize>,
    pub credentials: Option<PathBuf>,
    pub stop: Stop,
    /// The table's position among those of the call, which orders its violations in the log.
    pub position: usize,
    /// Whether a merge may read only the rows that have changed in its upstream table.
    pub may_skip_unchanged: bool,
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

/// A callback that receives progress updates.
pub type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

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

impl Progress {
    #[doc(hidden)]
    pub fn new(table: String, rows: u64, bytes: u64, total_bytes: u64) -> Self {
        Self { table, rows, bytes, total_bytes }
    }
}
