//! Dictionaries for a database's tables: drafted at first, and later patched around people's edits.

mod constraints;
mod dictionary;
mod facts;
mod marks;
mod patch;
#[cfg(test)]
mod tests;

pub use self::constraints::{Linked, constraints};
pub use self::dictionary::{Dictionary, Heading};
pub use self::facts::Facts;
use crate::types::DataType;

/// A table as its database describes it. An empty comment or key name is none.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub comment: String,
    pub columns: Vec<ShapeColumn>,
    pub key: Vec<String>,
    pub uniques: Vec<Unique>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The columns that this user may not read.
    pub denied: Vec<String>,
    /// Whether it is a materialized view that cannot be read until it is refreshed.
    pub is_unpopulated: bool,
    /// Of a Delta table: its version column, and each partition column with its `partition`.
    pub version: Option<String>,
    pub partitions: Vec<(String, String)>,
}

#[derive(Debug, Clone)]
pub struct ShapeColumn {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub comment: String,
    /// What a reader of the draft should know about the type.
    pub note: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Unique {
    pub name: String,
    pub columns: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    /// With its database before it, where a database has schemas.
    pub schema: String,
    pub table: String,
    pub referenced: Vec<String>,
}
