//! Metadata about Ingestia's tables, for people and external tools.
//!
//! - [`history`] reads past runs from a table's run log.
//! - [`lineage`] builds the lineage graph and emits OpenLineage events.
//! - [`publish`] sends tables, lineage and test results to external catalogs.
//! - [`report`] collects run outcomes for reports, and writes output files safely.
//! - [`site`] writes the static HTML catalog.

pub mod history;
pub mod lineage;
pub mod publish;
pub mod report;
pub mod site;
