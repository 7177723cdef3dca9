//! The steps that run the pipeline: on all of a run, on a share, or on what the shares have done.

use std::sync::Arc;

use arrow::array::UInt64Array;
use ingestia_common::error::{ErrorKind, Result, SerializedError};
use ingestia_common::outcome::Outcome;
use ingestia_common::partitioned_spill::{exactly, numbers};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{FileResult, Rows, RuleResult};
use ingestia_pipeline::context::{RunFlags, TaskAssignment};
use ingestia_pipeline::exec::{self, Pipeline, StagedChanges};
use ingestia_pipeline::merge::{self, MergeActions};
use ingestia_pipeline::validate::KeyFailures;
use serde::{Deserialize, Serialize};

use super::keys::send_home;
use super::{Task, no_share};
use crate::exchange::Kind;
use crate::steps::Step;

/// What a pipeline gives, and what it has told the outcome.
#[derive(Serialize, Deserialize)]
pub struct RunResult {
    rows: Rows,
    files: Vec<FileResult>,
    rules: Vec<RuleResult>,
    diagnostics: Vec<Diagnostic>,
    staged: Result<StagedChanges, SerializedError>,
}

impl RunResult {
    pub fn tell(self, outcome: &mut Outcome) -> Result<StagedChanges> {
        (outcome.rows, outcome.files, outcome.rules) = (self.rows, self.files, self.rules);
        outcome.diagnostics.extend(self.diagnostics);
        Ok(self.staged?)
    }
}

impl Task {
    pub(super) async fn load(&self) -> Result<()> {
        let mut outcome = Outcome::new(self.opened.table.name(), self.config.dry_run);
        let staged =
            Pipeline::new(&Arc::new(self.job.clone()), self.state.clone(), None).run(&mut outcome).await;
        self.end(staged, outcome)
    }

    pub(super) async fn rewrite(&mut self) -> Result<()> {
        let (flags, unchanged) = (self.flags()?, Arc::new(self.sender.shuffle(Step::Write, Kind::Unchanged)));
        if flags.rejected {
            return Ok(());
        }
        let shuffle = unchanged.clone();
        let actions = MergeActions::of_stored(&self.job, move |rows| {
            send_home(&shuffle, &[Arc::new(UInt64Array::from(rows))])
        });
        for edits in self.inbox.rows(Kind::Edits) {
            actions.keep_edits(&self.job, exactly(edits?.into_parts().1)?)?;
        }
        let share = TaskAssignment { files: self.own_files(), flags, ..no_share() };
        let done = Pipeline::of_task(&self.shared(share), self.state.clone(), Some(Arc::new(actions)))
            .run_share()
            .await?;
        unchanged.flush()?;
        let rewrites = !done.written.merged.effects.touched.is_empty();
        self.spread(RunFlags { rewrites, ..RunFlags::default() }, &[Step::Write])?;
        self.sender.report(Step::Conclude, Kind::Done, &done)
    }

    pub(super) async fn write(&mut self) -> Result<()> {
        let mut share = TaskAssignment { flags: self.flags()?, ..self.own_share() };
        let (mut state, mut actions) = (self.state.clone(), None);
        if Step::chain(&self.job).contains(&Step::Keys) {
            let key_failures = KeyFailures::new(self.inbox.only(Kind::Trail)?);
            self.inbox
                .rows(Kind::KeyFailures)
                .try_for_each(|failures| key_failures.add(&self.job, failures?))?;
            actions =
                merge::is_needed(&self.job).then(|| self.actions(key_failures.checksum.0)).transpose()?;
            state.key_failures = Some(Arc::new(key_failures));
        }
        if exec::carries(&self.job) {
            share.files = self.own_files();
        }
        let done = Pipeline::of_task(&self.shared(share), state, actions).run_share().await?;
        self.sender.report(Step::Conclude, Kind::Done, &done)
    }

    /// What a merge has decided for the share's rows.
    fn actions(&mut self, rows: u64) -> Result<Arc<MergeActions>> {
        let actions = MergeActions::new(&self.job, rows as usize);
        for fates in self.inbox.rows(Kind::Fates) {
            actions.keep_fates(exactly(fates?.into_parts().1)?);
        }
        for validity in self.inbox.rows(Kind::Validity) {
            actions.keep_validity(&self.job, exactly(validity?.into_parts().1)?)?;
        }
        for unchanged in self.inbox.rows(Kind::Unchanged) {
            actions.keep_unchanged(numbers(unchanged?.column(0)).to_vec())?;
        }
        Ok(Arc::new(actions))
    }

    pub(super) async fn conclude(&mut self) -> Result<()> {
        let (pipeline, mut outcome) = (
            Pipeline::of_task(&self.shared(no_share()), self.state.clone(), None),
            Outcome::new(self.opened.table.name(), self.config.dry_run),
        );
        let staged = pipeline.sum_up(self.inbox.values(Kind::Done), &mut outcome).await;
        self.end(staged, outcome)
    }

    /// A rejection is a result, which another attempt at the task would only repeat.
    fn end(
        &self,
        staged: Result<StagedChanges>,
        Outcome { rows, files, rules, diagnostics, .. }: Outcome,
    ) -> Result<()> {
        let staged = match staged {
            Err(error) if error.kind() != ErrorKind::Rejected => return Err(error),
            staged => staged.map_err(SerializedError::from),
        };
        self.sender.report(Step::Driver, Kind::Ended, &RunResult { rows, files, rules, diagnostics, staged })
    }
}
