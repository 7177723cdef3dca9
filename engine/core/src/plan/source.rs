//! Where a table's rows come from, and how they are read.

use globset::Glob;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Span;
use super::TableRef;
use crate::text::fold;
use crate::types::DataType;

/// A table's source and its read options.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Source {
    /// A file, folder or glob as written: relative to the dictionary, with `${NAME}` not expanded.
    pub path: Option<String>,
    /// A table of the lake. At most one of `path`, `table` and `query` is given.
    pub table: Option<TableRef>,
    pub query: Option<Query>,
    /// If set, `path`, `table` and `query` are `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<Database>,
    pub exclude: Vec<String>,
    /// None: detected from each file's extension.
    pub format: Option<Format>,
    /// One or more characters, none a line break or the quote. None: the one that yields the columns.
    pub delimiter: Option<String>,
    /// One ASCII character, or empty for a file without quoting. None: `"`.
    pub quote: Option<String>,
    /// An ASCII character that makes the next one plain text. None: a quote is written twice.
    pub escape: Option<char>,
    /// A line that starts with this text is not a record. Never empty.
    pub comment: Option<String>,
    /// None is true. When false, the columns that are read bind by their position in the dictionary.
    pub header: Option<bool>,
    /// Lines, or rows of a sheet, to skip before reading.
    pub skip_rows: u64,
    /// Records to drop at the end of each file.
    pub skip_footer: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trailer: Option<Trailer>,
    /// A label that `text::encoding` knows. None: UTF-8, unless the file has a byte order mark.
    pub encoding: Option<String>,
    pub null_values: Vec<String>,
    /// The decimal mark: `.` or `,`. None: whichever makes a number unambiguous.
    pub decimal: Option<char>,
    /// The mark between groups of digits: no digit, sign or letter, and not the decimal mark.
    pub thousands: Option<char>,
    /// The time zone of timestamps that have none, in a form that `pattern::Zone::parse` accepts. None: UTC.
    pub timezone: Option<String>,
    /// None: the only sheet that has the columns.
    pub sheet: Option<Sheets>,
    /// The dotted path to the array of records in a JSON document.
    pub records: Option<String>,
    pub on_changed_file: OnChangedFile,
    pub on_duplicate_file: OnDuplicateFile,
    /// None: as [`FileOrder::Arrival`], but a run whose order is in doubt is rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<FileOrder>,
    /// See [`Self::on_new_column`] for the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_new_column: Option<OnNewColumn>,
    /// Names and valid globs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_columns: Vec<String>,
}

impl Source {
    /// The read options that differ from their defaults, under their keys in a dictionary.
    pub fn declared_options(&self) -> Vec<(String, Value)> {
        let (Value::Object(options), defaults) = (json!(self), json!(Self::default())) else {
            return Vec::new();
        };
        let is_option = |key: &str| !["path", "table", "query", "database"].contains(&key);
        options.into_iter().filter(|(key, value)| is_option(key) && defaults[key] != *value).collect()
    }

    /// Whether the source is a table, a query or a database rather than files, so that its values are typed.
    pub fn is_tabular(&self) -> bool {
        self.table.is_some() || self.query.is_some() || self.database.is_some()
    }

    /// Whether a file that is loaded later can rank below one that is loaded already.
    pub fn ranks_files(&self) -> bool {
        matches!(self.order, Some(FileOrder::Path | FileOrder::Modified))
    }

    /// A reader of a lake table usually takes some of its columns, and the upstream table keeps the rest.
    pub fn on_new_column(&self) -> OnNewColumn {
        self.on_new_column.unwrap_or(if self.table.is_some() {
            OnNewColumn::Ignore
        } else {
            OnNewColumn::Warn
        })
    }

