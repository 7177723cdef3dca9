//! Where a table or a source is: on this machine, in a cloud store, or on the web.

use std::fmt;
use std::path::PathBuf;

use ingestia_core::plan::QUARANTINE_SUFFIX;

use crate::cloud::{Bucket, WebFile};
use crate::project::slashed;

/// Shown, it never holds a credential.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Location {
    /// Absolute.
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

    /// The quarantine table of the table here. It lies beside it, where no vacuum of that table reaches.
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

    /// Its namespace and name in OpenLineage.
    pub fn dataset(&self) -> (String, String) {
        match self {
            Self::Local(path) => ("file".to_owned(), slashed(&path.components().collect::<PathBuf>())),
            Self::Cloud(bucket, key) => (bucket.namespace(), key.clone()),
            Self::Web(file) => file.dataset(),
        }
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
