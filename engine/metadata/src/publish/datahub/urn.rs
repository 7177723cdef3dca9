//! DataHub URNs for datasets, columns, assertions, tags and owners.

use ingestia_common::error::Result;
use ingestia_core::lineage::{Dataset, Id, Kind};

use crate::publish::entity::digest;
use crate::publish::options::DataHubOptions;
use crate::publish::subject::usage;

/// DataHub's `FabricType`.
const ENVIRONMENTS: [&str; 17] = [
    "PROD", "DEV", "TEST", "QA", "UAT", "EI", "PRE", "STG", "NON_PROD", "CORP", "RVW", "PRD", "TST", "SIT",
    "SBX", "SANDBOX", "CERT",
];

pub(super) struct Urns<'a> {
    options: &'a DataHubOptions,
    pub env: String,
}

impl<'a> Urns<'a> {
    pub fn new(options: &'a DataHubOptions) -> Result<Self> {
        let env = options.env.to_uppercase();
        if !ENVIRONMENTS.contains(&env.as_str()) {
            return Err(usage(format!(
                "DataHub has no environment `{env}`; it has {}",
                ENVIRONMENTS.join(", ")
            )));
        }
        Ok(Self { options, env })
    }

    /// Returns the URN that DataHub's own connectors would use, so that a table published by both appears once.
    pub fn dataset(&self, dataset: &Dataset) -> String {
        let id = &dataset.id;
        let name = match &dataset.kind {
            Kind::Table(_) | Kind::Files => path(id),
            Kind::Database { parts, .. } => match id.namespace.strip_prefix("sqlite://") {
                Some(file) => format!("{}.{}", file.trim_matches('/'), parts.join(".")),
                None => parts.join("."),
            },
        };
        let name = self.instance(dataset).map_or(name.clone(), |instance| format!("{instance}.{name}"));
        format!("urn:li:dataset:({},{},{})", platform(dataset), escaped(&name), self.env)
    }

    pub fn instance(&self, dataset: &Dataset) -> Option<&str> {
        match dataset.kind {
            Kind::Table(_) => self.options.platform_instance.as_deref(),
            _ => self.options.source_instances.get(&dataset.id.namespace).map(String::as_str),
        }
    }
}

pub(super) fn platform(dataset: &Dataset) -> String {
    let name = match (&dataset.kind, dataset.id.namespace.split("://").next()) {
        (Kind::Table(_), _) => "delta-lake",
        (Kind::Database { platform, .. }, _) => platform,
        (Kind::Files, Some("s3")) => "s3",
        (Kind::Files, Some("gs")) => "gcs",
        (Kind::Files, Some("abfss")) => "abs",
        (Kind::Files, _) => "file",
    };
    format!("urn:li:dataPlatform:{name}")
}

/// `bucket/key`, or a local path without its outer slashes.
fn path(id: &Id) -> String {
    let bucket = id.namespace.split_once("://").and_then(|(_, store)| store.split('@').next());
    format!("{}/{}", bucket.unwrap_or_default(), id.name.trim_matches('/')).trim_matches('/').to_owned()
}

pub(super) fn instance(platform: &str, name: &str) -> String {
    format!("urn:li:dataPlatformInstance:({platform},{})", escaped(name))
}

pub(super) fn field(dataset: &str, path: &str) -> String {
    format!("urn:li:schemaField:({dataset},{})", escaped(path))
}

pub(super) fn assertion(dataset: &str, rule: &str) -> String {
    format!("urn:li:assertion:{}", digest(format!("{dataset}\0{rule}")))
}

pub(super) fn tag(name: &str) -> String {
    format!("urn:li:tag:{}", escaped(name))
}

/// Returns a user URN for an email address, and a group URN for any other name. A name that is already a URN keeps its
/// kind.
pub(super) fn owner(name: &str) -> String {
    let kinds = ["urn:li:corpuser:", "urn:li:corpGroup:"];
    let given = kinds.iter().find_map(|kind| Some((*kind, name.strip_prefix(kind)?)));
    let (kind, name) = given.unwrap_or((kinds[usize::from(!name.contains('@'))], name));
    format!("{kind}{}", escaped(name))
}

/// The type of the entity that a URN names.
pub(super) fn entity_type(urn: &str) -> &str {
    urn.split(':').nth(2).unwrap_or_default()
}

fn escaped(name: &str) -> String {
    name.replace(',', "%2C").replace('(', "%28").replace(')', "%29").replace('␟', "%E2%90%9F")
}
