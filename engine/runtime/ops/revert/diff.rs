//! The rows that one run added to the table and removed from it.

use std::collections::HashMap;

use ingestia_common::error::Result;
use ingestia_table::delta::{Entry, SnapshotReader};

use super::RevertContext;
use super::identity::{KeyHash, RowHash};

pub(super) struct RowChange {
    /// 0 outside merge and scd2.
    pub key: KeyHash,
    /// The run that wrote the row.
    pub run: Option<usize>,
    /// How many such rows were added, less those removed.
    balance: i64,
}

impl RowChange {
    pub fn is_added(&self) -> bool {
        self.balance > 0
    }
}

pub(super) struct RowDiff {
    /// The files that the run removed, and then those that hold the rows which it added.
    pub files: SnapshotReader,
    pub removed_files: usize,
    /// False if the run's commit is not at hand, so that only those of its rows are known which are still stored.
    pub is_complete: bool,
    pub rows: HashMap<RowHash, RowChange>,
}

impl RowDiff {
    /// Rows that the commit only copied to another file cancel out. Without its `entry`, the run must have
    /// only inserted.
    pub fn of(context: &RevertContext, run: usize, entry: Option<Entry>) -> Result<Self> {
        let RevertContext { job, view, identity, .. } = context;
        let is_complete = entry.is_some();
        let Entry { added, removed } = entry.unwrap_or_else(|| {
            let own = (0..view.files.len()).filter(|&file| view.may_hold(file, &identity.bounds_of(run)));
            Entry { added: own.map(|file| view.files[file].clone()).collect(), removed: Vec::new() }
        });
        let removed_files = removed.len();
        let files = view.over([removed, added].concat());
        let mut changes = HashMap::<RowHash, RowChange>::new();
        identity.scan(
            &files,
            |_| true,
            &identity.hashed_columns(),
            &mut changes,
            |file, rows| {
                let keys = if job.table.plan.write_mode.upserts() {
                    identity.keys(rows)?
                } else {
                    vec![0; rows.len]
                };
                let runs = (0..rows.len).map(|row| identity.run(rows, row));
                let found = identity.hashes(&files.files[file], rows)?.into_iter().zip(keys).zip(runs);
                let found: Vec<_> = found.filter(|&(_, by)| is_complete || by == Some(run)).collect();
                Ok(move |changes: &mut HashMap<RowHash, RowChange>| {
                    for ((hash, key), run) in found {
                        let change = changes.entry(hash).or_insert(RowChange { key, run, balance: 0 });
                        change.balance += if file < removed_files { -1 } else { 1 };
                    }
                })
            },
        )?;
        changes.retain(|_, change| change.balance != 0);
        changes.shrink_to_fit();
        Ok(Self { files, removed_files, is_complete, rows: changes })
    }

    pub fn was_added(&self, hash: RowHash) -> bool {
        self.rows.get(&hash).is_some_and(RowChange::is_added)
    }

    pub fn removed(&self) -> impl Iterator<Item = RowHash> {
        self.rows.iter().filter(|(_, change)| !change.is_added()).map(|(hash, _)| *hash)
    }
}
