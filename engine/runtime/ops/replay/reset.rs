//! The discard of a quarantine that is out of step with its table. Unlike a rebuild, it needs no source.
//!
//! The open rows cannot be trusted to be the table's, so they are taken out instead of closed.

use ingestia_common::error::Result;
use ingestia_common::outcome::Outcome;
use ingestia_pipeline::context::RunContext;
use ingestia_pipeline::exec::Staged;
use ingestia_pipeline::quarantine::{Which, open, scan};
use ingestia_pipeline::table_state::Opened;
use ingestia_table::run_log::{DISCARD, Sweep};

use crate::transaction::{Prepared, Proposal, Run, Task};

pub(super) struct Reset;

impl Task for Reset {
    fn operation(&self) -> Option<&'static str> {
        Some(DISCARD)
    }

    fn resets_quarantine(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        _: &Run,
        opened: &Opened,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Prepared> {
        let work = &context.work;
        if let Some(view) = open(&opened.quarantine).await? {
            let count = |_| {
                outcome.rows.read += 1;
                Ok(())
            };
            scan(&view, Which::Open, &[], work, count).await?;
        }
        outcome.rows.skipped = outcome.rows.read;
        let mut state = opened.standing_state()?;
        state.quarantine.sweep = Some(Sweep::All);
        Ok(Proposal::of_repair(opened, Staged::default(), state).into())
    }
}
