//! What a run does to the quarantine table, as its record stores it.

use deltalake::kernel::Add;
use serde::{Deserialize, Serialize};

use super::record::RunRecord;
use super::source_format::SourceFormatInfo;

/// What a run does to the quarantine table once it has landed. It is stored in the run's record.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct QuarantineStep {
    /// Files already written to that table's folder.
    pub add: Vec<Add>,
    pub sweep: Option<QuarantineDelete>,
    /// Such files whose rows take the place of all stored ones with the same batch and line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reopened: Vec<Add>,
    /// What a replay needs to know of the files that the rows of `add` came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forms: Vec<SharedFormatInfo>,
    /// The quarantine's position before this step. It is set as the run lands; format version 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<QuarantinePosition>,
}

/// The form of some batches' files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SharedFormatInfo {
    pub batches: Vec<String>,
    pub form: SourceFormatInfo,
}

/// The earlier open rows that go, because the run judged them or their source anew.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuarantineDelete {
    All,
    /// By `_source_file`.
    Files(Vec<String>),
    /// By `_batch_id`.
    Batches(Vec<String>),
}

/// The default is that of a quarantine which has taken no step, or does not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuarantinePosition {
    pub sequence: u64,
    /// A sequence number is used again after a restore; an id is not. Format version 1 stored no id.
    pub record: Option<String>,
}

impl QuarantineStep {
    /// All the files that it adds.
    pub fn staged(&self) -> impl Iterator<Item = &Add> {
        self.add.iter().chain(&self.reopened)
    }
}

impl QuarantinePosition {
    /// The position once the step of this record is taken.
    pub fn after(record: &RunRecord) -> Self {
        Self { sequence: record.sequence, record: Some(record.id.clone()) }
    }
}
