//! A database source. Each run's extract counts as a new revision of one file.

use async_trait::async_trait;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_common::util::slashed;
use ingestia_core::plan::Extract;
use ingestia_sources::database::Extraction;
use ingestia_sources::split::SourceFile;
use ingestia_table::run_log::EXTRACT_PREFIX;

use super::{Listing, Source};
use crate::context::{Input, InputRole};
use crate::incremental::start_of;
use crate::table_state::TableState;

pub(super) struct DatabaseExtract<'a>(pub &'a Extract);

#[async_trait(?Send)]
impl Source for DatabaseExtract<'_> {
    async fn list(&self, table_state: &TableState, config: &ExecConfig) -> Result<Listing> {
        Ok(Listing::new(table_state, vec![input(table_state, self.0, config)?]))
    }
}

fn input(table_state: &TableState, extract: &Extract, config: &ExecConfig) -> Result<Input> {
    let connection =
        table_state.table.connection()?.ok_or_else(|| Error::internal("a database has no URL"))?;
    let in_project =
        connection.address.file.as_ref().and_then(|file| file.strip_prefix(table_state.table.base()).ok());
    let database = in_project.map_or_else(|| connection.address.to_string(), slashed);
    let identity = format!("{database}#{}", if let Extract::Table(name) = extract { name } else { "query" });
    let start = start_of(table_state, &identity)?;
    let is_sensitive = table_state.plan().marked_at_source().next().is_some();
    let file = SourceFile::of_batches(
        identity.clone(),
        Extraction::new(identity, connection, extract.clone(), start, is_sensitive),
    );
    Ok(Input {
        edition: Some(format!("{EXTRACT_PREFIX}{}", uuid::Uuid::new_v4())),
        role: InputRole { is_present_state: true, ..InputRole::default() },
        ..Input::of_file(file.until(&config.stop))
    })
}
