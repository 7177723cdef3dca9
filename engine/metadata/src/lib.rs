//! What Ingestia tells others about its tables: history, lineage, reports, catalogs and the documentation site.

pub mod history;
pub mod lineage;
pub mod publish;
pub mod report;
pub mod site;
