//! SQL over the lake: planning a query, and tracing its columns.

pub mod lineage;
pub mod query;
