//! The rows that a revert swaps: first by their hashes, and then by their positions in the files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use arrow::array::BooleanBufferBuilder;
use ingestia_common::error::Result;
use ingestia_table::delta::SnapshotReader;

use super::RevertContext;
use super::diff::RowDiff;
use super::identity::RowHash;

/// Rows to swap, by their hashes.
#[derive(Default)]
pub(super) struct Selection {
    /// The rows to restore from the files that the target removed.
    pub to_restore: HashSet<RowHash>,
    /// The stored rows to remove.
    pub to_remove: HashSet<RowHash>,
    /// The stored files that hold the rows to remove.
    pub files: BTreeSet<usize>,
}

impl Selection {
    pub fn remove(&mut self, file: usize, row: RowHash) {
        self.to_remove.insert(row);
        self.files.insert(file);
    }
}

/// For each file that has some, a bit for each live row.
type RowBits = BTreeMap<usize, BooleanBufferBuilder>;

/// All the rows to swap, in a bit each.
#[derive(Default)]
pub(super) struct SwappedRows {
    /// In the table's files.
    pub removed: RowBits,
    /// In the files of the diff.
    pub restored: RowBits,
}

impl SwappedRows {
    /// Finds the positions of the selected rows.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read.
    pub fn add(&mut self, context: &RevertContext, diff: &RowDiff, selection: &Selection) -> Result<()> {
        let has_removed = |file| selection.files.contains(&file);
        find(context, context.reader, has_removed, &selection.to_remove, &mut self.removed)?;
        let has_restored = |file| file < diff.removed_files && !selection.to_restore.is_empty();
        find(context, &diff.files, has_restored, &selection.to_restore, &mut self.restored)
    }
}

fn find(
    RevertContext { identity, .. }: &RevertContext,
    reader: &SnapshotReader,
    include_file: impl Fn(usize) -> bool + Sync,
    wanted: &HashSet<RowHash>,
    bits: &mut RowBits,
) -> Result<()> {
    identity.scan(reader, include_file, &identity.hashed_columns(), bits, |file, rows| {
        let hashes = (rows.offset..).zip(identity.hashes(&reader.files[file], rows)?);
        let found = Vec::from_iter(hashes.filter(|(_, hash)| wanted.contains(hash)).map(|(row, _)| row));
        Ok(move |bits: &mut RowBits| {
            let Some(last) = found.last() else { return };
            let bits = bits.entry(file).or_insert_with(|| BooleanBufferBuilder::new(0));
            bits.resize(bits.len().max(last + 1));
            found.into_iter().for_each(|row| bits.set_bit(row, true));
        })
    })
}
