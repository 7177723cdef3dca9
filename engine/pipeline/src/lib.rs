//! One table's load: choosing the inputs, validating and merging their rows, and staging the files.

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
pub mod table_state;
#[cfg(test)]
mod tests;
pub mod validate;
pub mod write;
