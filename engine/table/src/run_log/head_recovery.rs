//! Finds the last run of a table whose log has no marker.
//!
//! Either no run has landed on it, or the marker is lost: Spark drops it from a checkpoint under
//! `delta.setTransactionRetentionDuration`, and a clone copies none. Only the first is "nothing loaded".

use ingestia_common::error::Result;
use object_store::path::Path;

use super::record::RunRecord;
use super::row_probe::holds_rows_of;
use super::{APPLICATION, FOLDER, damaged, every_record, name, record_path};
use crate::delta::Snapshot;
use crate::schema::SOURCE_LINE;

/// The id of the last record that landed.
pub(super) async fn head(stored: &Snapshot) -> Result<Option<String>> {
    let records = every_record(&stored.place).await?.into_iter().collect::<Result<Vec<_>>>()?;
    let by_version = |record: &&RunRecord| record.summary.version <= Some(stored.version());
    let mut earlier: Vec<_> = records.iter().filter(by_version).collect();
    earlier.sort_by_key(|record| record.summary.version);
    for rivals in earlier.chunk_by(|a, b| a.summary.version == b.summary.version).rev() {
        if let Some(winner) = winner(stored, rivals, &records).await? {
            return Ok(Some(winner.id.clone()));
        }
    }
    // A racing run's second record is no sign of loss, and our commit will lose to its first.
    let has_landed = records.iter().any(|record| record.sequence > 1) || has_our_rows(stored)?;
    if has_landed && stored.place.version_after(Some(stored.version())).await?.is_none() {
        let cause = "runs have landed here, but none of their records fits the table's log";
        return Err(damaged(&stored.place, &Path::from(FOLDER), &cause));
    }
    Ok(None)
}

/// Of the records that were written for one version, the one whose commit made it.
async fn winner<'a>(
    stored: &Snapshot,
    rivals: &[&'a RunRecord],
    all: &[RunRecord],
) -> Result<Option<&'a RunRecord>> {
    if let Some(heading) = stored.place.heading(rivals[0].summary.version.unwrap_or_default()).await? {
        let marked = heading.markers.iter().find(|(application, _)| application == APPLICATION);
        return Ok(marked.and_then(|(_, id)| rivals.iter().copied().find(|record| record.id == name(*id))));
    }
    for &record in rivals {
        let is_parent = all.iter().any(|child| child.parent.as_ref() == Some(&record.id));
        if is_parent || holds_rows_of(stored, &record.summary).await? == Some(true) {
            return Ok(Some(record));
        }
    }
    let cause = "the log has lost its marker, and nothing tells whether this run landed";
    Err(damaged(&stored.place, &record_path(&rivals[0].id), &cause))
}

fn has_our_rows(stored: &Snapshot) -> Result<bool> {
    let is_ours = |path: &Path| path.filename().is_some_and(crate::writer::is_ours);
    Ok(stored.has_column(SOURCE_LINE) && stored.files()?.iter().any(|file| is_ours(&file.path)))
}
