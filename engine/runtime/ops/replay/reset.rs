//! The discard of a quarantine that is out of step with its table. Unlike a rebuild, it needs no source.
//!
//! The open rows cannot be trusted to be the table's, so they are taken out instead of closed.

use ingestia_common::error::Result;
use ingestia_common::outcome::Outcome;
use ingestia_pipeline::context::RunContext;
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::quarantine::{Which, open, scan};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::run_log::{DISCARD, QuarantineDelete};

use crate::transaction::{Operation, Preparation, PreparedCommit, Run};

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
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let resources = &context.resources;
        if let Some(view) = open(&opened.quarantine).await? {
            let count = |_| {
                outcome.rows.read += 1;
                Ok(())
            };
            scan(&view, Which::Open, &[], resources, count).await?;
        }
        outcome.rows.skipped = outcome.rows.read;
        let mut state = opened.standing_state()?;
        state.quarantine.sweep = Some(QuarantineDelete::All);
        Ok(PreparedCommit::of_repair(opened, StagedChanges::default(), state).into())
    }
}
