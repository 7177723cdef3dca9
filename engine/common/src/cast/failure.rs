//! The errors that make a row invalid.

use std::sync::Arc;

/// Why a row is invalid.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowError {
    pub row: u32,
    pub kind: RowErrorKind,
    /// What is wrong and how to fix it, such as "is not a whole number". It never quotes data, which may be sensitive.
    pub reason: Arc<str>,
    /// The value that did not fit, as text.
    pub value: Option<String>,
}

/// The step at which a row failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowErrorKind {
    /// The record could not be split into its fields.
    Malformed,
    /// This column's value does not fit its type, or its expression raised an error.
    Type(usize),
    /// `delete_when` raised an error.
    DeleteWhen,
    /// `source.where` raised an error.
    Filter,
}
