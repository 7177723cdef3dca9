//! Resolves a table's location to an object store and a Delta log store.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use deltalake::logstore::{LogStoreRef, StorageConfig, default_logstore};
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::cloud::{self, Bucket};
use ingestia_storage::local::SyncedFileSystem;
use ingestia_storage::location::Location;
use ingestia_storage::overlay::Overlay;
use object_store::memory::InMemory;
use object_store::path::Path as StorePath;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore};
use parking_lot::Mutex;
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use super::cache::CachingStore;
use super::snapshot::DataFile;

type Caches = BTreeMap<Location, Arc<CachingStore>>;
type Layers = BTreeMap<Bucket, Arc<dyn ObjectStore>>;

/// The object stores that hold the tables of one call.
#[derive(Debug, Clone)]
pub struct Storage {
    local: Arc<dyn ObjectStore>,
    /// In a dry run, the temporary overlay of each bucket.
    layers: Option<Arc<Mutex<Layers>>>,
    pub(super) versions: Versions,
    /// In one attempt at a load: the store of each table that it has opened.
    caches: Option<Arc<Mutex<Caches>>>,
}

/// A table's id and version. None if its folder holds no table.
pub type TableVersion = Option<(String, u64)>;

/// Which version of a table is opened.
#[derive(Debug, Clone, Default)]
pub(super) enum Versions {
    #[default]
    Latest,
    /// The latest version, which is recorded for each table.
    Recorded(Arc<Mutex<BTreeMap<Location, TableVersion>>>),
    /// For the listed tables, the version that another process opened.
    Pinned(Arc<BTreeMap<Location, TableVersion>>),
}

impl Storage {
    /// The local disk and the real buckets.
    pub fn real() -> Self {
        Self::over(Arc::new(SyncedFileSystem::default()))
    }

    /// Uses `local` in place of the local disk.
    pub fn over(local: Arc<dyn ObjectStore>) -> Self {
        Self { local, layers: None, versions: Versions::Latest, caches: None }
    }

    /// Returns the same stores under a temporary overlay that takes all writes.
    ///
    /// A dry run commits to the overlay like any other run, so a table sees what its upstream tables would contain.
    pub fn overlaid(&self) -> Result<Self> {
        let local = Arc::new(Overlay::over(self.local.clone())?);
        Ok(Self { local, layers: Some(Arc::default()), versions: Versions::Latest, caches: None })
    }

    /// A local lake with no tables, for planning offline.
    pub fn empty() -> Self {
        Self::over(Arc::new(InMemory::new()))
    }

    /// Returns the same stores, set to record the version of each table that is opened, and to cache its log. They
    /// serve one attempt at a load.
    pub fn recording_versions(&self) -> Self {
        Self { versions: Versions::Recorded(Arc::default()), caches: Some(Arc::default()), ..self.clone() }
    }

    /// Returns the version at which a table was last opened. Returns `None` if the table was not opened, or versions
    /// are not being recorded.
    pub fn recorded_version(&self, folder: &Location) -> Option<TableVersion> {
        if let Versions::Recorded(recorded) = &self.versions {
            recorded.lock().get(folder).cloned()
        } else {
            None
        }
    }

    /// Returns the same stores, set to open these tables at the given versions.
    pub fn pinned(self, tables: BTreeMap<Location, TableVersion>) -> Self {
        Self { versions: Versions::Pinned(Arc::new(tables)), ..self }
    }

    /// Returns the store of a table's folder. The folder need not exist.
    pub fn table_store(&self, folder: &Location) -> Result<TableStore> {
        let unusable = |cause: &dyn std::fmt::Display| {
            let message = format!("{folder} cannot hold a table: {cause}");
            Error::usage(
                Diagnostic::error(Code::BadLocation, message).with_help("choose another lake or location"),
            )
        };
        let (root, prefix) = match folder {
            Location::Local(path) if cfg!(unix) && path.as_os_str().as_encoded_bytes().contains(&b'\\') => {
                return Err(unusable(&"a backslash in a folder's name would be read as a slash"));
            }
            Location::Local(path) => {
                (self.local.clone(), StorePath::from_absolute_path(path).map_err(|error| unusable(&error))?)
            }
            Location::Cloud(bucket, key) => (self.store_of(bucket)?, cloud::path(key)?),
            Location::Web(_) => return Err(unusable(&"it is on a web server")),
        };
        // With a `file:` URL, the Delta kernel would read the disk directly and bypass the object store.
        let host = xxh3_128(folder.to_string().as_bytes());
        let url = Url::parse(&format!("ingestia://t{host:x}/")).map_err(Error::internal)?;
        let store: Arc<dyn ObjectStore> = Arc::new(PrefixStore::new(root, prefix));
        let cache = self.caches.as_ref().map(|caches| {
            caches
                .lock()
                .entry(folder.clone())
                .or_insert_with(|| Arc::new(CachingStore::new(store.clone())))
                .clone()
        });
        let store = cache.clone().map_or(store, |cache| cache as Arc<dyn ObjectStore>);
        let log = default_logstore(store.clone(), store.clone(), &url, &StorageConfig::default());
        Ok(TableStore {
            folder: folder.clone(),
            object_store: store,
            log,
            storage: self.clone(),
            cache,
            is_quarantine: false,
        })
    }

