//! Decides which files in a table's folder the Delta log may refer to.
//!
//! A log can refer to a file in many ways: by a URL with another scheme, host or mount, through a link or `..`, or with
//! its own encoding. A reference that cannot be resolved therefore matches every file with the same name.

use std::collections::HashSet;
use std::path::PathBuf;

use ingestia_storage::location::Location;
use object_store::ObjectMeta;
use object_store::path::Path;
use percent_encoding::percent_decode_str;

use super::storage::TableStore;

/// A conservative set of the files that a Delta log refers to.
pub struct References {
    folder: Location,
    /// The listed files that the log names.
    paths: HashSet<Path>,
    /// The file names of the references that resolve to no listed file.
    names: HashSet<String>,
    /// On a local disk, the canonical path of each reference.
    targets: HashSet<PathBuf>,
}

impl References {
    /// `logged` holds the paths from the log, percent-decoded once. `listed` is the full listing of the folder.
    pub fn new(store: &TableStore, logged: &[String], listed: &[ObjectMeta]) -> Self {
        let listed: HashSet<_> = listed.iter().map(|object| &object.location).collect();
        let mut paths = HashSet::new();
        let mut names = HashSet::new();
        for reference in logged {
            let path = store.path_of(reference);
            if listed.contains(&path) {
                paths.insert(path);
            } else {
                names.insert(file_name(reference));
            }
        }
        let targets = logged.iter().filter_map(|reference| target(&store.folder, reference)).collect();
        Self { folder: store.folder.clone(), paths, names, targets }
    }

    pub fn may_name(&self, path: &Path) -> bool {
        self.paths.contains(path)
            || self.names.contains(&file_name(path.as_ref()))
            || target(&self.folder, path.as_ref()).is_some_and(|target| self.targets.contains(&target))
    }
}

/// Returns the last segment of a reference, with every level of percent-encoding removed.
fn file_name(reference: &str) -> String {
    let mut reference = reference.to_owned();
    loop {
        let decoded = percent_decode_str(&reference).decode_utf8_lossy().into_owned();
        if decoded == reference {
            return reference.rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        }
        reference = decoded;
    }
}

/// Returns the canonical local path of a reference. Returns `None` in a bucket, or if the file does not exist.
fn target(folder: &Location, reference: &str) -> Option<PathBuf> {
    let Location::Local(folder) = folder else { return None };
    let path = ["file://localhost", "file:"].iter().find_map(|scheme| reference.strip_prefix(scheme));
    folder.join(path.unwrap_or(reference)).canonicalize().ok()
}
