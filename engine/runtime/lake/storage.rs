//! Where tables are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deltalake::logstore::{LogStoreRef, StorageConfig, default_logstore};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ingestia_core::diagnostic::Diagnostic;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path as StorePath;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore};
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use super::durable::Durable;
use super::overlay::Overlay;
use crate::error::{Error, Result};

/// The store under every table of one call.
#[derive(Debug, Clone)]
pub(crate) struct Storage(Arc<dyn ObjectStore>);

impl Storage {
    pub fn local() -> Self {
        #[cfg(test)]
        if let Some(store) = super::trials::store_of_this_runtime() {
            return Self(store);
        }
        Self(Arc::new(Durable::default()))
    }

    /// A dry run writes and commits like any other, but into a scratch layer over the lake. So a
    /// table sees what its parents would hold.
    pub fn new(dry_run: bool) -> Result<Self> {
        match dry_run {
            true => Ok(Self(Arc::new(Overlay::over(Arc::new(LocalFileSystem::new()))?))),
            false => Ok(Self::local()),
        }
    }

    /// A lake with no tables, for planning offline.
    pub fn empty() -> Self {
        Self(Arc::new(InMemory::new()))
    }

    /// The table folder at an absolute path. It need not exist.
    pub fn place(&self, folder: &Path) -> Result<Place> {
        let unusable = |cause: &dyn std::fmt::Display| {
            let message = format!("{} cannot hold a table: {cause}", folder.display());
            Error::usage(
                Diagnostic::error("bad_location", message).with_help("choose another lake or location"),
            )
        };
        if cfg!(unix) && folder.as_os_str().as_encoded_bytes().contains(&b'\\') {
            return Err(unusable(&"a backslash in a folder's name would be read as a slash"));
        }
        let prefix = StorePath::from_absolute_path(folder).map_err(|error| unusable(&error))?;
        // Given a `file:` URL, the Delta kernel would look on disk for itself, past the store.
        let host = xxh3_128(prefix.as_ref().as_bytes());
        let url = Url::parse(&format!("ingestia://t{host:x}/")).map_err(Error::internal)?;
        let store: Arc<dyn ObjectStore> = Arc::new(PrefixStore::new(self.0.clone(), prefix));
        let log = default_logstore(store.clone(), store.clone(), &url, &StorageConfig::default());
        Ok(Place { folder: folder.to_owned(), store, log, storage: self.clone() })
    }

    /// The quarantine table of the table at `target`. It lies beside it, where no vacuum of the target reaches.
    pub fn quarantine(&self, target: &Place) -> Result<Place> {
        let mut folder = target.folder.components().collect::<PathBuf>().into_os_string();
        folder.push("_quarantine");
        self.place(Path::new(&folder))
    }
}

/// One table's folder.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub folder: PathBuf,
    /// Paths in it are relative to the folder.
    pub store: Arc<dyn ObjectStore>,
    pub(super) log: LogStoreRef,
    storage: Storage,
}

impl Place {
    /// The folder of this table's quarantine.
    pub fn quarantine(&self) -> Result<Self> {
        self.storage.quarantine(self)
    }

    /// Everything in the folder.
    pub async fn objects(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.store.list(None).try_collect().await?)
    }

    /// A file that the log names. Some writers name it by its whole URL.
    pub(super) fn path_of(&self, logged: &str) -> StorePath {
        let whole =
            logged.strip_prefix("file:").map(|rest| Path::new("/").join(rest.trim_start_matches('/')));
        let inner = whole
            .as_ref()
            .and_then(|whole| whole.strip_prefix(&self.folder).ok()?.to_str())
            .unwrap_or(logged);
        StorePath::parse(inner).unwrap_or_else(|_| StorePath::from(inner))
    }
}

/// The folders of tables that were given a location inside the listed one.
pub(crate) fn nested_tables(objects: &[ObjectMeta]) -> impl Iterator<Item = StorePath> {
    let folders: BTreeSet<_> = objects
        .iter()
        .filter_map(|object| Some(object.location.as_ref().split_once("/_delta_log/")?.0))
        .collect();
    folders.into_iter().filter_map(|folder| StorePath::parse(folder).ok())
}

type Listing = BoxStream<'static, object_store::Result<ObjectMeta>>;

/// Delta's log is read on the promise that a listing is in order, as a cloud's is and a folder's is not.
pub(super) fn in_order(listing: Listing) -> Listing {
    let objects = listing.try_collect().map_ok(|objects| stream::iter(by_name(objects)).map(Ok));
    objects.try_flatten_stream().boxed()
}

/// The last object of each name, in order of name.
pub(super) fn by_name(objects: Vec<ObjectMeta>) -> Vec<ObjectMeta> {
    let mut by_name = BTreeMap::new();
    by_name.extend(objects.into_iter().map(|object| (object.location.clone(), object)));
    by_name.into_values().collect()
}
