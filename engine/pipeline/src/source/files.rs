//! Files and Delta tables at a path, on a disk, in a bucket or on the web.

use async_trait::async_trait;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;

use super::{Listing, Source};
use crate::context::Input;
use crate::table_state::TableState;

pub(super) struct Files;

#[async_trait(?Send)]
impl Source for Files {
    async fn list(&self, table_state: &TableState, config: &ExecConfig) -> Result<Listing> {
        let files = ingestia_sources::files::list(&table_state.table, config.source.as_deref())?.into_iter();
        let mut listing =
            Listing::new(table_state, files.map(|file| Input::of_file(file.until(&config.stop))).collect());
        super::relocation::relocate(&table_state.table, &listing.inputs, &mut listing.loaded_files)?;
        Ok(listing)
    }
}