    /// Returns a test for the names that `ignore_columns` covers, in any letter case. It covers their fields too.
    pub fn ignores(&self) -> impl Fn(&str) -> bool + use<> {
        let names = Vec::from_iter(self.ignore_columns.iter().map(|name| fold(name)));
        let globs =
            Vec::from_iter(names.iter().filter_map(|name| Some(Glob::new(name).ok()?.compile_matcher())));
        move |name| {
            let name = fold(name);
            let mut paths = name.match_indices('.').map(|(at, _)| &name[..at]).chain([name.as_str()]);
            paths.any(|path| {
                names.iter().any(|own| own == path) || globs.iter().any(|glob| glob.is_match(path))
            })
        }
    }

    /// The tables of the lake that it reads.
    pub fn tables(&self) -> impl Iterator<Item = &TableRef> {
        self.table.iter().chain(self.query.iter().flat_map(|query| &query.tables))
    }
}

/// The last record of each file, which shows that the file is complete.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Trailer {
    /// A valid regular expression.
    #[serde(rename = "match")]
    pub pattern: String,
    /// The capture group that holds the number of rows.
    pub rows: Option<usize>,
}

/// Which of a workbook's sheets are read.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Sheets {
    One(String),
    /// Names and valid globs. Each sheet counts as a file.
    Several(Vec<String>),
}

impl Sheets {
    /// Whether `name` is a glob. A sheet's name cannot contain these characters.
    pub fn is_glob(name: &str) -> bool {
        name.contains(['*', '?', '['])
    }
}

/// A database source.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Database {
    /// A connection's name, or its URL without credentials and parameters.
    pub connection: String,
    pub extract: Extract,
    pub lookback: Option<Lookback>,
}

/// The table or query to read from a database, in the database's own SQL.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Extract {
    Table(String),
    Query(String),
}

/// How far before the watermark an incremental read starts, to catch rows that committed late.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub enum Lookback {
    Time(Span),
    Number(u64),
}

impl Lookback {
    /// Returns the default lookback for a version column of this type.
    pub fn usual(version: &DataType) -> Option<Self> {
        let hours = |hours: i64| Self::Time(Span { months: 0, seconds: hours * 3600 });
        match version {
            DataType::Date => Some(hours(24)),
            _ if version.is_time() => Some(hours(1)),
            _ => version.is_number().then_some(Self::Number(1000)),
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Number(0) | Self::Time(Span { months: 0, seconds: 0 }))
    }
}

impl std::fmt::Display for Lookback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Time(span) => span.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// A SELECT over the lake.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Query {
    pub sql: String,
    /// The tables that the query reads, in the query's letter case, which may differ from the stored names.
    pub tables: Vec<TableRef>,
}

/// The format of a source's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Comma-separated text.
    Csv,
    /// Tab-separated text.
    Tsv,
    /// JSON: an array of records, or a document that holds one at `records`.
    Json,
    /// JSON Lines: one record on each line.
    #[serde(alias = "ndjson")]
    Jsonl,
    /// Apache Parquet.
    Parquet,
    /// A workbook: xlsx, xlsm, xlsb, xls or ods.
    Excel,
    /// A Delta table.
    Delta,
}

/// What an append does with a loaded file whose content has changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnChangedFile {
    /// Reject the run.
    #[default]
    Fail,
    /// Remove its old rows and its open quarantined rows, and load the new ones.
    Replace,
    /// Load its rows beside the old ones.
    Append,
}

/// Which file's row wins in a merge or scd2, where no version decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileOrder {
    /// The file whose path sorts last, whenever it arrived or changed.
    Path,
    /// The file that was modified last.
    Modified,
    /// The file that was loaded last. A changed file is the newest.
    Arrival,
}

/// What a run does with a copy of a loaded file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnDuplicateFile {
    /// Reject the run.
    #[default]
    Fail,
    /// Skip the file.
    Skip,
    /// Load it again.
    Load,
}

/// What a run does with a source column that is neither declared nor used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnNewColumn {
    /// Leave it out, with a warning.
    Warn,
    /// Reject the run.
    Fail,
    /// Leave it out.
    Ignore,
}
