//! The plan: the meaning of a checked dictionary, as plain data.
//!
//! A [`Plan`] has a [`Source`], [`Column`]s, [`Check`]s and the write settings. It has no resolved path and no file
//! position, so it is the same on every machine.
//!
//! The fingerprint is a hash of the plan's JSON and is stored, so renaming a field or variant here changes it.

mod about;
mod check;
mod column;
mod name;
mod sensitivity;
mod source;
mod span;
mod steps;

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::about::{About, Consumer, ConsumerKind};
pub use self::check::{Check, Limit, Severity, Test, WholeKind, WholeRule};
pub use self::column::{Column, Formula, Partition, SourceName, Value};
pub use self::name::{QUARANTINE_SUFFIX, TableRef};
pub use self::sensitivity::{ANY_COLUMN, Inherited, Mark};
pub use self::source::{
    Database, Extract, FileOrder, Format, Lookback, OnChangedFile, OnDuplicateFile, OnNewColumn, Query,
    Sheets, Source, Trailer,
};
pub use self::span::{Span, format_seconds};
use crate::types::DataType;

/// The name of the built-in check that a row fails if `source.where` raises an error.
pub const FILTER_CHECK: &str = "source.where";

/// The names of the built-in checks that belong to no column.
pub const ROW_CHECKS: [&str; 3] = ["malformed", "delete_when", FILTER_CHECK];

/// Everything that a run needs to know about one table. Columns are referred to by index.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Plan {
    pub table: TableRef,
    pub description: Option<String>,
    pub domain: Option<String>,
    /// Excluded from the fingerprint, so that adding a dashboard does not make an overwrite run again.
    #[serde(skip)]
    pub about: About,
    pub container: Option<Container>,
    pub purpose: Option<Purpose>,
    pub write_mode: WriteMode,
    pub overwrite_scope: OverwriteScope,
    pub allow_empty: bool,
    /// True for a row that deletes its key. Merge and scd2 only.
    pub delete_when: Option<Formula>,
    pub delete_missing: bool,
    /// Set by `delete_missing: false` on a source in the lake. A merge then keeps the keys that the source has removed,
    /// instead of mirroring it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_missing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_time: Option<SnapshotTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_removed: Option<Limit>,
    pub merge_schema: bool,
    pub control_columns: bool,
    /// Never `Warn`: an invalid row cannot be written.
    pub on_invalid_row: Severity,
    pub properties: BTreeMap<String, String>,
    pub source: Source,
    /// `source.where`: true for a row that is loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Formula>,
    /// In the dictionary's order, which is the table's.
    pub columns: Vec<Column>,
    /// The active rules, then the active constraints. Key columns give one `Test::PrimaryKey`, named
    /// `key` unless a constraint declares it.
    pub checks: Vec<Check>,
    /// The sensitivity inherited from other tables. Excluded from the fingerprint, because those tables decide it.
    #[serde(skip)]
    pub inherited: Inherited,
}

/// The time of a snapshot, which is the same for all of a file's rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SnapshotTime {
    pub formula: Formula,
    /// In scd2, this is the type of the version column.
    pub data_type: DataType,
}

impl Plan {
    /// Returns a hash of the plan's meaning. Comments, spacing and the checkout's path do not change it.
    pub fn fingerprint(&self) -> String {
        let json = serde_json::to_vec(self).expect("a plan has only string keys");
        crate::hash::short(json)
    }

    /// The primary key's columns; none if the table has no key.
    pub fn key(&self) -> &[usize] {
        self.checks
            .iter()
            .find_map(|check| match &check.test {
                Test::PrimaryKey { columns } => Some(columns.as_slice()),
                _ => None,
            })
            .unwrap_or_default()
    }

    /// Whether a run overwrites every stored row.
    pub fn replaces_table(&self) -> bool {
        self.write_mode == WriteMode::Overwrite && self.overwrite_scope == OverwriteScope::Table
    }

    /// Whether a run overwrites just the partitions that get rows.
    pub fn replaces_partitions(&self) -> bool {
        self.write_mode == WriteMode::Overwrite && self.overwrite_scope == OverwriteScope::Partitions
    }

    /// The column that orders the rows of one key.
    pub fn version_column(&self) -> Option<usize> {
        self.columns.iter().position(|column| column.version)
    }

    /// Returns the expressions on source rows that produce no column: `where`, `delete_when` and `snapshot_time`.
    pub fn row_formulas(&self) -> impl Iterator<Item = &Formula> {
        self.filter.iter().chain(&self.delete_when).chain(self.snapshot_time.iter().map(|time| &time.formula))
    }

