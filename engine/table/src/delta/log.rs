//! Reads single entries of the Delta log, without replaying the log.

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use ingestia_common::error::Result;
use object_store::path::Path;
use serde::Deserialize;

use super::storage::TableStore;

/// A summary of one log entry.
#[derive(Default)]
pub struct CommitInfo {
    pub operation: Option<String>,
    pub time: Option<DateTime<Utc>>,
    /// The application id and version of each `txn` action.
    pub transactions: Vec<(String, i64)>,
    /// False for a compaction, a vacuum or a change of metadata.
    pub changes_rows: bool,
    /// The `ingestiaCommit` id, which only Ingestia's commits have.
    pub(super) id: Option<String>,
}

impl CommitInfo {
    pub fn is_ours(&self) -> bool {
        self.id.is_some()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    commit_info: Option<RawCommitInfo>,
    txn: Option<Transaction>,
    #[serde(alias = "remove")]
    add: Option<FileAction>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileAction {
    data_change: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawCommitInfo {
    operation: Option<String>,
    timestamp: Option<i64>,
    ingestia_commit: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transaction {
    app_id: String,
    version: i64,
}

impl CommitInfo {
    /// Whether the commit is a compaction or a vacuum, which changes no row.
    pub fn is_maintenance(&self) -> bool {
        self.operation.as_deref().is_some_and(|name| name == "OPTIMIZE" || name.starts_with("VACUUM"))
    }
}

impl TableStore {
    /// Summarises the log entry of `version`. Returns `None` if the entry is not written yet, or log clean-up has
    /// deleted it.
    pub async fn commit_info(&self, version: u64) -> Result<Option<CommitInfo>> {
        let Some(entry) = self.log.read_commit_entry(version).await? else { return Ok(None) };
        let mut commit_info = CommitInfo::default();
        // Other writers order their actions freely, and may put anything in `commitInfo`.
        let lines = entry.split(|&byte| byte == b'\n');
        for action in lines.filter_map(|line| serde_json::from_slice::<Action>(line).ok()) {
            commit_info.changes_rows |= action.add.is_some_and(|file| file.data_change);
            commit_info.transactions.extend(action.txn.map(|txn| (txn.app_id, txn.version)));
            if let Some(RawCommitInfo { operation, timestamp, ingestia_commit }) = action.commit_info {
                let time = timestamp.and_then(DateTime::from_timestamp_millis);
                commit_info = CommitInfo { operation, time, id: ingestia_commit, ..commit_info };
            }
        }
        Ok(Some(commit_info))
    }

    /// The newest version, if it is later than `known`.
    pub async fn version_after(&self, known: Option<u64>) -> Result<Option<u64>> {
        let log = Path::from("_delta_log");
        let first = log.clone().join(format!("{:020}", known.map_or(0, |version| version + 1)));
        let later: Vec<_> = self.object_store.list_with_offset(Some(&log), &first).try_collect().await?;
        let version = |path: &Path| {
            path.as_ref().strip_prefix("_delta_log/")?.strip_suffix(".json")?.parse::<u64>().ok()
        };
        self.note_absent(known.is_none() && later.is_empty());
        Ok(later.iter().filter_map(|object| version(&object.location)).max())
    }
}
