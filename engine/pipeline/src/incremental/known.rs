//! A lazily loaded set of the keys and versions that the table stores.

use std::collections::HashSet;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::{KeySet, Keys};
use ingestia_sources::scan::Chunk;
use ingestia_table::delta::Bounds;

use crate::context::LoadContext;

pub(super) struct StoredVersions {
    keys: KeySet,
    /// The stored files read so far. A file is read only once an incoming row falls within its statistics.
    read: HashSet<usize>,
}

impl StoredVersions {
    pub fn new(keys: KeySet) -> Self {
        Self { keys, read: HashSet::new() }
    }

    /// Returns the subset of `rows` whose key and version are stored.
    pub async fn among(
        &mut self,
        load: &LoadContext,
        version: usize,
        chunk: &Chunk,
        rows: &BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        let mut found = BooleanBufferBuilder::new(chunk.len());
        found.append_n(chunk.len(), false);
        let Some(reader) = load.surviving_rows().filter(|_| rows.count_set_bits() > 0) else {
            return Ok(found.finish());
        };
        let mut columns = load.table.key.clone();
        columns.extend(Some(version).filter(|version| !load.table.key.contains(version)));
        let bounds = Bounds::of_columns(&chunk.columns, &columns);
        let keys = Keys::of(&chunk.columns, &columns)?;
        let rows = rows & &keys.non_null;
        for file in (0..reader.files.len()).filter(|_| rows.count_set_bits() > 0) {
            if reader.may_contain(file, &bounds) && self.read.insert(file) {
                let mut batches = reader.read(file, columns.clone());
                while let Some(stored) = batches.try_next().await? {
                    load.run.resources.workers.check()?;
                    let keys = Keys::of(&stored.columns, &columns)?;
                    keys.non_null.set_indices().try_for_each(|row| self.keys.insert(keys.get(row)))?;
                }
            }
        }
        for row in rows.set_indices() {
            found.set_bit(row, self.keys.contains(keys.get(row))?);
        }
        Ok(found.finish())
    }
}
