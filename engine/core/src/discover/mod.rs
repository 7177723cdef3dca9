//! Drafts dictionaries for a database's tables, and later patches them while preserving users' edits.
//!
//! A [`Shape`] is a table as the database describes it, and [`Facts`] is the same as dictionary keys. A [`Dictionary`]
//! is drafted from the facts, or patched by a three-way merge of the previous facts, the current facts and the file.

mod constraints;
mod dictionary;
mod facts;
mod marks;
mod patch;
#[cfg(test)]
mod tests;

pub use self::constraints::{LinkedTable, constraints};
pub use self::dictionary::{Dictionary, Heading};
pub use self::facts::Facts;
use crate::types::DataType;

/// A table as its database describes it. An empty comment or key name means that there is none.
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
    /// For a Delta table: its version column, and each partition column with its `partition`.
    pub version: Option<String>,
    pub partitions: Vec<(String, String)>,
}

/// A column as its database describes it.
#[derive(Debug, Clone)]
pub struct ShapeColumn {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub comment: String,
    /// What a reader of the draft should know about the type.
    pub note: Option<String>,
}

/// A unique constraint in the database.
#[derive(Debug, Clone)]
pub struct Unique {
    pub name: String,
    pub columns: Vec<String>,
}

/// A foreign key in the database.
#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    /// The referenced schema, prefixed with its database if the database has schemas.
    pub schema: String,
    pub table: String,
    pub referenced: Vec<String>,
}
