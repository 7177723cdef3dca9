//! Reads files, databases, lake tables and Arrow streams as chunks of typed rows.
//!
//! Every input is a `SourceFile` (module `split`), whether it is a real file or a `BatchSource` such as a database
//! query. `files` lists a table's inputs. `bytes` and `formats` turn a file into a `Reader`, which cuts it into parts
//! that can be decoded in parallel. A `Scan` hands the parts to the workers, and each part becomes a `Chunk` with the
//! columns that the plan declares.

pub mod bytes;
pub mod database;
pub mod delta_table;
pub mod errors;
pub mod files;
pub mod formats;
pub mod lake;
pub mod limits;
pub mod quarantined;
pub mod reader;
pub mod sample;
pub mod scan;
pub mod split;
pub mod stream;
#[cfg(test)]
mod tests;
