//! Where tables are kept.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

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

use super::snapshot::DataFile;

type Layers = BTreeMap<Bucket, Arc<dyn ObjectStore>>;

/// The stores under the tables of one call.
#[derive(Debug, Clone)]
pub struct Storage {
    local: Arc<dyn ObjectStore>,
    /// In a dry run: the scratch layer over each bucket.
    layers: Option<Arc<Mutex<Layers>>>,
    pub(super) versions: Versions,
}

/// A table's id and version. None if its folder holds no table.
pub type Seen = Option<(String, u64)>;

/// Which version of a table is opened.
#[derive(Debug, Clone, Default)]
pub(super) enum Versions {
    #[default]
    Latest,
    /// The latest, which is noted.
    Noted(Arc<Mutex<BTreeMap<Location, Seen>>>),
    /// For these tables, the one that another process saw.
    Pinned(Arc<BTreeMap<Location, Seen>>),
}

impl Storage {
    /// The local disk and the real buckets.
    pub fn real() -> Self {
        Self::over(Arc::new(SyncedFileSystem::default()))
    }

    /// With this store in place of the local disk.
    pub fn over(local: Arc<dyn ObjectStore>) -> Self {
        Self { local, layers: None, versions: Versions::Latest }
    }

    /// The same stores under a scratch layer, which takes all writes. A dry run commits there like any other run,
    /// so a table sees what its parents would hold.
    pub fn overlaid(&self) -> Result<Self> {
        let local = Arc::new(Overlay::over(self.local.clone())?);
        Ok(Self { local, layers: Some(Arc::default()), versions: Versions::Latest })
    }

    /// A local lake with no tables, for planning offline.
    pub fn empty() -> Self {
        Self::over(Arc::new(InMemory::new()))
    }

    /// The same stores, which from now on note the version of each table that is opened.
    pub fn noting_versions(&self) -> Self {
        Self { versions: Versions::Noted(Arc::default()), ..self.clone() }
    }

    /// How the table was last found. None if it was not opened, or nothing is noted.
    pub fn seen(&self, folder: &Location) -> Option<Seen> {
        if let Versions::Noted(noted) = &self.versions { noted.lock().get(folder).cloned() } else { None }
    }

    /// The same stores, in which these tables are as they were seen.
    pub fn pinned(self, tables: BTreeMap<Location, Seen>) -> Self {
        Self { versions: Versions::Pinned(Arc::new(tables)), ..self }
    }

    /// A table's folder. It need not exist.
    pub fn place(&self, folder: &Location) -> Result<TableStore> {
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
        // Given a `file:` URL, the Delta kernel would look on disk for itself, past the store.
        let host = xxh3_128(folder.to_string().as_bytes());
        let url = Url::parse(&format!("ingestia://t{host:x}/")).map_err(Error::internal)?;
        let store: Arc<dyn ObjectStore> = Arc::new(PrefixStore::new(root, prefix));
        let log = default_logstore(store.clone(), store.clone(), &url, &StorageConfig::default());
        Ok(TableStore { folder: folder.clone(), store, log, storage: self.clone() })
    }

    fn store_of(&self, bucket: &Bucket) -> Result<Arc<dyn ObjectStore>> {
        let Some(layers) = &self.layers else { return bucket.store() };
        Ok(match layers.lock().entry(bucket.clone()) {
            Entry::Occupied(layer) => layer.get().clone(),
            Entry::Vacant(none) => none.insert(Arc::new(Overlay::over(bucket.store()?)?)).clone(),
        })
    }
}

/// One table's folder.
#[derive(Debug, Clone)]
pub struct TableStore {
    pub folder: Location,
    /// Paths in it are relative to the folder.
    pub store: Arc<dyn ObjectStore>,
    pub log: LogStoreRef,
    pub(super) storage: Storage,
}

impl TableStore {
    /// The bucket that its files really go to.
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

    /// The store's own fault, if that is what a library's error is about.
    pub fn fault_in(&self, error: &dyn std::fmt::Display) -> Option<Error> {
        let Location::Cloud(bucket, _) = &self.folder else { return None };
        bucket.fault_in(error)
    }

    /// The folder of this table's quarantine.
    pub fn quarantine(&self) -> Result<Self> {
        self.storage.place(&self.folder.quarantine())
    }

    /// Everything in the folder.
    pub async fn objects(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.store.list(None).try_collect().await?)
    }

    /// The store and path of a data file. Those of a shallow clone are in another table's folder.
    pub(super) fn home_of(&self, file: &DataFile) -> Result<(Arc<dyn ObjectStore>, StorePath)> {
        let logged = file.add.path.as_str();
        let elsewhere = match &self.folder {
            _ if self.inside(logged).is_some() => None,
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
            None => Ok((self.store.clone(), file.path.clone())),
        }
    }

    /// A file that the log names. Some writers name it by its whole URL.
    pub fn path_of(&self, logged: &str) -> StorePath {
        let inner = self.inside(logged);
        let inner = inner.as_deref().unwrap_or(logged);
        StorePath::parse(inner).unwrap_or_else(|_| StorePath::from(inner))
    }

    /// The part of a whole URL that lies in this folder.
    fn inside(&self, logged: &str) -> Option<String> {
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

/// The folders of tables that were given a location inside the listed one.
pub fn nested_tables(objects: &[ObjectMeta]) -> impl Iterator<Item = StorePath> {
    let folders: BTreeSet<_> = objects
        .iter()
        .filter_map(|object| Some(object.location.as_ref().split_once("/_delta_log/")?.0))
        .collect();
    folders.into_iter().filter_map(|folder| StorePath::parse(folder).ok())
}