    fn store_of(&self, bucket: &Bucket) -> Result<Arc<dyn ObjectStore>> {
        let Some(layers) = &self.layers else { return bucket.store() };
        Ok(match layers.lock().entry(bucket.clone()) {
            Entry::Occupied(layer) => layer.get().clone(),
            Entry::Vacant(none) => none.insert(Arc::new(Overlay::over(bucket.store()?)?)).clone(),
        })
    }
}

/// The object store and Delta log store of one table's folder.
#[derive(Debug, Clone)]
pub struct TableStore {
    pub folder: Location,
    /// Paths in this store are relative to the folder.
    pub object_store: Arc<dyn ObjectStore>,
    pub log: LogStoreRef,
    pub(super) storage: Storage,
    pub(super) cache: Option<Arc<CachingStore>>,
    is_quarantine: bool,
}

impl TableStore {
    /// Returns the bucket that writes really go to. Returns `None` on a local disk and in a dry run.
    pub(super) fn bucket(&self) -> Option<&Bucket> {
        match &self.folder {
            Location::Cloud(bucket, _) if self.storage.layers.is_none() => Some(bucket),
            _ => None,
        }
    }

    pub fn is_pinned(&self) -> bool {
        matches!(&self.storage.versions, Versions::Pinned(tables) if tables.contains_key(&self.folder))
    }

    pub fn is_remote(&self) -> bool {
        self.bucket().is_some()
    }

    /// Recovers the storage error that a library's error wraps, if there is one.
    pub fn storage_error_in(&self, error: &dyn std::fmt::Display) -> Option<Error> {
        let Location::Cloud(bucket, _) = &self.folder else { return None };
        bucket.storage_error_in(error)
    }

    /// Returns the store of this table's quarantine table.
    pub fn quarantine(&self) -> Result<Self> {
        Ok(Self { is_quarantine: true, ..self.storage.table_store(&self.folder.quarantine())? })
    }

    /// Whether this attempt has found that the quarantine does not exist. Most tables have none, and it is safe not to
    /// look again: a commit there lists the log first, and so finds one that another run has created meanwhile.
    pub(super) fn is_known_absent(&self) -> bool {
        self.is_quarantine && self.cache.as_ref().is_some_and(|cache| cache.is_empty.load(Relaxed))
    }

    pub(super) fn note_absent(&self, is_absent: bool) {
        self.cache.iter().for_each(|cache| cache.is_empty.store(is_absent, Relaxed));
    }

    /// Lists the folder recursively.
    pub async fn objects(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.object_store.list(None).try_collect().await?)
    }

    /// Returns the store and path of a data file. The files of a shallow clone are in another table's folder.
    pub(super) fn locate(&self, file: &DataFile) -> Result<(Arc<dyn ObjectStore>, StorePath)> {
        let logged = file.add.path.as_str();
        let elsewhere = match &self.folder {
            _ if self.relative_path(logged).is_some() => None,
            Location::Local(_) => {
                logged.strip_prefix("file:").map(|path| (self.storage.local.clone(), path.to_owned()))
            }
            Location::Cloud(bucket, _) => match bucket.sibling(logged) {
                Some((other, key)) => Some((self.storage.store_of(&other)?, key)),
                None => None,
            },
            Location::Web(_) => None,
        };
        match elsewhere {
            Some((store, path)) => Ok((store, cloud::path(path.trim_start_matches('/'))?)),
            None => Ok((self.object_store.clone(), file.path.clone())),
        }
    }

    /// Converts a path from the log to a path in this store. Some writers log absolute URLs.
    pub fn path_of(&self, logged: &str) -> StorePath {
        let inner = self.relative_path(logged);
        let inner = inner.as_deref().unwrap_or(logged);
        StorePath::parse(inner).unwrap_or_else(|_| StorePath::from(inner))
    }

    /// Returns an absolute URL's path relative to this folder, or `None` if the URL points elsewhere.
    fn relative_path(&self, logged: &str) -> Option<String> {
        match &self.folder {
            Location::Local(folder) => logged.strip_prefix("file:").and_then(|rest| {
                let whole = Path::new("/").join(rest.trim_start_matches('/'));
                Some(whole.strip_prefix(folder).ok()?.to_str()?.to_owned())
            }),
            Location::Cloud(bucket, folder) => {
                let (_, key) = bucket.sibling(logged).filter(|(other, _)| other == bucket)?;
                if folder.is_empty() {
                    Some(key)
                } else {
                    Some(key.strip_prefix(folder.as_str())?.strip_prefix('/')?.to_owned())
                }
            }
            Location::Web(_) => None,
        }
    }
}

/// Returns the folders of other tables whose location is inside the listed folder.
pub fn nested_tables(objects: &[ObjectMeta]) -> impl Iterator<Item = StorePath> {
    let folders: BTreeSet<_> = objects
        .iter()
        .filter_map(|object| Some(object.location.as_ref().split_once("/_delta_log/")?.0))
        .collect();
    folders.into_iter().filter_map(|folder| StorePath::parse(folder).ok())
}
