//! Rows that the caller hands over in place of the declared source.

use async_trait::async_trait;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_sources::split::SourceFile;

use super::{Listing, Source};
use crate::context::Input;
use crate::table_state::Opened;

/// An Arrow stream, or the rows of a dictionary's test.
pub struct Supplied(pub SourceFile);

#[async_trait(?Send)]
impl Source for Supplied {
    async fn list(&self, opened: &Opened, _: &ExecConfig) -> Result<Listing> {
        Ok(Listing::new(opened, vec![Input::of_file(self.0.clone())]))
    }
}
