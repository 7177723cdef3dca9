//! Where a table or a source is: on this machine, in a cloud store, or on the web.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use ingestia_common::error::{Error, Result};
use ingestia_common::util::slashed;
use ingestia_core::plan::QUARANTINE_SUFFIX;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::cloud::{Bucket, OptionsSpec, WebFile};

/// The location of a table or source. Its display form never contains a credential.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    /// An absolute path.
    Local(PathBuf),
    /// The key has no slash at either end.
    Cloud(Bucket, String),
    /// Only a source file can be here.
    Web(WebFile),
}

impl Location {
    pub fn join<'a>(&self, folders: impl IntoIterator<Item = &'a str>) -> Self {
        let mut below = self.clone();
        for folder in folders {
            match &mut below {
                Self::Local(path) => path.push(folder),
                Self::Cloud(_, key) if key.is_empty() => folder.clone_into(key),
                Self::Cloud(_, key) => key.extend(["/", folder]),
                Self::Web(_) => {}
            }
        }
        below
    }

    /// Returns the location of this table's quarantine table. It is a sibling folder, so vacuuming this table never
    /// reaches it.
    pub fn quarantine(&self) -> Self {
        match self {
            Self::Local(path) => {
                let mut folder = path.components().collect::<PathBuf>().into_os_string();
                folder.push(QUARANTINE_SUFFIX);
                Self::Local(folder.into())
            }
            Self::Cloud(bucket, key) => Self::Cloud(bucket.clone(), format!("{key}{QUARANTINE_SUFFIX}")),
            Self::Web(_) => self.clone(),
        }
    }

    /// Returns the OpenLineage namespace and name.
    pub fn dataset(&self) -> (String, String) {
        match self {
            Self::Local(path) => ("file".to_owned(), slashed(&path.components().collect::<PathBuf>())),
            Self::Cloud(bucket, key) => (bucket.namespace(), key.clone()),
            Self::Web(file) => file.dataset(),
        }
    }
}

/// The form in which a [`Location`] is sent to another machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum LocationSpec {
    Local(PathBuf),
    /// The bucket's URL, and the key.
    Cloud(String, String),
}

/// The options of the buckets that some [`LocationSpec`] values refer to, so that each bucket is sent only once.
#[derive(Default, Serialize, Deserialize)]
pub struct BucketTable {
    options: BTreeMap<String, OptionsSpec>,
    #[serde(skip)]
    buckets: Mutex<BTreeMap<String, Bucket>>,
}

impl BucketTable {
    pub fn send(&mut self, location: &Location) -> Result<LocationSpec> {
        match location {
            Location::Local(path) if path.to_str().is_some() => Ok(LocationSpec::Local(path.clone())),
            Location::Cloud(bucket, key) => {
                if let Entry::Vacant(none) = self.options.entry(bucket.to_string()) {
                    none.insert(OptionsSpec::of(bucket)?);
                }
                Ok(LocationSpec::Cloud(bucket.to_string(), key.clone()))
            }
            _ => Err(Error::only_local(format!("the path {location}, which is not UTF-8,"), "rename it")),
        }
    }

    /// The environment variables that [`Self::find`] may read.
    pub fn variables(&self) -> BTreeSet<&str> {
        self.options.values().flat_map(OptionsSpec::variables).collect()
    }

    pub fn find(&self, sent: &LocationSpec) -> Result<Location> {
        Ok(match sent {
            LocationSpec::Local(path) => Location::Local(path.clone()),
            LocationSpec::Cloud(url, key) => {
                let bucket = match self.buckets.lock().entry(url.clone()) {
                    Entry::Occupied(known) => known.get().clone(),
                    Entry::Vacant(none) => none
                        .insert(self.options.get(url).unwrap_or(&OptionsSpec::default()).bucket(url)?)
                        .clone(),
                };
                Location::Cloud(bucket, key.clone())
            }
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Cloud(bucket, key) if key.is_empty() => bucket.fmt(f),
            Self::Cloud(bucket, key) => write!(f, "{bucket}/{key}"),
            Self::Web(file) => file.fmt(f),
        }
    }
}
