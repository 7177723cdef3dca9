//! A dictionary's `table` section.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Text;
use crate::plan::{ConsumerKind, Container, OverwriteScope, Purpose, WriteMode};

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct Table {
    /// The first part of the table's name, and its first folder in the lake. Default: `main`.
    pub catalog: Option<Text>,
    /// The second part of the table's name, and its folder in the catalog.
    #[schemars(required)]
    pub schema: Option<Text>,
    /// How a run combines its rows with the stored ones.
    #[schemars(required)]
    pub write_mode: Option<WriteMode>,
    /// What the table holds. Stored as its Delta description.
    pub description: Option<Text>,
    /// The business area that the table belongs to, such as `sales`.
    pub domain: Option<Text>,
    /// The team or person responsible for the table. Catalogs show it.
    pub owner: Option<Text>,
    /// Labels of your own, such as `finance`. Catalogs show them.
    pub tags: Option<Vec<Text>>,
    /// The dashboards and pipelines that read the table. `plan` names those that a change affects.
    #[schemars(with = "Option<Vec<Consumer>>")]
    pub consumers: Option<Vec<IgnoredAny>>,
    /// The table's layer. The project file can give each layer a lake root of its own.
    pub container: Option<Container>,
    /// What the table is for. It must fit the container.
    pub purpose: Option<Purpose>,
    /// The table's folder below the lake. Default: `<catalog>/<schema>/<name>`.
    pub location: Option<Text>,
    /// What happens to a row that is malformed, has a value that does not fit its type, or has a NULL
    /// where none is allowed. Default: ERROR.
    pub on_invalid_row: Option<OnInvalidRow>,
    /// The integrity dictionary that applies to this table, relative to this file.
    pub integrity: Option<String>,
    /// Lets a run add new nullable columns to the stored table. Default: false.
    pub merge_schema: Option<bool>,
    /// Adds `_batch_id`, `_ingestion_id`, `_ingestion_dt`, `_source_file` and `_source_line`. Default: true.
    pub enable_control_columns: Option<bool>,
    /// What an overwrite replaces. Default: the whole table.
    pub overwrite_scope: Option<OverwriteScope>,
    /// Lets an overwrite, or a snapshot with `delete_missing`, have no rows. Default: false.
    pub allow_empty: Option<bool>,
    /// For merge and scd2: a Spark SQL condition that marks the rows which delete their key. It may name
    /// source columns that are not stored.
    pub delete_when: Option<Text>,
    /// For merge and scd2: each file is a full snapshot, so the keys that it lacks are deleted.
    /// Default: false for files and databases. A reader of a whole lake table or a query follows its
    /// source's keys, unless this is false.
    pub delete_missing: Option<bool>,
    /// With `delete_missing`: a Spark SQL expression for the time of a snapshot, the same for all its rows,
    /// such as a date from `_source_file`. Default: its greatest version; for a database or a query, the
    /// run's clock.
    pub snapshot_time: Option<Text>,
    /// How many stored rows one run may remove or close: a count, or a percentage such as `10%`. Default: `50%` with
    /// `delete_missing` on a table of 100 rows or more, and otherwise no limit.
    #[schemars(extend("type" = ["string", "integer"]))]
    pub max_removed: Option<Text>,
    /// Delta table properties, such as `delta.enableChangeDataFeed`, and any of your own.
    pub table_properties: Option<IndexMap<String, Text>>,
}

/// Something outside the lake that reads the table. It can be given as just a name.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(title = "consumer", extend("type" = ["object", "string"]))]
pub(crate) struct Consumer {
    /// What people call it. Tables that give the same name and type share the consumer.
    #[schemars(required)]
    pub name: Option<Text>,
    /// What it is. Default: `dashboard`.
    #[serde(rename = "type")]
    pub kind: Option<ConsumerKind>,
    /// Its web address.
    pub url: Option<String>,
    /// Who to notify of a change.
    pub owner: Option<Text>,
    /// What it is for.
    pub description: Option<Text>,
    /// The columns that it reads, by their names in the table. Default: all.
    pub columns: Option<Vec<Text>>,
}

/// An invalid row cannot be written, so there is no WARN.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum OnInvalidRow {
    /// The run is rejected, and nothing is written.
    Error,
    /// The row goes to the quarantine table.
    Quarantine,
    /// The row is dropped and counted.
    Skip,
}
