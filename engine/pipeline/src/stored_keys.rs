//! Reads the stored rows that may have some keys, through the files' key indexes, and builds those indexes.

use arrow::array::ArrayRef;
use deltalake::kernel::Add;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use ingestia_common::error::Result;
use ingestia_common::keys::stable_hashes;
use ingestia_common::resources::ExecResources;
use ingestia_core::plan::{Test, WriteMode};
use ingestia_table::delta::{Snapshot, SnapshotReader, StoredRows, rows_in};
use ingestia_table::key_index::{FileIndex, MIN_ROWS};

use crate::context::TableContext;

/// Hashes the keys in these columns as a key index does. Returns None if their types have no index.
pub fn hashes(arrays: &[ArrayRef], columns: &[usize]) -> Option<Vec<u64>> {
    stable_hashes(&Vec::from_iter(columns.iter().map(|&column| arrays[column].clone())))
}

/// Reads some rows of the indexed file, among which are all that have a key with one of `hashes`.
pub fn rows_near<'a>(
    reader: &'a SnapshotReader,
    index: &'a FileIndex<'_>,
    hashes: &'a [u64],
    projection: Vec<usize>,
) -> BoxStream<'a, Result<StoredRows>> {
    let rows = index.find(hashes).map_ok(move |found| {
        let Some((file, spans)) = found else { return stream::empty().boxed() };
        stream::iter(spans).flat_map(move |span| reader.read_span(&file, span, projection.clone())).boxed()
    });
    rows.try_flatten_stream().boxed()
}

/// Builds the key indexes of the large files that a run has just committed.
pub async fn index_new_files(table: &TableContext, added: &[Add], resources: &ExecResources) -> Result<()> {
    let keys = table.plan.checks.iter().filter_map(|check| match &check.test {
        Test::PrimaryKey { .. } if table.plan.write_mode.upserts() => Some(&table.key),
        Test::PrimaryKey { columns } | Test::Unique { columns }
            if table.plan.write_mode == WriteMode::Append =>
        {
            Some(columns)
        }
        _ => None,
    });
    let keys = Vec::from_iter(keys);
    let large =
        Vec::from_iter(added.chunks(1).filter(|add| rows_in(add) >= MIN_ROWS).map(|add| &add[0].path));
    if keys.is_empty() || large.is_empty() {
        return Ok(());
    }
    let Some(snapshot) = Snapshot::open(&table.store).await? else { return Ok(()) };
    let mut files = snapshot.files()?;
    files.retain(|file| large.contains(&&file.add.path));
    let reader = SnapshotReader::of_files(snapshot, files, &table.layout.fields);
    let build =
        async |at: usize| match FileIndex::of(&reader, at / keys.len(), keys[at % keys.len()], resources) {
            Some(index) => index.prepare().await,
            None => Ok(()),
        };
    resources.workers.each(reader.files.len() * keys.len(), build).map(drop)
}
