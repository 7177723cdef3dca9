//! The lake's own tables, which a search for source files must not enter.

use std::path::Path;

use ingestia_common::error::Result;
use ingestia_project::project::Table;
use ingestia_storage::location::Location;

/// The locations of the lake's tables.
#[derive(Default)]
pub struct OwnTables {
    roots: Vec<Location>,
    /// The target table and its quarantine. They may contain files before they have a Delta log.
    target: Vec<Location>,
}

impl OwnTables {
    pub fn of(table: &Table) -> Result<Self> {
        let target = real(table.location()?);
        let roots = table.lake().all_roots().into_iter().map(real).collect();
        Ok(Self { roots, target: vec![target.quarantine(), target] })
    }

    /// Whether a local folder belongs to one of the lake's tables.
    pub fn has_folder(&self, folder: &Path) -> bool {
        self.has(&Location::Local(folder.to_owned()), folder.join("_delta_log").is_dir())
    }

    pub fn has(&self, folder: &Location, has_log: bool) -> bool {
        self.is_target(folder)
            || (has_log && self.roots.iter().any(|root| lies_in(&real(folder.clone()), root)))
    }

    /// Whether a folder is the target table or its quarantine, or is inside either.
    pub fn is_target(&self, folder: &Location) -> bool {
        let folder = real(folder.clone());
        self.target.iter().any(|target| lies_in(&folder, target))
    }
}

/// Resolves symlinks, if the location is a local folder that exists.
fn real(location: Location) -> Location {
    match location {
        Location::Local(path) => Location::Local(path.canonicalize().unwrap_or(path)),
        remote => remote,
    }
}

fn lies_in(folder: &Location, root: &Location) -> bool {
    match (folder, root) {
        (Location::Local(folder), Location::Local(root)) => folder.starts_with(root),
        (Location::Cloud(bucket, key), Location::Cloud(home, root)) => {
            bucket.to_string() == home.to_string() && Path::new(key).starts_with(root)
        }
        _ => false,
    }
}
