//! A planned column: where its value comes from, and how it is stored.

use std::fmt;

use serde::Serialize;

use crate::expr::Ast;
use crate::types::DataType;

/// A column of the target table.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Column {
    /// The name in the table.
    pub name: String,
    pub data_type: DataType,
    /// False for key and version columns.
    pub nullable: bool,
    /// The dictionary's key for this column, and its aliases.
    pub source: SourceName,
    pub value: Value,
    /// A Java date pattern for text that becomes a date or timestamp.
    pub format: Option<String>,
    pub partition: Option<Partition>,
    pub z_order: bool,
    /// The dictionary's `delta_column`.
    pub version: bool,
    /// Whether the dictionary declares `sensitive: true`. [`Plan::marks`](super::Plan::marks) also includes inherited
    /// sensitivity.
    pub sensitive: bool,
    /// Whether the dictionary declares `sensitive: false`, which stops the column from inheriting sensitivity.
    #[serde(skip)]
    pub declassified: bool,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub renamed_from: Option<String>,
}

impl Column {
    /// The expression that computes the column, unless it is read from the source.
    pub fn formula(&self) -> Option<&Formula> {
        match &self.value {
            Value::Computed(formula) => Some(formula),
            Value::Read => None,
        }
    }

    pub fn reads_clock(&self) -> bool {
        self.formula().is_some_and(|formula| formula.ast.reads_clock())
    }

    /// Returns the name of the partition field derived from this column.
    pub fn helper_name(&self) -> String {
        format!("_partition_{}", self.name)
    }
}

/// The names under which a source may hold a column.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SourceName {
    pub name: String,
    pub aliases: Vec<String>,
    /// NULL when the source lacks it.
    pub optional: bool,
}

impl SourceName {
    /// The name, then the aliases.
    pub fn all(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.aliases)
    }
}

/// Where a column's value comes from.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// The source column, converted.
    Read,
    /// The result of `transform_expr`, converted.
    Computed(Formula),
}

/// An expression that may read source columns. Their types are known only once a file is open, so the expression is
/// bound again for each file.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Formula {
    pub ast: Ast,
    /// The columns whose typed values it reads. These never form a cycle.
    pub columns: Vec<usize>,
    /// The other names that it reads, except `_source_file`: source columns, as the source holds them.
    pub source_columns: Vec<String>,
}

/// The transform that derives a partition field from its column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Partition {
    Value,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value => "value",
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Bucket(count) => return write!(f, "bucket({count})"),
        })
    }
}
