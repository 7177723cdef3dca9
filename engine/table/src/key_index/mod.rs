//! An index of the keys in one data file, so that a run with few keys reads only the rows that may have them.
//!
//! A data file never changes, so its index cannot become stale. The index is named after the file and the key columns,
//! and is checksummed. One that is missing or damaged is built again from the file. It only narrows what is read: the
//! keys themselves are still compared.

mod format;

use std::collections::HashSet;
use std::ops::Range;

use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::stable_hashes;
use ingestia_common::resources::ExecResources;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use self::format::{BLOCK_ROWS, Entries, Layout};
use crate::delta::{DataFile, OpenDataFile, Snapshot, SnapshotReader};
use crate::run_log::FOLDER;

/// The keys of a smaller file are read about as fast as an index.
pub const MIN_ROWS: u64 = 100_000;

/// With more than one key for this many stored rows, nearly every block is read anyway.
const ROWS_PER_KEY: u64 = 64;

/// The index of some columns of one file.
pub struct FileIndex<'a> {
    reader: &'a SnapshotReader,
    file: usize,
    columns: &'a [usize],
    path: Path,
    layout: Layout,
}

impl<'a> FileIndex<'a> {
    /// Returns None if the file is too small to need an index, or too large to build one in memory, or if a column's
    /// type is changing, or the reader hides rows.
    pub fn of(
        reader: &'a SnapshotReader,
        file: usize,
        columns: &'a [usize],
        resources: &ExecResources,
    ) -> Option<Self> {
        let most = (resources.keys() / resources.workers.size / (2 * size_of::<u64>())) as u64;
        let rows = reader.files[file]
            .records
            .filter(|rows| (MIN_ROWS..=most.min(u32::MAX.into())).contains(rows))?;
        let stored = reader.stored_as(columns).filter(|_| !reader.hides_rows())?;
        let key = String::from_iter(stored.iter().map(|(name, kind)| format!("{name}\0{kind}\0")));
        let path =
            format!("{FOLDER}/keys/{}-{:016x}.v1", name_of(&reader.files[file]), xxh3_64(key.as_bytes()));
        let layout = Layout::new(rows as usize, xxh3_64(path.as_bytes()));
        Some(Self { reader, file, columns, path: path.into(), layout })
    }

    /// Whether looking up this many keys is likely to cost less than reading the file's keys.
    pub fn suits(&self, keys: usize) -> bool {
        keys as u64 * ROWS_PER_KEY <= self.layout.entries as u64
    }

    /// Returns the ranges of physical rows that may have a key with one of these [`stable_hashes`], and the open file if
    /// there are any.
    pub async fn find(&self, hashes: &[u64]) -> Result<Option<(OpenDataFile, Vec<Range<usize>>)>> {
        let store = &self.reader.snapshot.store.object_store;
        let mut blocks = match self.layout.look_up(&**store, &self.path, hashes).await {
            Some(blocks) => Some(blocks),
            None => self.build().await?.map(|entries| entries.look_up(hashes)),
        };
        if blocks.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let file = self.reader.open(self.file).await?;
        blocks.iter_mut().for_each(|blocks| blocks.sort_unstable());
        // Each row group is read at most once, from its first block with a match to its last.
        let span = |group: Range<usize>| {
            let Some(blocks) = &blocks else { return Some(group) };
            let from = blocks.partition_point(|block| (block + 1) * BLOCK_ROWS <= group.start);
            let own = &blocks[from..blocks.partition_point(|block| block * BLOCK_ROWS < group.end).max(from)];
            Some(group.start.max(own.first()? * BLOCK_ROWS)..group.end.min((own.last()? + 1) * BLOCK_ROWS))
        };
        let spans = file.row_groups().filter_map(span).collect();
        Ok(Some((file, spans)))
    }

    /// Builds the index of a new file, unless its keys ascend, so that statistics serve as well.
    pub async fn prepare(&self) -> Result<()> {
        const SAMPLE_ROWS: usize = 1024;
        let file = self.reader.open(self.file).await?;
        let first = self.columns[0];
        let Some(sample) = self.reader.read_span(&file, 0..SAMPLE_ROWS, vec![first]).try_next().await? else {
            return Ok(());
        };
        if !ingestia_common::keys::ranks(&sample.columns[first])?.is_sorted() {
            self.build().await?;
        }
        Ok(())
    }

    /// Reads the file's keys, and stores their index. Returns None if their types cannot be indexed.
    async fn build(&self) -> Result<Option<Entries>> {
        let file = self.reader.open(self.file).await?.with_deleted_rows();
        let mut batches = self.reader.read_span(&file, 0..file.physical_rows(), self.columns.to_vec());
        let mut hashes = Vec::with_capacity(file.physical_rows());
        while let Some(rows) = batches.try_next().await? {
            let keys = Vec::from_iter(self.columns.iter().map(|&column| rows.columns[column].clone()));
            let Some(more) = stable_hashes(&keys) else { return Ok(None) };
            hashes.extend(more);
        }
        let is_as_logged = hashes.len() == self.layout.entries;
        let entries = Entries::new(hashes);
        let store = &self.reader.snapshot.store.object_store;
        // A run must not fail for want of an index.
        if is_as_logged && let Err(error) = store.put(&self.path, self.layout.encode(&entries).into()).await {
            tracing::debug!(path = %self.path, %error, "could not store a key index");
        }
        Ok(Some(entries))
    }
}

/// Identifies a data file's content. Another tool may reuse a path, but hardly with the same size and time.
fn name_of(file: &DataFile) -> String {
    format!(
        "{:032x}",
        xxh3_128(format!("{} {} {}", file.path, file.add.size, file.add.modification_time).as_bytes())
    )
}

/// Selects the indexes of files that the table no longer has, from a listing of its folder.
pub fn obsolete(snapshot: &Snapshot, objects: &[ObjectMeta]) -> Result<Vec<ObjectMeta>> {
    let live: HashSet<_> = snapshot.files()?.iter().map(name_of).collect();
    let folder = format!("{FOLDER}/keys/");
    let is_obsolete = |object: &&ObjectMeta| {
        let name = object.location.as_ref().strip_prefix(&folder).and_then(|name| name.split_once('-'));
        name.is_some_and(|(file, _)| !live.contains(file))
    };
    Ok(objects.iter().filter(is_obsolete).cloned().collect())
}
