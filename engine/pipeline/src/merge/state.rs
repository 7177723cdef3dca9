//! The state that a merge needs from earlier runs, besides the stored rows.

use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_sources::database::Extraction;
use ingestia_table::run_log::Tombstones;

use super::replay_guard::ReplayGuard;
use crate::context::LoadContext;
use crate::incremental::Increment;
use crate::table_state::TableState;

/// Tombstones and other state from earlier runs. It grows with the table, so only a process that reads rows loads it.
/// The default is the state of a new table.
pub struct MergeState {
    pub tombstones: Tombstones,
    /// For inputs that rank below some loaded rows: the rows that were loaded after them.
    pub later: Option<ReplayGuard>,
    /// Set for a database that is read from its watermark.
    pub increment: Option<Arc<Increment>>,
}

impl Default for MergeState {
    fn default() -> Self {
        Self { tombstones: Tombstones::none(), later: None, increment: None }
    }
}

impl MergeState {
    pub async fn load(opened: &TableState, job: &LoadContext) -> Result<Self> {
        let increment = match job.inputs.first().and_then(|input| input.file.batch_source::<Extraction>()) {
            Some(extraction) => Increment::open(opened, &extraction, &job.run.resources).await?,
            None => None,
        };
        let (plan, state) = (opened.plan(), opened.run_log.state());
        let state = state.filter(|_| opened.evolution.keeps_tombstones && job.mirror().is_none());
        let tombstones = match state.zip(plan.version_column()) {
            Some((state, version)) => {
                Tombstones::load(&opened.place, &state.tombstones, &plan.columns[version].data_type).await?
            }
            None => Tombstones::none(),
        };
        let later = if job.has_ranked_inputs() { Some(ReplayGuard::load(opened, job).await?) } else { None };
        Ok(Self { tombstones, later, increment })
    }
}
