//! Writes deletion vectors, which mark rows of a data file as deleted without rewriting the file.

use delta_kernel::actions::deletion_vector_writer::{KernelDeletionVector, StreamingDeletionVectorWriter};
use deltalake::kernel::{Add, DeletionVectorDescriptor, StorageType};
use indexmap::IndexMap;
use ingestia_common::error::{Error, Result};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use super::metadata::TableMetadata;
use super::protocol;
use super::read::OpenDataFile;
use super::snapshot::Snapshot;
use super::staging::Staging;
use super::storage::TableStore;

/// Collects the deletion vectors of one commit, and writes them to one file.
#[derive(Default)]
pub struct VectorWriter(Mutex<Vec<(Add, KernelDeletionVector)>>);

impl VectorWriter {
    /// Returns a writer if the table's properties ask for deletion vectors, and its protocol has them already.
    pub fn of(snapshot: &Snapshot, metadata: &TableMetadata) -> Option<Self> {
        (metadata.deletion_vectors() && protocol::has_deletion_vectors(snapshot)).then(Self::default)
    }

    /// Whether `more` rows of a file may be marked. A file that would be mostly marked is rewritten instead.
    pub fn can_mark(file: &OpenDataFile, more: usize) -> bool {
        2 * (file.deleted.len() + more) <= file.physical_rows()
    }

    /// Marks rows of a file, given by their live numbers.
    pub fn mark(&self, file: &OpenDataFile, rows: &[usize]) -> Result<()> {
        let physical = rows.iter().map(|&row| file.physical(row) as u64);
        let mut vector = KernelDeletionVector::new();
        vector.add_deleted_row_indexes(file.deleted.iter().copied().chain(physical));
        let stats = Some(loose_stats(file).map_err(Error::internal)?);
        self.0.lock().push((Add { stats, ..file.file.add.clone() }, vector));
        Ok(())
    }

    /// Writes the vectors. Returns the add actions that replace those of the marked files.
    pub async fn finish(&self, store: &TableStore, staging: &Staging) -> Result<Vec<Add>> {
        let mut marked = std::mem::take(&mut *self.0.lock());
        if marked.is_empty() {
            return Ok(Vec::new());
        }
        marked.sort_by(|a, b| a.0.path.cmp(&b.0.path));
        let id = Uuid::new_v4();
        let mut bytes = Vec::new();
        let mut writer = StreamingDeletionVectorWriter::new(&mut bytes);
        let mut actions = Vec::new();
        for (add, vector) in marked {
            let written = writer.write_deletion_vector(vector).map_err(Error::internal)?;
            let descriptor = DeletionVectorDescriptor {
                storage_type: StorageType::UuidRelativePath,
                path_or_inline_dv: z85::encode(id.as_bytes()),
                offset: Some(written.offset),
                size_in_bytes: written.size_in_bytes,
                cardinality: written.cardinality,
            };
            actions.push(Add { deletion_vector: Some(descriptor), ..add });
        }
        writer.finalize().map_err(Error::internal)?;
        let path = Path::from(format!("deletion_vector_{id}.bin"));
        staging.register(store, &path);
        store.object_store.put(&path, bytes.into()).await?;
        Ok(actions)
    }
}

/// Returns a file's statistics as Delta requires them beside a deletion vector: with the physical row count, and with
/// the bounds declared as loose. Numbers are kept as they are written, since a double would round a decimal's bounds.
fn loose_stats(file: &OpenDataFile) -> serde_json::Result<String> {
    let stats = file.file.add.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok());
    let mut stats: IndexMap<String, Box<RawValue>> = stats.unwrap_or_default();
    stats.insert("numRecords".to_owned(), to_raw_value(&file.physical_rows())?);
    stats.insert("tightBounds".to_owned(), to_raw_value(&false)?);
    serde_json::to_string(&stats)
}
