//! Reads files, databases, lake tables and Arrow streams as chunks of typed rows.

pub mod bytes;
pub mod database;
pub mod delta_table;
pub mod files;
pub mod formats;
pub mod lake;
pub mod limits;
pub mod problems;
pub mod quarantined;
pub mod reader;
pub mod sample;
pub mod scan;
pub mod split;
pub mod stream;
#[cfg(test)]
mod tests;