    /// Returns the plan that gives every row of the source.
    pub fn unfiltered(&self) -> Self {
        Self { filter: None, ..self.clone() }
    }

    /// The type of a snapshot's time: that of `snapshot_time`, or else of the version.
    pub fn snapshot_time_type(&self) -> Option<&DataType> {
        let declared = self.snapshot_time.as_ref().map(|time| &time.data_type);
        declared.or_else(|| Some(&self.columns[self.version_column()?].data_type))
    }

    /// Returns the watermark column of an incremental database read. `None` if each run reads the whole source.
    pub fn watermark_column(&self) -> Option<usize> {
        let needs_all = self.write_mode == WriteMode::Overwrite || self.delete_missing;
        self.version_column().filter(|_| self.source.database.is_some() && !needs_all)
    }

    /// The index of the rule or constraint with this name.
    pub fn check_named(&self, name: &str) -> Option<usize> {
        self.checks.iter().position(|check| check.name == name)
    }

    /// The column of a built-in check such as `type:amount`.
    pub fn column_checked_by(&self, name: &str) -> Option<usize> {
        let column = name.strip_prefix("type:").or_else(|| name.strip_prefix("not_null:"))?;
        self.columns.iter().position(|known| known.name == column)
    }

    /// Returns a check's requirement in plain words.
    pub fn wants(&self, check: &Check) -> String {
        let names = |columns: &[usize]| {
            let names: Vec<_> = columns.iter().map(|&column| self.columns[column].name.as_str()).collect();
            if names.len() == 1 { names[0].to_owned() } else { format!("({})", names.join(", ")) }
        };
        match &check.test {
            Test::Rule { wants, .. } | Test::Whole { wants, .. } => wants.clone(),
            Test::Constraint { expr } => format!("{expr} must be true"),
            Test::PrimaryKey { columns } => format!("the key {} must be unique", names(columns)),
            Test::Unique { columns } => format!("{} must be unique", names(columns)),
            Test::ForeignKey { columns, table, referenced } => {
                format!("{} must be found in {table} ({})", names(columns), referenced.join(", "))
            }
            Test::Structure => "the source must have no undeclared column".to_owned(),
        }
    }

    /// Whether the same files can give another result at another time.
    pub fn reads_clock(&self) -> bool {
        self.columns.iter().any(Column::reads_clock)
            || self.checks.iter().any(Check::reads_clock)
            || self.row_formulas().any(|formula| formula.ast.reads_clock())
    }

    /// Returns the other tables that this one reads or has a foreign key to, sorted and deduplicated.
    pub fn references(&self) -> Vec<&TableRef> {
        let mut tables: Vec<_> = (self.checks.iter())
            .filter_map(|check| match &check.test {
                Test::ForeignKey { table, .. } if *table != self.table => Some(table),
                _ => None,
            })
            .chain(self.source.tables())
            .collect();
        tables.sort();
        tables.dedup();
        tables
    }
}

/// How a run combines its rows with the stored ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    /// Add the rows of the files that are not loaded yet.
    Append,
    /// Replace the table, or some of its partitions, with the whole source.
    Overwrite,
    /// Upsert the rows of new and changed files on the key.
    Merge,
    /// As merge, but keep every version of a row.
    Scd2,
}

impl WriteMode {
    /// Whether an incoming key that is already stored is a match rather than a violation.
    pub fn upserts(self) -> bool {
        matches!(self, Self::Merge | Self::Scd2)
    }
}

impl fmt::Display for WriteMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Append => "append",
            Self::Overwrite => "overwrite",
            Self::Merge => "merge",
            Self::Scd2 => "scd2",
        })
    }
}

/// What an overwrite replaces.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OverwriteScope {
    /// Every stored row.
    #[default]
    Table,
    /// Only the partitions that get rows.
    Partitions,
}

/// The layer of the lake that a table belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Container {
    /// Data as it arrived. Allows only `append`.
    Raw,
    /// Cleaned and joined data.
    Transformation,
    /// Data shaped for its readers.
    Serving,
}

/// What a table is for, within its container.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Belongs in the `raw` container.
    Raw,
    /// One source, typed and cleaned. Belongs in `transformation`.
    Standardized,
    /// Several sources in one model. Belongs in `transformation`.
    Conformed,
    /// Belongs in the `serving` container.
    Serving,
}
