//! The validation stage in a distributed run: each task counts its own rows, and one process combines the counts.

use deltalake::kernel::Add;
use futures::TryStreamExt;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_eval::PartialAggregate;
use ingestia_sources::scan::Findings;
use serde::{Deserialize, Serialize};

use super::key_batch::{KeyBatch, KeyColumns};
use crate::context::RunFlags;
use crate::validate::reading::SourceChunks;
use crate::validate::stats::PartialStats;
use crate::validate::validator::Validator;
use crate::validate::{ValidateStage, ValidationResult};

/// The validation results of one task.
#[derive(Serialize, Deserialize)]
pub struct TaskStats {
    /// The task's violation statistics.
    sheet: PartialStats,
    /// The partial aggregate of each aggregate rule.
    gauges: Vec<PartialAggregate>,
    findings: Vec<(usize, Findings)>,
    quarantine: Vec<Add>,
}

impl ValidateStage {
    /// Reads the task's splits for their keys alone. The rows' positions start at `first`. Returns the scan checksum
    /// and the run flags.
    pub async fn read_keys(
        &self,
        mut first: u64,
        mut take: impl FnMut(KeyBatch) -> Result<()>,
    ) -> Result<((u64, u64), RunFlags)> {
        let validator = self.validator().await?;
        let columns = KeyColumns::of(&self.load);
        let mut chunks = validator.uncounted();
        let mut flags = RunFlags::default();
        loop {
            match chunks.try_next().await {
                Ok(Some(validated)) => {
                    flags = validated
                        .severities
                        .iter()
                        .copied()
                        .map(RunFlags::of_severity)
                        .fold(flags, RunFlags::union);
                    take(columns.key_batch(&self.load, &validated, first)?)?;
                    first += validated.chunk.len() as u64;
                }
                Ok(None) => break,
                // The second read meets the same error, and reports it with the counts so far.
                Err(error) if error.kind() == ErrorKind::Rejected => {
                    flags.rejected = true;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok((validator.uniqueness.checksum().unwrap_or_default(), flags))
    }

    pub(in crate::validate) fn end_task(
        &self,
        validator: &Validator<SourceChunks>,
    ) -> Result<ValidationResult> {
        if self
            .state
            .key_failures
            .as_ref()
            .is_some_and(|keys| Some(keys.checksum) != validator.uniqueness.checksum())
        {
            let diagnostic =
                Diagnostic::error(Code::FileChanged, "the source gave other rows when it was read again");
            return Err(Error::environment(diagnostic.with_help("run again once its writer has finished")));
        }
        if validator.stats.is_rejected() {
            Err(Error::rejected(Diagnostic::error(Code::TaskAborted, "the run will be rejected")))
        } else {
            Ok(ValidationResult::default())
        }
    }

    /// Returns the task's results, once it has ended with or without an error.
    pub async fn task_stats(&self) -> Result<TaskStats> {
        let validator = self.validator().await?;
        Ok(TaskStats {
            sheet: validator.stats.partial_stats(),
            gauges: validator.aggregates.iter().map(|aggregate| aggregate.aggregator.partial()).collect(),
            findings: validator.source.scan.findings(),
            quarantine: self.passed().map(|passed| passed.quarantine.clone()).unwrap_or_default(),
        })
    }

    /// Adds one task's results, and returns its quarantine files. Tasks must come in source order, and `sequence` is
    /// this task's index in that order.
    pub async fn absorb(&self, sequence: u64, counted: TaskStats) -> Result<Vec<Add>> {
        let validator = self.validator().await?;
        validator.stats.absorb(sequence, counted.sheet);
        validator.source.scan.absorb(counted.findings);
        validator
            .aggregates
            .iter()
            .zip(counted.gauges)
            .try_for_each(|(aggregate, part)| aggregate.aggregator.merge(part))?;
        Ok(counted.quarantine)
    }

    /// Decides whether the run is accepted, from the results of all tasks.
    pub async fn combine_tasks(&self, quarantine: Vec<Add>) -> Result<ValidationResult> {
        Ok(ValidationResult { quarantine, ..self.conclude(self.validator().await?)? })
    }
}
