//! OpenMetadata naming: how names are escaped, and the fully qualified name of each dataset.

use ingestia_core::check::names::tidy;
use ingestia_core::lineage::{Dataset, Kind};

use crate::publish::entity::{digest, quoted};
use crate::publish::options::OpenMetadataOptions;

const MAX_NAME_LENGTH: usize = 256;

/// Escapes an entity name as OpenMetadata's connectors do. A name that is too long is truncated and suffixed with its
/// hash.
pub(super) fn name(raw: &str) -> String {
    let escaped = (raw.replace("::", "__reserved__colon__"))
        .replace('>', "__reserved__arrow__")
        .replace('"', "__reserved__quote__")
        .replace('\n', "__reserved__newline__")
        .replace('\r', "__reserved__carriage_return__")
        .replace('\t', "__reserved__tab__");
    if escaped.encode_utf16().count() <= MAX_NAME_LENGTH {
        return escaped;
    }
    let start: String = escaped.chars().take(MAX_NAME_LENGTH / 2 - 9).collect();
    format!("{start}~{}", &digest(raw)[..16])
}

/// Returns the fully qualified name of a child of `parent`. `name` must already be escaped.
pub(super) fn below(parent: &str, name: &str) -> String {
    format!("{parent}.{}", quoted(name))
}

/// A table's place in the catalog.
pub(super) struct Address {
    pub service_type: &'static str,
    /// The service, the database, the schema and the table.
    pub parts: [String; 4],
}

impl Address {
    /// Follows the layouts of OpenMetadata's connectors, so that a source they have already ingested is matched.
    pub fn of(dataset: &Dataset, options: &OpenMetadataOptions) -> Self {
        let id = &dataset.id;
        let (service_type, [database, schema, table]) = match &dataset.kind {
            Kind::Table(table) => ("DeltaLake", table.parts()),
            Kind::Files => ("Datalake", ["default", bucket(&id.namespace), &id.name]),
            Kind::Database { platform, parts } => (
                match *platform {
                    "postgres" => "Postgres",
                    "mysql" => "Mysql",
                    "sqlite" => "SQLite",
                    _ => "CustomDatabase",
                },
                match parts.as_slice() {
                    [database, schema, table] => [database.as_str(), schema, table],
                    [schema, table] => ["default", schema, table],
                    _ => ["default", "main", &id.name],
                },
            ),
        };
        let service = match (&dataset.kind, options.source_services.get(&id.namespace)) {
            (Kind::Table(_), _) => options.service.clone(),
            (_, Some(given)) => given.clone(),
            (Kind::Files, None) => format!("{}_files", options.service),
            (_, None) => tidy(&id.namespace),
        };
        Self { service_type, parts: [&service, database, schema, table].map(name) }
    }

    /// The full name of the first `depth` parts.
    pub fn fqn_to(&self, depth: usize) -> String {
        self.parts[..depth].iter().map(|part| quoted(part)).collect::<Vec<_>>().join(".")
    }

    pub fn fqn(&self) -> String {
        self.fqn_to(self.parts.len())
    }
}

fn bucket(namespace: &str) -> &str {
    let store = namespace.split_once("://").map_or("local", |(_, store)| store);
    store.split('@').next().unwrap_or(store)
}

/// Returns the entity link from a test case to a column, or `None` if the link syntax cannot express the column's name.
pub(super) fn column_link(table: &str, column: &str) -> Option<String> {
    let fits = !column.contains(['<', '|']) && !column.starts_with(':') && !column.ends_with(':');
    fits.then(|| format!("<#E::table::{table}::columns::{column}>"))
}
