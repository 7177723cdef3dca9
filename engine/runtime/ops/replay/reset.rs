//! Discards a quarantine that is out of sync with its table. Unlike a rebuild, this needs no source.
//!
//! The open rows may not belong to the table, so they are deleted instead of closed.

use ingestia_common::error::Result;
use ingestia_core::outcome::Outcome;
use ingestia_pipeline::context::RunContext;
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::quarantine::{StatusFilter, open, scan};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::run_log::{DISCARD, QuarantineDelete};

use crate::transaction::{Operation, Preparation, PreparedCommit, Run};

/// The operation that deletes all open rows.
pub(super) struct Reset;

impl Operation for Reset {
    fn operation(&self) -> Option<&'static str> {
        Some(DISCARD)
    }

    fn resets_quarantine(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        _: &Run,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let resources = &context.resources;
        if let Some(reader) = open(&table_state.quarantine).await? {
            let count = |_| {
                outcome.rows.read += 1;
                Ok(())
            };
            scan(&reader, StatusFilter::Open, &[], resources, count).await?;
        }
        outcome.rows.skipped = outcome.rows.read;
        let mut state = table_state.repair_state()?;
        state.quarantine.sweep = Some(QuarantineDelete::All);
        Ok(PreparedCommit::for_repair(table_state, StagedChanges::default(), state).into())
    }
}
