//! The first stage in a run that is spread over several tasks: each counts its own rows, and one adds up.

use deltalake::kernel::Add;
use futures::TryStreamExt;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_eval::Partial;
use ingestia_sources::scan::Findings;
use serde::{Deserialize, Serialize};

use super::key_batch::{KeyBatch, KeyColumns};
use crate::context::RunFlags;
use crate::validate::reading::SourceChunks;
use crate::validate::stats::PartialStats;
use crate::validate::validator::Validator;
use crate::validate::{ValidateStage, ValidationResult};

/// What one task's checks have found.
#[derive(Serialize, Deserialize)]
pub struct TaskStats {
    sheet: PartialStats,
    gauges: Vec<Partial>,
    findings: Vec<(usize, Findings)>,
    quarantine: Vec<Add>,
}

impl ValidateStage {
    /// Reads a share for its keys alone. Its rows have the positions from `first` on. Gives their trail.
    pub async fn read_keys(
        &self,
        mut first: u64,
        mut take: impl FnMut(KeyBatch) -> Result<()>,
    ) -> Result<((u64, u64), RunFlags)> {
        let (judge, columns) = (self.judge().await?, KeyColumns::of(&self.job));
        let (mut chunks, mut flags) = (judge.uncounted(), RunFlags::default());
        loop {
            match chunks.try_next().await {
                Ok(Some(validated)) => {
                    flags = validated.fates.iter().copied().map(RunFlags::of_fate).fold(flags, RunFlags::and);
                    take(columns.key_batch(&self.job, &validated, first)?)?;
                    first += validated.chunk.len() as u64;
                }
                Ok(None) => break,
                // The second reading meets the same fault, and tells it with the counts so far.
                Err(error) if error.kind() == ErrorKind::Rejected => {
                    flags.rejected = true;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok((judge.uniqueness.checksum().unwrap_or_default(), flags))
    }

    pub(in crate::validate) fn end_share(&self, judge: &Validator<SourceChunks>) -> Result<ValidationResult> {
        if self
            .state
            .key_failures
            .as_ref()
            .is_some_and(|keys| Some(keys.checksum) != judge.uniqueness.checksum())
        {
            let fault =
                Diagnostic::error(Code::FileChanged, "the source gave other rows when it was read again");
            return Err(Error::environment(fault.with_help("run again once its writer has finished")));
        }
        match judge.tally.is_rejected() {
            true => Err(Error::rejected(Diagnostic::error(Code::Doomed, "the run will be rejected"))),
            false => Ok(ValidationResult::default()),
        }
    }

    /// Once a share has ended, well or not.
    pub async fn counted(&self) -> Result<TaskStats> {
        let judge = self.judge().await?;
        Ok(TaskStats {
            sheet: judge.tally.sheet(),
            gauges: judge.gauges.iter().map(|gauge| gauge.aggregator.partial()).collect(),
            findings: judge.supply.scan.findings(),
            quarantine: self.passed().map(|passed| passed.quarantine.clone()).unwrap_or_default(),
        })
    }

    /// Adds what a task found. They come in source order, in which `turn` is its place. Gives its quarantine files.
    pub async fn absorb(&self, turn: u64, counted: TaskStats) -> Result<Vec<Add>> {
        let judge = self.judge().await?;
        judge.tally.absorb(turn, counted.sheet);
        judge.supply.scan.absorb(counted.findings);
        judge
            .gauges
            .iter()
            .zip(counted.gauges)
            .try_for_each(|(gauge, part)| gauge.aggregator.absorb(part))?;
        Ok(counted.quarantine)
    }

    /// The verdict on all that was absorbed.
    pub async fn sum_up(&self, quarantine: Vec<Add>) -> Result<ValidationResult> {
        Ok(ValidationResult { quarantine, ..self.conclude(self.judge().await?)? })
    }
}
