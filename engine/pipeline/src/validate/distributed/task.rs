//! The first stage in a run that is spread over several tasks: each counts its own rows, and one adds up.

use deltalake::kernel::Add;
use futures::TryStreamExt;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_eval::Partial;
use ingestia_sources::scan::Findings;
use serde::{Deserialize, Serialize};

use super::key_batch::{KeyColumns, Slim};
use crate::context::News;
use crate::validate::reading::Reading;
use crate::validate::stats::Sheet;
use crate::validate::validator::Judge;
use crate::validate::{CheckStage, Passed};

/// What one task's checks have found.
#[derive(Serialize, Deserialize)]
pub struct Counted {
    sheet: Sheet,
    gauges: Vec<Partial>,
    findings: Vec<(usize, Findings)>,
    quarantine: Vec<Add>,
}

impl CheckStage {
    /// Reads a share for its keys alone. Its rows have the positions from `first` on. Gives their trail.
    pub async fn read_keys(
        &self,
        mut first: u64,
        mut take: impl FnMut(Slim) -> Result<()>,
    ) -> Result<((u64, u64), News)> {
        let (judge, columns) = (self.judge().await?, KeyColumns::of(&self.job));
        let (mut chunks, mut news) = (judge.uncounted(), News::default());
        loop {
            match chunks.try_next().await {
                Ok(Some(judged)) => {
                    news = judged.fates.iter().copied().map(News::of_fate).fold(news, News::and);
                    take(columns.slim(&self.job, &judged, first)?)?;
                    first += judged.chunk.len() as u64;
                }
                Ok(None) => break,
                // The second reading meets the same fault, and tells it with the counts so far.
                Err(error) if error.kind() == ErrorKind::Rejected => {
                    news.doomed = true;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok((judge.arbiter.trail().unwrap_or_default(), news))
    }

    pub fn end_share(&self, judge: &Judge<Reading>) -> Result<Passed> {
        if self.state.rulings.as_ref().is_some_and(|keys| Some(keys.trail) != judge.arbiter.trail()) {
            let fault =
                Diagnostic::error(Code::FileChanged, "the source gave other rows when it was read again");
            return Err(Error::environment(fault.with_help("run again once its writer has finished")));
        }
        match judge.tally.is_doomed() {
            true => Err(Error::rejected(Diagnostic::error(Code::Doomed, "the run will be rejected"))),
            false => Ok(Passed::default()),
        }
    }

    /// Once a share has ended, well or not.
    pub async fn counted(&self) -> Result<Counted> {
        let judge = self.judge().await?;
        Ok(Counted {
            sheet: judge.tally.sheet(),
            gauges: judge.gauges.iter().map(|gauge| gauge.aggregator.partial()).collect(),
            findings: judge.supply.scan.findings(),
            quarantine: self.passed().map(|passed| passed.quarantine.clone()).unwrap_or_default(),
        })
    }

    /// Adds what a task found. They come in source order, in which `turn` is its place. Gives its quarantine files.
    pub async fn absorb(&self, turn: u64, counted: Counted) -> Result<Vec<Add>> {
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
    pub async fn sum_up(&self, quarantine: Vec<Add>) -> Result<Passed> {
        Ok(Passed { quarantine, ..self.conclude(self.judge().await?)? })
    }
}
