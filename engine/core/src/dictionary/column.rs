//! An entry of a dictionary's `columns` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Text;

/// A column. The key above is its name in the source.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(title = "column")]
pub(crate) struct Column {
    /// The type in Spark's spelling, such as `string`, `bigint`, `"decimal(18,2)"` or `"array<int>"`.
    #[schemars(required, extend("examples" = [
        "string", "boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "decimal(18,2)", "date",
        "timestamp", "timestamp_ntz", "binary", "array<string>", "map<string,string>", "struct<name:string>",
    ]))]
    pub data_type: Option<String>,
    /// The column's name in the table. Default: its name in the source.
    pub target_column: Option<Text>,
    /// Whether the value may be NULL. Default: true, but false for a key or `delta_column`.
    pub nullable: Option<bool>,
    /// Makes the column part of the primary key.
    pub key: Option<bool>,
    /// Computes the value in Spark SQL. Another column's target name means its typed value; any other
    /// name means the source column as the source holds it, or `_source_file`.
    pub transform_expr: Option<Text>,
    /// The Java pattern of a date or timestamp that arrives as text, such as `dd/MM/yyyy`.
    pub format: Option<Text>,
    /// Partitions the table by this column's value (`true`), by its `year`, `month`, `day` or `hour` in
    /// UTC, or by `bucket(N)`.
    #[schemars(extend(
        "type" = ["string", "boolean"],
        "pattern" = r"^(year|month|day|hour|bucket\( *[0-9]+ *\))$",
        "patternErrorMessage" = "expected `true`, `year`, `month`, `day`, `hour` or `bucket(N)`, as in `bucket(16)`",
        "examples" = [true, "year", "month", "day", "hour", "bucket(16)"],
    ))]
    pub partition: Option<Text>,
    /// Clusters the table's files on this column, so that readers can skip most of them.
    pub z_order: Option<bool>,
    /// Makes this column the row's version: of two rows with one key, the greater wins.
    pub delta_column: Option<bool>,
    /// Keeps this column's values out of every report, message, log and run record, here and in the tables that read
    /// it. `false` stops the column from inheriting sensitivity.
    pub sensitive: Option<bool>,
    /// Other names that the source may give this column.
    pub aliases: Option<Vec<Text>>,
    /// Reads NULL when the source lacks the column, instead of rejecting the run.
    pub optional: Option<bool>,
    /// What the column holds. Stored as its comment.
    pub description: Option<Text>,
    /// Labels of your own, such as `pii`.
    pub tags: Option<Vec<Text>>,
    /// The column's old name in the stored table, so that `apply --migrate` keeps its values.
    pub renamed_from: Option<Text>,
}
