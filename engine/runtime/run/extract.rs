//! A source in a database: each run's extract is a new revision of one file.

use ingestia_core::plan::Extract;

use super::{Input, Opened};
use crate::error::{Error, Result};
use crate::increment::Start;
use crate::ledger::Batch;
use crate::merge::InputRole;
use crate::options::Options;
use crate::project::slashed;
use crate::source::{Extraction, SourceFile};

const EDITION: &str = "extract ";

pub(super) fn input(opened: &Opened, extract: &Extract, options: &Options) -> Result<Input> {
    let connection = opened.table.connection()?.ok_or_else(|| Error::internal("a database has no URL"))?;
    let in_project =
        connection.address.file.as_ref().and_then(|file| file.strip_prefix(opened.table.base()).ok());
    let database = in_project.map_or_else(|| connection.address.to_string(), slashed);
    let identity = format!("{database}#{}", if let Extract::Table(name) = extract { name } else { "query" });
    let start = Start::of(opened, &identity)?;
    let is_sensitive = opened.plan().marked_at_source().next().is_some();
    let file =
        SourceFile::database(Extraction::new(identity, connection, extract.clone(), start, is_sensitive));
    Ok(Input {
        edition: Some(format!("{EDITION}{}", uuid::Uuid::new_v4())),
        role: InputRole { is_present_state: true, ..InputRole::default() },
        ..Input::of_file(file.until(&options.stop))
    })
}

/// Today's extract stands for every earlier one, from whichever host that came.
pub(crate) fn is_extract(batch: &Batch) -> bool {
    batch.content_hash.starts_with(EDITION)
}
