//! Tracks the files that a run has started to write, so that they can be deleted if the run does not commit.

use futures::StreamExt;
use ingestia_storage::cloud::REQUESTS;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;

use super::storage::TableStore;

/// The uncommitted files of one attempt.
#[derive(Debug, Default)]
pub struct Staging(Mutex<Vec<(TableStore, Path)>>);

impl Staging {
    /// Registers a file. Call this before writing the file's first byte.
    pub fn register(&self, store: &TableStore, path: &Path) {
        self.0.lock().push((store.clone(), path.clone()));
    }

    /// Returns the files registered so far in one table's folder.
    pub fn files_in(&self, store: &TableStore) -> Vec<String> {
        let files = self.0.lock();
        files.iter().filter(|(own, _)| own.folder == store.folder).map(|(_, path)| path.to_string()).collect()
    }

    /// Forgets the registered files. A commit may refer to them from now on, so they must not be discarded.
    pub fn keep(&self) {
        self.0.lock().clear();
    }

    /// Deletes the registered files. A file that cannot be deleted is harmless, and vacuum removes it later.
    pub async fn discard(&self) {
        let files = std::mem::take(&mut *self.0.lock());
        let delete = |(store, path): (TableStore, Path)| async move {
            if let Err(error) = store.object_store.delete(&path).await {
                tracing::debug!(%path, %error, "could not remove a staged file");
            }
        };
        futures::stream::iter(files).for_each_concurrent(REQUESTS, delete).await;
    }
}
