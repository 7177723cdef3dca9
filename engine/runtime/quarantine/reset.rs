//! The discard of a quarantine that is out of step with its table. Unlike a rebuild, it needs no source.
//!
//! The open rows cannot be trusted to be the table's, so they are taken out instead of closed.

use std::sync::Arc;

use super::row::{Which, scan};
use super::{Sweep, open};
use crate::error::Result;
use crate::ledger::DISCARD;
use crate::outcome::Outcome;
use crate::run::{Attempt, Opened, Proposal, Run, Staged, Task};
use crate::work::Work;

pub(super) struct Reset;

impl Task for Reset {
    fn operation(&self) -> Option<&'static str> {
        Some(DISCARD)
    }

    fn resets_quarantine(&self) -> bool {
        true
    }

    async fn attempt(
        &self,
        run: &Run,
        opened: &Opened,
        work: Arc<Work>,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        if let Some(view) = open(&opened.quarantine).await? {
            let count = |_| {
                outcome.rows.read += 1;
                Ok(())
            };
            scan(&view, Which::Open, &[], &work, count).await?;
        }
        outcome.rows.skipped = outcome.rows.read;
        let mut state = opened.standing_state()?;
        state.quarantine.sweep = Some(Sweep::All);
        let job = opened.repair_job(run, work);
        let proposal = Proposal { staged: Staged::default(), state, definition: None, operation: None };
        let attempt = run.land(opened, &job, proposal, outcome).await;
        job.staging.discard().await;
        attempt
    }
}
