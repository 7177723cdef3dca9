//! Delta tables, and the run log that Ingestia keeps inside each table's folder.
//!
//! A run opens a table with `delta` and reads what is already loaded from `run_log`. `evolution` compares the
//! dictionary with the stored table, and `schema` gives the columns to write. `writer` writes the data files, and
//! `delta` commits them. `parquet_compat` handles the quirks of other Parquet writers.

pub mod delta;
pub mod evolution;
pub mod key_index;
pub mod parquet_compat;
pub mod run_log;
pub mod schema;
pub mod writer;
