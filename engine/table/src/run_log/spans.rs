//! Lets a reader skip most run records.
//!
//! Every 16th record repeats the loaded files of the 15 runs before it, every 256th those of 255, and so on. Opening a
//! table therefore reads at most 16 records for each power of 16, and each file is stored once for each.

use indexmap::IndexMap;
use ingestia_common::error::Result;

use super::record::{EarlierRuns, LoadedFile, RunRecord};
use super::{damaged, read, record_path};
use crate::delta::TableStore;

const RADIX: u64 = 16;

/// Whether the record with this number must list earlier runs' files too.
pub(super) fn is_due(sequence: u64) -> bool {
    sequence % RADIX == 1
}

/// The number of the record to which a reader skips from this one.
fn target(sequence: u64) -> u64 {
    let before = sequence - 1;
    sequence - RADIX.pow(before.trailing_zeros().min(60) / RADIX.trailing_zeros()).min(before)
}

/// Returns the span that a new record repeats. Returns None if none is due, or if `records` end before its start.
pub(super) fn before(sequence: u64, records: &[RunRecord]) -> Option<EarlierRuns> {
    let start = records.iter().position(|record| is_due(sequence) && record.sequence == target(sequence))?;
    Some(EarlierRuns { after: records[start].id.clone(), loaded_files: loaded_files(&records[..start]) })
}

/// Extends the newest records by those to which the last of them skips, down to a complete one.
pub(super) async fn follow(store: &TableStore, mut records: Vec<RunRecord>) -> Result<Vec<RunRecord>> {
    while let Some(last) = records.last().filter(|last| !last.state.complete) {
        let (id, sequence) = match (&last.state.earlier, &last.parent) {
            (Some(earlier), _) => (&earlier.after, target(last.sequence)),
            (None, Some(parent)) => (parent, last.sequence - 1),
            (None, None) => break,
        };
        let path = record_path(id);
        let record: RunRecord = read(store, &path).await?;
        if (&record.id, record.sequence) != (id, sequence) {
            return Err(damaged(store, &path, &"it does not follow from the record after it"));
        }
        records.push(record);
    }
    Ok(records)
}

/// Returns the last entry for each revision, in load order. `records` are newest first.
pub(super) fn loaded_files(records: &[RunRecord]) -> Vec<LoadedFile> {
    let mut files = IndexMap::new();
    for state in records.iter().rev().map(|record| &record.state) {
        for loaded in
            state.earlier.iter().flat_map(|earlier| &earlier.loaded_files).chain(&state.loaded_files)
        {
            files.insert((&loaded.file, loaded.revision), loaded);
        }
    }
    files.into_values().map(LoadedFile::upgraded).collect()
}
