//! Which files of a table's folder its log may name.
//!
//! A log can name a file by many routes: a URL of another scheme, host or mount, a link, `..`, or an
//! encoding of its own. Not all can be resolved, so where one cannot, it stands for any file of its name.

use std::collections::HashSet;
use std::path::PathBuf;

use ingestia_storage::location::Location;
use object_store::ObjectMeta;
use object_store::path::Path;
use percent_encoding::percent_decode_str;

use super::storage::TableStore;

pub struct References {
    folder: Location,
    /// The listed files that the log names.
    paths: HashSet<Path>,
    /// The file names of the routes that lead to no listed file.
    names: HashSet<String>,
    /// On a disk: where the routes lead once links are followed.
    targets: HashSet<PathBuf>,
}

impl References {
    /// `logged` are paths as the log has them, decoded once. `listed` is all that the folder holds.
    pub fn new(place: &TableStore, logged: &[String], listed: &[ObjectMeta]) -> Self {
        let listed: HashSet<_> = listed.iter().map(|object| &object.location).collect();
        let (mut paths, mut names) = (HashSet::new(), HashSet::new());
        for route in logged {
            let path = place.path_of(route);
            if listed.contains(&path) {
                paths.insert(path);
            } else {
                names.insert(file_name(route));
            }
        }
        let targets = logged.iter().filter_map(|route| target(&place.folder, route)).collect();
        Self { folder: place.folder.clone(), paths, names, targets }
    }

    pub fn may_name(&self, path: &Path) -> bool {
        self.paths.contains(path)
            || self.names.contains(&file_name(path.as_ref()))
            || target(&self.folder, path.as_ref()).is_some_and(|target| self.targets.contains(&target))
    }
}

/// The last part of a route, however often it was percent-encoded.
fn file_name(route: &str) -> String {
    let mut route = route.to_owned();
    loop {
        let decoded = percent_decode_str(&route).decode_utf8_lossy().into_owned();
        if decoded == route {
            return route.rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        }
        route = decoded;
    }
}

/// None in a bucket, or if no file is there.
fn target(folder: &Location, route: &str) -> Option<PathBuf> {
    let Location::Local(folder) = folder else { return None };
    let path = ["file://localhost", "file:"].iter().find_map(|scheme| route.strip_prefix(scheme));
    folder.join(path.unwrap_or(route)).canonicalize().ok()
}
