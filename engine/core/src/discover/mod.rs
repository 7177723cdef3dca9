//! Dictionaries for a database's tables: drafted at first, and later patched around people's edits.

use crate::types::DataType;

/// A table as its database describes it. An empty comment or key name is none.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub comment: String,
    pub columns: Vec<ShapeColumn>,
    pub key: Vec<String>,
    pub uniques: Vec<Unique>,
    pub foreign_keys: Vec<ForeignKey>,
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
    pub schema: String,
    pub table: String,
    pub referenced: Vec<String>,
}
