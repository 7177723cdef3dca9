//! The state that a merge needs from earlier runs, besides the stored rows.

use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_sources::database::Extraction;
use ingestia_table::run_log::{RunState, TombstoneFiles, Tombstones};

use super::replay_guard::ReplayGuard;
use crate::context::LoadContext;
use crate::incremental::Increment;
use crate::table_state::TableState;

/// Tombstones and other state from earlier runs. It grows with the table, so only a process that reads rows loads it.
/// The default is the state of a new table.
#[derive(Default)]
pub struct MergeState {
    pub tombstones: TombstoneFiles,
    /// All the tombstones, if the constraints must look them up before every incoming key is known.
    pub all_tombstones: Option<Tombstones>,
    /// For inputs that rank below some loaded rows: the rows that were loaded after them.
    pub replay_guard: Option<ReplayGuard>,
    /// Set for a database that is read from its watermark.
    pub increment: Option<Arc<Increment>>,
}

impl MergeState {
    pub async fn load(
        table_state: &TableState,
        load: &LoadContext,
        needs_all_tombstones: bool,
    ) -> Result<Self> {
        let increment = match load.inputs.first().and_then(|input| input.file.batch_source::<Extraction>()) {
            Some(extraction) => Increment::open(table_state, &extraction, &load.run.resources).await?,
            None => None,
        };
        let plan = table_state.plan();
        let state = table_state.run_log.state();
        let state = state.filter(|_| table_state.evolution.keeps_tombstones && load.mirror().is_none());
        let files = |(state, version): (&RunState, usize)| {
            TombstoneFiles::new(&state.tombstones, &plan.columns[version].data_type)
        };
        let tombstones = state.zip(plan.version_column()).map(files).unwrap_or_default();
        let all_tombstones = if needs_all_tombstones && !tombstones.is_empty() {
            Some(tombstones.read(&table_state.store, |_| true).await?)
        } else {
            None
        };
        let replay_guard =
            if load.has_ranked_inputs() { Some(ReplayGuard::load(table_state, load).await?) } else { None };
        Ok(Self { tombstones, all_tombstones, replay_guard, increment })
    }
}
