//! The changes that a run makes to the quarantine table, as its record stores them.

use deltalake::kernel::Add;
use serde::{Deserialize, Serialize};

use super::record::RunRecord;
use super::source_format::SourceFormatInfo;

/// The changes to commit to the quarantine table after the run itself has committed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct QuarantineStep {
    /// The files to add. They are already written to the quarantine table's folder.
    pub add: Vec<Add>,
    /// The open rows to delete.
    pub sweep: Option<QuarantineDelete>,
    /// More files to add, whose rows replace all stored rows with the same `_batch_id` and line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reopened: Vec<Add>,
    /// The formats of the source files that the rows in `add` came from. A replay needs them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forms: Vec<SharedFormatInfo>,
    /// The quarantine table's position before this step. It is set when the run commits. Format version 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<QuarantinePosition>,
}

/// The source format that several loaded files share.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SharedFormatInfo {
    /// The `_batch_id` of each file.
    pub batches: Vec<String>,
    pub form: SourceFormatInfo,
}

/// The earlier open rows that a step deletes, because the run has validated them or their source again.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuarantineDelete {
    All,
    /// By `_source_file`.
    Files(Vec<String>),
    /// By `_batch_id`.
    Batches(Vec<String>),
}

/// The run record whose step a quarantine table applied last.
///
/// The default stands for a quarantine table that has applied no step, or does not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuarantinePosition {
    pub sequence: u64,
    /// The record's id. Unlike a sequence number, an id is not reused after a restore. Format version 1 lacks it.
    pub record: Option<String>,
}

impl QuarantineStep {
    /// Returns all the files that the step adds.
    pub fn staged(&self) -> impl Iterator<Item = &Add> {
        self.add.iter().chain(&self.reopened)
    }
}

impl QuarantinePosition {
    /// Returns the position after the step of `record` is applied.
    pub fn after(record: &RunRecord) -> Self {
        Self { sequence: record.sequence, record: Some(record.id.clone()) }
    }
}
