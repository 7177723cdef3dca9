//! The load of one table: selects the inputs, validates and merges their rows, and stages the data files.
//!
//! A load opens the table as a [`table_state::TableState`]. [`source`] lists the inputs, and [`selection`] picks and
//! orders the pending ones. [`exec::Pipeline`] then runs the [`validate`], [`merge`] and [`write`](mod@write) stages as
//! a DataFusion plan over a [`context::LoadContext`]. The result is an [`exec::StagedChanges`], which the caller
//! commits.

pub mod context;
pub mod erased;
pub mod exec;
pub mod incremental;
pub mod key_log;
pub mod merge;
pub mod open_rows;
pub mod quarantine;
pub mod selection;
pub mod session;
pub mod source;
pub mod stage;
pub mod stored_keys;
pub mod table_state;
#[cfg(test)]
mod tests;
pub mod validate;
pub mod write;
