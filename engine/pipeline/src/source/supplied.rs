//! Rows that the caller supplies instead of the declared source.

use async_trait::async_trait;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_sources::split::SourceFile;

use super::{Listing, Source};
use crate::context::Input;
use crate::table_state::TableState;

/// An Arrow stream, or the rows of a dictionary's test.
pub struct SuppliedRows(pub SourceFile);

#[async_trait(?Send)]
impl Source for SuppliedRows {
    async fn list(&self, table_state: &TableState, _: &ExecConfig) -> Result<Listing> {
        Ok(Listing::new(table_state, vec![Input::of_file(self.0.clone())]))
    }
}
