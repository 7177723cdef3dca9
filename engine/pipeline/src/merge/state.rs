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
    pub replay_guard: Option<ReplayGuard>,
    /// Set for a database that is read from its watermark.
    pub increment: Option<Arc<Increment>>,
}

impl Default for MergeState {
    fn default() -> Self {
        Self { tombstones: Tombstones::none(), replay_guard: None, increment: None }
    }
}

impl MergeState {
    pub async fn load(table_state: &TableState, load: &LoadContext) -> Result<Self> {
        let increment = match load.inputs.first().and_then(|input| input.file.batch_source::<Extraction>()) {
            Some(extraction) => Increment::open(table_state, &extraction, &load.run.resources).await?,
            None => None,
        };
        let plan = table_state.plan();
        let state = table_state.run_log.state();
        let state = state.filter(|_| table_state.evolution.keeps_tombstones && load.mirror().is_none());
        let tombstones = match state.zip(plan.version_column()) {
            Some((state, version)) => {
                Tombstones::load(&table_state.store, &state.tombstones, &plan.columns[version].data_type)
                    .await?
            }
            None => Tombstones::none(),
        };
        let replay_guard =
            if load.has_ranked_inputs() { Some(ReplayGuard::load(table_state, load).await?) } else { None };
        Ok(Self { tombstones, replay_guard, increment })
    }
}
