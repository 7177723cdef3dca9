//! The watermark, which one increment passes on to the next.

use ingestia_common::error::Result;
use ingestia_core::plan::{Check, Plan, Test};
use ingestia_sources::database::IncrementStart;
use ingestia_sources::quarantined::QuarantinedRows;
use ingestia_sources::split::SourceFile;
use ingestia_table::delta::ColumnSource;
use ingestia_table::run_log::{Digest, Watermark};

use super::withheld;
use crate::context::LoadContext;
use crate::table_state::TableState;

/// Extends a watermark so that the rows with these version digests are filtered out when they are read again.
pub async fn withholding(
    watermark: Watermark,
    load: &LoadContext,
    row_digests: Vec<Digest>,
) -> Result<Watermark> {
    Ok(Watermark {
        held: withheld::write(load, watermark.held, row_digests.into_flattened()).await?,
        ..watermark
    })
}

/// Whether some open quarantined row might pass by now. `has_written` says whether the run has written rows to the
/// table.
pub fn is_retry_due(watermark: &Watermark, plan: &Plan, load: &LoadContext, has_written: bool) -> bool {
    let is_self_reference = |check: &Check| matches!(&check.test, Test::ForeignKey { table, .. } if *table == load.table.plan.table);
    let has_new_parents = has_written && load.table.plan.checks.iter().any(is_self_reference);
    load.has_open_rows && (has_new_parents || watermark.validation_hash != validation_hash(plan, load))
}

/// Rows that were quarantined before a column was added lack that column. If a replay has released such rows, this
/// marks the watermark so that all rows are read again, and returns true.
pub fn note_release<'a>(watermark: &mut Watermark, mut files: impl Iterator<Item = &'a SourceFile>) -> bool {
    let lacking = watermark
        .read_for
        .as_mut()
        .filter(|[_, fields]| files.any(|file| !was_quarantined_with(file, fields)));
    lacking.map(|[_, fields]| fields.clear()).is_some()
}

/// Hashes everything that a row's validation depends on: the dictionary, and the versions of the parent tables.
pub fn validation_hash(plan: &Plan, load: &LoadContext) -> String {
    let parents = Vec::from_iter(load.parents.values().map(|parent| parent.version()));
    ingestia_core::hash::short(format!("{} {parents:?}", plan.fingerprint()))
}

/// Returns the watermark that a run starts from. A rebuild has none.
pub(super) fn stored_watermark(table_state: &TableState) -> Option<&Watermark> {
    table_state.run_log.state()?.watermark.as_ref().filter(|_| !table_state.rebuilding)
}

/// Returns where a run starts to read a database, or None unless the table keeps a watermark.
pub fn start_of(table_state: &TableState, identity: &str) -> Result<Option<IncrementStart>> {
    let origins = &table_state.evolution.column_sources[..table_state.plan().columns.len()];
    let adds_column = origins.iter().any(|(_, origin)| *origin == ColumnSource::Null);
    IncrementStart::new(table_state.plan(), identity, stored_watermark(table_state), adds_column)
}

/// Whether `file` holds quarantined rows whose source had all these columns.
fn was_quarantined_with(file: &SourceFile, names: &[String]) -> bool {
    file.batch_source::<QuarantinedRows>()
        .is_some_and(|rows| names.iter().all(|name| rows.format_info.has_type(name)))
}
