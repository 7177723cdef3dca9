//! The database rows that were quarantined or reverted, so that reading them again changes nothing.
//!
//! Files in `_ingestia/held` list a 16-byte digest for each row, because a key may be sensitive.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use ingestia_common::error::Result;
use ingestia_common::keys::{FrozenKeySet, KeySet};
use ingestia_sources::scan::Chunk;
use ingestia_table::delta::TableStore;
use ingestia_table::run_log::{Digest, FOLDER, damaged, digests, fetch};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;

use crate::context::LoadContext;
use crate::key_log::{shortened, version_digest};

/// Once there are this many files, the next run that adds a row compacts them into one.
const MOST_FILES: usize = 16;

pub(super) struct WithheldRows {
    files: Vec<String>,
    earlier: FrozenKeySet,
    new: Mutex<Vec<u8>>,
}

impl WithheldRows {
    pub async fn load(store: &TableStore, files: &[String], mut earlier: KeySet) -> Result<Self> {
        for path in files.iter().map(|file| Path::from(file.as_str())) {
            let bytes = fetch(store, &path).await?;
            let (hashes @ [_, ..], []) = bytes.as_chunks::<16>() else {
                return Err(damaged(store, &path, &"it is cut short"));
            };
            hashes.iter().try_for_each(|hash| earlier.insert(hash))?;
        }
        Ok(Self { files: files.to_vec(), earlier: earlier.finish()?, new: Mutex::default() })
    }

    /// Returns two masks over the chunk: the rows that were reverted, and the rows that were quarantined.
    pub fn among(&self, load: &LoadContext, version: usize, chunk: &Chunk) -> Result<[BooleanBuffer; 2]> {
        if self.files.is_empty() {
            return Ok([(); 2].map(|()| BooleanBuffer::new_unset(chunk.len())));
        }
        let row_digests = (0..chunk.len()).map(hasher(load, version, chunk)).collect::<Result<Vec<_>>>()?;
        let mut finder = self.earlier.finder();
        let reverted = row_digests.iter().map(|digest| finder.finds(digest)).collect::<Result<_>>()?;
        Ok([
            reverted,
            row_digests.iter().map(|digest| finder.finds(&quarantined(digest))).collect::<Result<_>>()?,
        ])
    }

    pub fn add_quarantined(&self, row_digests: &[Digest]) {
        self.new.lock().extend(row_digests.iter().flat_map(quarantined));
    }

    /// Writes the new digests, and returns all files that are in effect afterwards.
    pub async fn write(&self, load: &LoadContext) -> Result<Vec<String>> {
        let new = std::mem::take(&mut *self.new.lock());
        write(load, self.files.clone(), new).await
    }
}

pub(super) async fn write(
    load: &LoadContext,
    mut files: Vec<String>,
    mut row_digests: Vec<u8>,
) -> Result<Vec<String>> {
    if row_digests.is_empty() {
        return Ok(files);
    }
    if files.len() >= MOST_FILES {
        for file in std::mem::take(&mut files) {
            row_digests.extend(fetch(&load.table.store, &Path::from(file)).await?);
        }
    }
    let path = Path::from(format!("{FOLDER}/held/{}.keys", uuid::Uuid::new_v4().simple()));
    load.run.staging.register(&load.table.store, &path);
    load.table.store.object_store.put(&path, row_digests.into()).await?;
    files.push(path.to_string());
    Ok(files)
}

/// Returns a function that hashes a row's key and version. If either is unreadable, it hashes the whole source record.
pub(super) fn hasher<'a>(
    load: &'a LoadContext,
    version: usize,
    chunk: &'a Chunk,
) -> impl FnMut(usize) -> Result<Digest> + 'a {
    let mut key = digests(&chunk.columns, &load.table.key);
    move |row| {
        if load.table.key.iter().chain([&version]).all(|&at| chunk.columns[at].is_valid(row)) {
            version_digest(&key(row)?, &chunk.columns[version], row)
        } else {
            Ok(shortened(chunk.original.json(row).as_bytes()))
        }
    }
}

/// Inverts a digest, to distinguish a quarantined row, which a replay may release, from a row that a revert keeps out.
/// Format version 1 stores both as reverted.
fn quarantined(digest: &Digest) -> Digest {
    digest.map(|byte| !byte)
}
