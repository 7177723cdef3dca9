//! SQL over the lake.
//!
//! `query` plans read-only queries with DataFusion. `lineage` traces a query's result columns to the table columns that
//! they come from.

pub mod lineage;
pub mod query;
