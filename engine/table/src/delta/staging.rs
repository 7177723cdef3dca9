//! The files that a run has begun, so that a run that does not land leaves none.

use futures::StreamExt;
use ingestia_storage::cloud::REQUESTS;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;

use super::storage::TableStore;

#[derive(Debug, Default)]
pub struct Staging(Mutex<Vec<(TableStore, Path)>>);

impl Staging {
    /// Called before the file's first byte is written.
    pub fn note(&self, place: &TableStore, path: &Path) {
        self.0.lock().push((place.clone(), path.clone()));
    }

    /// The files so far that are in this folder.
    pub fn files_in(&self, place: &TableStore) -> Vec<String> {
        let files = self.0.lock();
        files.iter().filter(|(own, _)| own.folder == place.folder).map(|(_, path)| path.to_string()).collect()
    }

    /// From here on a commit may name the files, so they must not be discarded.
    pub fn keep(&self) {
        self.0.lock().clear();
    }

    /// A file that cannot be deleted harms nobody, and vacuum removes it later.
    pub async fn discard(&self) {
        let files = std::mem::take(&mut *self.0.lock());
        let delete = |(place, path): (TableStore, Path)| async move {
            if let Err(error) = place.store.delete(&path).await {
                tracing::debug!(%path, %error, "could not remove a staged file");
            }
        };
        futures::stream::iter(files).for_each_concurrent(REQUESTS, delete).await;
    }
}
