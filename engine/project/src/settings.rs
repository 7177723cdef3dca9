//! The settings of the project file and the selected profile, other than the lake's roots.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ingestia_core::dictionary::{Lineage, Profile, Secret};
use ingestia_core::paths::service;
use ingestia_core::url::Service;
use ingestia_storage::cloud::{self, Bucket, WebFile};
use ingestia_storage::location::Location;
use parking_lot::Mutex;

use crate::paths::{self, DiagnosticResult};

/// The storage options, connections, lineage settings and cluster of a project.
#[derive(Debug, Default)]
pub struct Settings {
    /// The project file's folder, or else the dictionaries' own.
    pub folder: PathBuf,
    pub lineage: Option<Lineage>,
    /// The project's settings, then the profile's, which override them.
    layers: [Profile; 2],
    buckets: Mutex<HashMap<String, Bucket>>,
}

impl Settings {
    pub(super) fn new(folder: PathBuf, project: Profile, profile: Profile) -> Self {
        let lineage = profile.lineage.clone().or_else(|| project.lineage.clone());
        Self { folder, lineage, layers: [project, profile], buckets: Mutex::default() }
    }

    /// Returns each connection's name and URL. If a name repeats, the first wins.
    pub fn connections(&self) -> impl Iterator<Item = (&String, &Secret)> {
        self.layers.iter().rev().flat_map(|layer| layer.connections.iter().flatten())
    }

    /// Returns the profile's scheduler URL, with its variables expanded.
    pub fn cluster(&self) -> DiagnosticResult<Option<String>> {
        self.layers[1].cluster.as_deref().map(paths::with_variables).transpose()
    }

    /// Resolves a URL, or a path relative to `folder`, as written in a file. The location need not exist.
    pub fn locate(&self, written: &str, folder: &Path) -> DiagnosticResult<Location> {
        let text = paths::with_variables(written)?;
        self.remote(&text)?.map_or_else(|| paths::resolve(written, folder).map(Location::Local), Ok)
    }

    /// Resolves an object store or web URL. Returns `None` for a local path.
    pub fn remote(&self, url: &str) -> DiagnosticResult<Option<Location>> {
        Ok(match service(url)? {
            Service::Local => None,
            Service::Web => Some(Location::Web(WebFile::parse(url)?)),
            cloud => {
                let (bucket, key) = cloud::split(cloud, url)?;
                Some(Location::Cloud(self.bucket(cloud, bucket), key))
            }
        })
    }

    fn bucket(&self, cloud: Service, url: String) -> Bucket {
        let is_match = |written: &str| {
            let named = paths::with_variables(written).and_then(|text| cloud::split(service(&text)?, &text));
            named.is_ok_and(|(named, _)| named == url)
        };
        let general = self.layers.iter().flat_map(|layer| &layer.storage_options);
        let all = self.layers.iter().flat_map(|layer| layer.storage.iter().flatten());
        let options = general.chain(all.filter(|(written, _)| is_match(written)).map(|(_, options)| options));
        let new = || Bucket::new(cloud, url.clone(), options.cloned().collect());
        self.buckets.lock().entry(url.clone()).or_insert_with(new).clone()
    }
}
