//! Reads which data files one commit added and removed, and checks that the files still exist.

use deltalake::kernel::{Add, Remove};
use ingestia_common::error::{Error, Result};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Deserialize;

use super::snapshot::DataFile;
use super::storage::TableStore;

/// The file actions of one log entry.
#[derive(Default)]
pub struct Entry {
    pub added: Vec<DataFile>,
    pub removed: Vec<DataFile>,
}

#[derive(Deserialize)]
struct Action {
    add: Option<Add>,
    remove: Option<Remove>,
}

impl TableStore {
    /// Reads the entry of a commit that Ingestia made. Returns `None` once log clean-up has deleted the entry, or
    /// vacuum has deleted any of its files.
    pub async fn entry(&self, version: u64) -> Result<Option<Entry>> {
        let Some(bytes) = self.log.read_commit_entry(version).await? else { return Ok(None) };
        let mut entry = Entry::default();
        for action in serde_json::Deserializer::from_slice(&bytes).into_iter() {
            let Action { add, remove } = action.map_err(Error::storage)?;
            entry.added.extend(add.map(|add| DataFile::staged(self, &add)));
            entry.removed.extend(remove.map(|remove| DataFile::staged(self, &as_added(remove))));
        }
        for file in entry.removed.iter().chain(&entry.added) {
            if !self.has_file(file).await? {
                return Ok(None);
            }
        }
        Ok(Some(entry))
    }

    /// Whether a data file and its deletion vector both exist.
    pub async fn has_file(&self, file: &DataFile) -> Result<bool> {
        for path in file.deletion_vector_path(self)?.iter().chain([&file.path]) {
            if !self.has(path).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn has(&self, path: &Path) -> Result<bool> {
        match self.object_store.head(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    /// Deletes an object. A missing object is no error: another writer deleted it first, or the request was sent twice.
    pub async fn delete(&self, path: &Path) -> Result<()> {
        match self.object_store.delete(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted?),
        }
    }
}

fn as_added(remove: Remove) -> Add {
    Add {
        path: remove.path,
        partition_values: remove.partition_values.unwrap_or_default(),
        size: remove.size.unwrap_or_default(),
        deletion_vector: remove.deletion_vector,
        ..Add::default()
    }
}
