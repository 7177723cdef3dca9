//! A dictionary's `source` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{OneOrMore, Secret, Text};
use crate::plan::{FileOrder, Format, OnChangedFile, OnDuplicateFile, OnNewColumn};

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct Source {
    /// A file, folder or glob: relative to this file, or in S3, Azure or GCS; or one file over HTTPS.
    /// `${NAME}` reads the environment.
    pub path: Option<Text>,
    /// A PostgreSQL, MySQL, MariaDB or SQLite database: its URL, or the name of one of the project
    /// file's `connections`. `${NAME}` reads the environment.
    #[schemars(extend("type" = "string", "examples" = ["postgres://reader:${PGPASSWORD}@host/shop", "sqlite://shop.db"]))]
    pub database: Option<Secret>,
    /// A table of the lake to read, as `catalog.schema.name`; or a table or view of the `database`.
    pub table: Option<String>,
    /// A SELECT over the lake's tables in DataFusion's SQL, or over the `database` in its own.
    pub query: Option<String>,
    /// How far before the watermark a database is read again, for rows that commit late: a time such as
    /// `2 hours`, or a number if the `delta_column` is one.
    pub lookback: Option<Text>,
    /// A Spark SQL condition for the rows to load. The others are counted as `filtered`, and no rule sees them. It may
    /// name source columns that are not stored.
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    /// What a run does with a source column that is neither declared nor used. Default: `ignore` for a table of the
    /// lake, and otherwise `warn`.
    pub on_new_column: Option<OnNewColumn>,
    /// Names or globs of the source columns that are left out on purpose.
    pub ignore_columns: Option<Vec<Text>>,
    /// Globs for the files to skip. Each is matched on a file's name, and on its path below the source's folder.
    pub exclude: Option<Vec<Text>>,
    /// The files' format. Default: detected from each file's extension.
    pub format: Option<Format>,
    /// What separates the fields, such as `;` or `"\t"`. Default: the one that yields the declared columns.
    pub delimiter: Option<Text>,
    /// The character around a field that holds a delimiter or line break; `""` for none. Default: `"`.
    pub quote: Option<Text>,
    /// The character that makes the next one plain text, such as `\`. Default: a quote is written twice.
    pub escape: Option<Text>,
    /// A line that starts with this text is not a record.
    pub comment: Option<Text>,
    /// Whether a row names the columns. When false they bind by position. Default: true.
    pub header: Option<bool>,
    /// How many lines, or rows of a sheet, to skip first. Titles above a header are skipped without it.
    pub skip_rows: Option<u32>,
    /// How many records to drop at the end of each file, such as a row of totals.
    pub skip_footer: Option<u32>,
    /// A record that each file must end with. It is not loaded as a row.
    pub trailer: Option<Trailer>,
    /// The files' encoding. Default: UTF-8, unless the file has a byte-order mark.
    #[schemars(extend("examples" = ["utf-8", "utf-16le", "windows-1252", "iso-8859-2", "shift_jis"]))]
    pub encoding: Option<Text>,
    /// The texts that mean NULL besides an empty cell, such as `NA`.
    #[schemars(extend("items" = {"type": ["string", "number", "boolean", "null"]}))]
    pub null_values: Option<Vec<Text>>,
    /// The decimal mark, `"."` or `","`. Default: whichever makes a number unambiguous.
    pub decimal: Option<Text>,
    /// The mark between groups of digits, such as `","` or `" "`.
    pub thousands: Option<Text>,
    /// The time zone of timestamps that have none, such as `Europe/Madrid` or `+02:00`. Default: UTC.
    pub timezone: Option<Text>,
    /// The name of the workbook's sheet; or a glob or a list, of which each sheet counts as a file. Default: the
    /// only one that has the columns.
    pub sheet: Option<OneOrMore>,
    /// The dotted path to the array of records in a JSON document, such as `page.items`.
    pub records: Option<Text>,
    /// What an append does with a loaded file whose content has changed. Default: fail.
    pub on_changed_file: Option<OnChangedFile>,
    /// What a run does with a copy of a loaded file, and an append with any loaded content under a new
    /// path. Default: fail.
    pub on_duplicate_file: Option<OnDuplicateFile>,
    /// For merge and scd2: which file's row wins where no version decides. Default: the one loaded last,
    /// and a run whose order is in doubt is rejected.
    pub order: Option<FileOrder>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Trailer {
    /// A regular expression that the last record must match, such as `^TRL,([0-9]+)$`.
    #[serde(rename = "match")]
    #[schemars(required)]
    pub pattern: Option<Text>,
    /// The number or name of its group that must equal the file's count of rows.
    pub rows: Option<Text>,
}
