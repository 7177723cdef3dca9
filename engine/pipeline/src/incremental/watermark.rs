//! What one increment hands on to the next.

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

/// The same, but the rows with these [`super::mark`]s are passed over when they are read again.
pub async fn withholding(watermark: Watermark, job: &LoadContext, marks: Vec<Digest>) -> Result<Watermark> {
    Ok(Watermark { held: withheld::store(job, watermark.held, marks.into_flattened()).await?, ..watermark })
}

/// Whether some open row of the quarantine might pass by now. `has_written`: the run has given the table rows.
pub fn is_retry_due(watermark: &Watermark, plan: &Plan, job: &LoadContext, has_written: bool) -> bool {
    let is_to_itwatermark = |check: &Check| matches!(&check.test, Test::ForeignKey { table, .. } if *table == job.table.plan.table);
    let has_new_parents = has_written && job.table.plan.checks.iter().any(is_to_itwatermark);
    job.has_open_rows && (has_new_parents || watermark.standing != standing(plan, job))
}

/// Rows that were held before a column came lack it. If a replay has released some, all rows are to be read again.
pub fn note_release<'a>(watermark: &mut Watermark, mut files: impl Iterator<Item = &'a SourceFile>) -> bool {
    let lacking = watermark
        .read_for
        .as_mut()
        .filter(|[_, fields]| files.any(|file| !was_quarantined_with(file, fields)));
    lacking.map(|[_, fields]| fields.clear()).is_some()
}

/// A hash of what judges a row: the dictionary, and the tables that foreign keys point at.
pub fn standing(plan: &Plan, job: &LoadContext) -> String {
    let parents = Vec::from_iter(job.parents.values().map(|parent| parent.version()));
    ingestia_core::hash::short(format!("{} {parents:?}", plan.fingerprint()))
}

/// The watermark that a run starts from. A rebuild has none.
pub(super) fn stored_watermark(opened: &TableState) -> Option<&Watermark> {
    opened.run_log.state()?.watermark.as_ref().filter(|_| !opened.rebuilding)
}

/// Where a run starts to read a database. None unless the table keeps a watermark.
pub fn start_of(opened: &TableState, identity: &str) -> Result<Option<IncrementStart>> {
    let origins = &opened.evolution.origins[..opened.plan().columns.len()];
    let adds_column = origins.iter().any(|(_, origin)| *origin == ColumnSource::Null);
    IncrementStart::new(opened.plan(), identity, stored_watermark(opened), adds_column)
}

/// Whether these are quarantined rows whose file had all these columns.
fn was_quarantined_with(file: &SourceFile, names: &[String]) -> bool {
    file.batch_source::<QuarantinedRows>()
        .is_some_and(|rows| names.iter().all(|name| rows.form.has_type(name)))
}
