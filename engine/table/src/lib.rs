//! Delta tables: their logs, files and schemas, and the log of runs that Ingestia keeps beside them.

pub mod delta;
pub mod evolution;
pub mod parquet_compat;
pub mod run_log;
pub mod schema;
pub mod writer;
