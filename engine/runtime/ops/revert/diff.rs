//! The rows that one run added to the table and removed from it.

use std::collections::HashMap;

use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_table::delta::{Entry, SnapshotReader};

use super::RevertContext;
use super::identity::{KeyHash, RowHash};

/// The net change that a run made to the rows with one [`RowHash`].
pub(super) struct RowChange {
    /// The hash of the row's key, or 0 outside merge and scd2.
    pub key: KeyHash,
    /// The run that wrote the row.
    pub run: Option<usize>,
    /// The number of such rows that were added, minus the number removed.
    balance: i64,
}

impl RowChange {
    pub fn is_added(&self) -> bool {
        self.balance > 0
    }
}

/// The net row changes of one run.
pub(super) struct RowDiff {
    /// The files that the run removed, followed by the files that hold the rows it added.
    pub files: SnapshotReader,
    /// The number of removed files at the start of `files`.
    pub removed_files: usize,
    /// False if the run's commit is unavailable. Then only the run's rows that are still stored are known.
    pub is_complete: bool,
    run: usize,
    /// The keys whose changes are in `rows`.
    pub pass: Pass,
    pub rows: HashMap<RowHash, RowChange>,
}

/// One of some equal parts of the keys, which are reverted one after another so that each fits in memory.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    index: u128,
    count: u128,
}

impl Pass {
    pub const ALL: Self = Self { index: 0, count: 1 };
}

impl RowDiff {
    /// Finds a run's files in its Delta log `entry`, and reads no row yet. Without an `entry`, the run must have only
    /// inserted.
    pub fn new(context: &RevertContext, run: usize, entry: Option<Entry>) -> Self {
        let RevertContext { reader, identity, .. } = context;
        let is_complete = entry.is_some();
        let Entry { added, removed } = entry.unwrap_or_else(|| {
            let own =
                (0..reader.files.len()).filter(|&file| reader.may_contain(file, &identity.bounds_of(run)));
            Entry { added: own.map(|file| reader.files[file].clone()).collect(), removed: Vec::new() }
        });
        let removed_files = removed.len();
        let files = reader.over([removed, added].concat());
        Self { files, removed_files, is_complete, run, pass: Pass::ALL, rows: HashMap::new() }
    }

    pub fn passes(&self, resources: &ExecResources) -> impl Iterator<Item = Pass> + use<> {
        /// About what the maps and sets of a revert take for each row of the run's files.
        const ROW_BYTES: u64 = 200;
        let rows: u64 = self.files.files.iter().filter_map(|file| file.records).sum();
        let count = u128::from((rows * ROW_BYTES).div_ceil(resources.limit as u64 / 2).max(1));
        (0..count).map(move |index| Pass { index, count })
    }

    /// Reads the changes of one pass's keys. Rows that the commit only copied to another file cancel out.
    ///
    /// # Errors
    ///
    /// Fails if a data file cannot be read.
    pub fn read(&mut self, context: &RevertContext, pass: Pass) -> Result<()> {
        let RevertContext { load, identity, .. } = context;
        (self.pass, self.rows) = (pass, HashMap::new());
        let Self { ref files, removed_files, is_complete, run, rows: ref mut changes, .. } = *self;
        identity.scan(
            files,
            |_| true,
            &identity.hashed_columns(),
            changes,
            |file, rows| {
                let keys = if load.table.plan.write_mode.upserts() {
                    identity.keys(rows)?
                } else {
                    vec![0; rows.len]
                };
                let runs = (0..rows.len).map(|row| identity.run(rows, row));
                let found = identity.hashes(&files.files[file], rows)?.into_iter().zip(keys).zip(runs);
                let found: Vec<_> = found
                    .filter(|&((_, key), by)| {
                        key % pass.count == pass.index && (is_complete || by == Some(run))
                    })
                    .collect();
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
        Ok(())
    }

    pub fn was_added(&self, hash: RowHash) -> bool {
        self.rows.get(&hash).is_some_and(RowChange::is_added)
    }

    pub fn removed(&self) -> impl Iterator<Item = RowHash> {
        self.rows.iter().filter(|(_, change)| !change.is_added()).map(|(hash, _)| *hash)
    }
}
