//! The steps that run the pipeline: on a whole run, on one task's assignment, or on the outputs of all tasks.

use std::sync::Arc;

use arrow::array::UInt64Array;
use ingestia_common::error::{ErrorKind, Result, SerializedError};
use ingestia_common::partitioned_spill::{exactly, numbers};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{FileResult, Outcome, Rows, RuleResult};
use ingestia_pipeline::context::{RunFlags, TaskAssignment};
use ingestia_pipeline::exec::{self, Pipeline, StagedChanges};
use ingestia_pipeline::merge::{self, MergeActions};
use ingestia_pipeline::validate::KeyFailures;
use serde::{Deserialize, Serialize};

use super::keys::send_to_origin;
use super::{Task, empty_assignment};
use crate::exchange::MessageKind;
use crate::steps::Step;

/// The result of a pipeline, with the parts of the [`Outcome`] that it filled in.
#[derive(Serialize, Deserialize)]
pub struct RunResult {
    rows: Rows,
    files: Vec<FileResult>,
    rules: Vec<RuleResult>,
    diagnostics: Vec<Diagnostic>,
    staged: Result<StagedChanges, SerializedError>,
}

impl RunResult {
    pub fn apply_to(self, outcome: &mut Outcome) -> Result<StagedChanges> {
        (outcome.rows, outcome.files, outcome.rules) = (self.rows, self.files, self.rules);
        outcome.diagnostics.extend(self.diagnostics);
        Ok(self.staged?)
    }
}

impl Task {
    pub(super) async fn load(&self) -> Result<()> {
        let mut outcome = Outcome::new(self.table_state.table.name(), self.config.dry_run);
        let staged =
            Pipeline::new(&Arc::new(self.load.clone()), self.state.clone(), None).run(&mut outcome).await;
        self.end(staged, outcome)
    }

    pub(super) async fn rewrite(&mut self) -> Result<()> {
        let flags = self.flags()?;
        let unchanged = Arc::new(self.sender.shuffle(Step::Write, MessageKind::Unchanged));
        if flags.rejected {
            return Ok(());
        }
        let shuffle = unchanged.clone();
        let actions = MergeActions::of_stored(&self.load, move |rows| {
            send_to_origin(&shuffle, &[Arc::new(UInt64Array::from(rows))])
        });
        for edits in self.inbox.rows(MessageKind::Edits) {
            actions.keep_edits(&self.load, exactly(edits?.into_parts().1)?)?;
        }
        let assignment = TaskAssignment { files: self.own_files(), flags, ..empty_assignment() };
        let output =
            Pipeline::of_task(&self.context_for(assignment), self.state.clone(), Some(Arc::new(actions)))
                .run_task()
                .await?;
        unchanged.flush()?;
        let rewrites = !output.written.merged.effects.touched.is_empty();
        self.broadcast_flags(RunFlags { rewrites, ..RunFlags::default() }, &[Step::Write])?;
        self.sender.report(Step::Conclude, MessageKind::TaskOutput, &output)
    }

    pub(super) async fn write(&mut self) -> Result<()> {
        let mut assignment = TaskAssignment { flags: self.flags()?, ..self.own_assignment() };
        let mut state = self.state.clone();
        let mut actions = None;
        if Step::chain(&self.load).contains(&Step::Keys) {
            let key_failures = KeyFailures::new(self.inbox.only(MessageKind::ScanChecksum)?);
            self.inbox
                .rows(MessageKind::KeyFailures)
                .try_for_each(|failures| key_failures.add(&self.load, failures?))?;
            actions =
                merge::is_needed(&self.load).then(|| self.actions(key_failures.checksum.0)).transpose()?;
            state.key_failures = Some(Arc::new(key_failures));
        }
        if exec::needs_rewrite(&self.load) {
            assignment.files = self.own_files();
        }
        let output = Pipeline::of_task(&self.context_for(assignment), state, actions).run_task().await?;
        self.sender.report(Step::Conclude, MessageKind::TaskOutput, &output)
    }

    /// Collects the merge actions for this task's rows.
    fn actions(&mut self, rows: u64) -> Result<Arc<MergeActions>> {
        let actions = MergeActions::new(&self.load, rows as usize);
        for outcomes in self.inbox.rows(MessageKind::RowOutcomes) {
            actions.keep_outcomes(exactly(outcomes?.into_parts().1)?);
        }
        for validity in self.inbox.rows(MessageKind::Validity) {
            actions.keep_validity(&self.load, exactly(validity?.into_parts().1)?)?;
        }
        for unchanged in self.inbox.rows(MessageKind::Unchanged) {
            actions.keep_unchanged(numbers(unchanged?.column(0)).to_vec())?;
        }
        Ok(Arc::new(actions))
    }

    pub(super) async fn conclude(&mut self) -> Result<()> {
        let pipeline = Pipeline::of_task(&self.context_for(empty_assignment()), self.state.clone(), None);
        let mut outcome = Outcome::new(self.table_state.table.name(), self.config.dry_run);
        let staged = pipeline.combine_tasks(self.inbox.values(MessageKind::TaskOutput), &mut outcome).await;
        self.end(staged, outcome)
    }

    /// Reports the run's result to the driver. A rejection counts as a result and does not fail the task, because a
    /// retry would only repeat it.
    fn end(
        &self,
        staged: Result<StagedChanges>,
        Outcome { rows, files, rules, diagnostics, .. }: Outcome,
    ) -> Result<()> {
        let staged = match staged {
            Err(error) if error.kind() != ErrorKind::Rejected => return Err(error),
            staged => staged.map_err(SerializedError::from),
        };
        self.sender.report(
            Step::Driver,
            MessageKind::RunResult,
            &RunResult { rows, files, rules, diagnostics, staged },
        )
    }
}
