//! Puts chunks through all checks. Workers do so side by side, and take turns only for the keys.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use futures::StreamExt;
use futures::stream::BoxStream;
use ingestia_common::cast::FaultKind;
use ingestia_common::error::Result;
use ingestia_eval::rows_that_are;
use ingestia_sources::scan::Chunk;

use super::aggregate_rules::Gauge;
use super::references::Reference;
use super::registry::Roster;
use super::rules::Rules;
use super::state::ValidationState;
use super::stats::{Tally, Totals};
use super::uniqueness::Arbiter;
use super::validated::Judged;
use crate::context::Job;

/// Where the chunks come from: the source, or the stored table.
pub(super) trait Supply: Send + Sync {
    /// The next chunk, and its turn: 0, 1, 2 and so on.
    fn next(&self) -> impl Future<Output = Option<(u64, Result<Chunk>)>> + Send;

    /// The file and line that a row is reported at.
    fn place(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>);
}

/// Which rows are judged.
#[derive(Clone, Copy)]
pub enum Subject {
    Incoming,
    /// A stored row stays whatever it fails, so it keeps its keys and its children.
    Stored {
        /// In scd2, the column that tells whether a row is current.
        current: Option<usize>,
    },
}

impl Subject {
    pub fn is_stored(self) -> bool {
        matches!(self, Self::Stored { .. })
    }

    /// The rows that are not history. None if all are.
    pub fn current(self, chunk: &Chunk) -> Option<BooleanBuffer> {
        let Self::Stored { current } = self else { return None };
        Some(rows_that_are(true, &chunk.columns[current?]))
    }
}

pub struct Judge<S> {
    pub job: Arc<Job>,
    state: ValidationState,
    subject: Subject,
    pub supply: S,
    pub roster: Roster,
    pub tally: Tally,
    rules: Rules,
    pub gauges: Vec<Gauge>,
    references: Arc<Vec<Reference>>,
    pub arbiter: Arbiter,
}

impl<S: Supply> Judge<S> {
    pub async fn new(job: Arc<Job>, state: ValidationState, supply: S, subject: Subject) -> Result<Self> {
        let roster = Roster::new(job.table.plan.clone());
        Ok(Self {
            tally: Tally::new(&job, &roster, !state.erased.is_empty()),
            rules: Rules::new(job.table.plan.clone(), &job.run.environment)?,
            gauges: Gauge::all(&job)?,
            references: Reference::all(&job, &state.parent_keys).await?,
            arbiter: Arbiter::new(job.clone(), &state, subject),
            roster,
            supply,
            subject,
            state,
            job,
        })
    }

    pub fn totals(&self) -> Totals {
        self.tally.totals(&self.roster)
    }

    /// Judges the rules on all rows together, once every chunk is counted.
    pub fn weigh(&self) -> Result<()> {
        self.gauges.iter().try_for_each(|gauge| gauge.conclude(&self.job, &mut self.tally.counts()))
    }

    /// One worker's share of the chunks, fully judged and counted. Every worker must take its share.
    pub fn chunks(&self) -> BoxStream<'_, Result<Judged>> {
        self.uncounted().map(|judged| self.count(judged?)).boxed()
    }

    pub fn uncounted(&self) -> BoxStream<'_, Result<Judged>> {
        let next = move || async move {
            let (turn, chunk) = self.supply.next().await?;
            Some((turn, self.judge_rows(chunk).await))
        };
        self.arbiter.chunks(&self.rules, &self.roster, next)
    }

    /// The checks in which no row depends on another.
    async fn judge_rows(&self, chunk: Result<Chunk>) -> Result<Judged> {
        let mut judged = self.rules.judge(&self.roster, self.subject, chunk?)?;
        self.references.iter().try_for_each(|reference| reference.judge(&self.roster, &mut judged))?;
        if !self.state.erased.is_empty() {
            let malformed = self.roster.of_fault(FaultKind::Malformed);
            let invalid = judged.failures.iter().filter(|failure| !self.roster.is_declared(failure.check));
            let invalid = invalid.map(|failure| (failure.row as usize, failure.check == malformed));
            judged.skip_unseen(&self.state.erased.rows_in(&judged.chunk, invalid)?);
        }
        if let Some(increment) = self.state.merge.increment.as_ref() {
            let known = increment.sift(&self.job, &judged.chunk, &judged.fates).await?;
            judged = judged.without(&known)?;
        }
        Ok(judged)
    }

    fn count(&self, mut judged: Judged) -> Result<Judged> {
        let increment = self.state.merge.increment.as_ref();
        let overlap = increment.and_then(|increment| increment.take_overlap(&judged.chunk));
        let overlap = overlap.filter(|rows| rows.count_set_bits() > 0).map(|rows| &rows & &judged.accepted());
        self.gauges.iter().try_for_each(|gauge| gauge.add(self.subject, &judged, overlap.as_ref()))?;
        if let Some(overlap) = overlap {
            judged.failures.retain(|failure| !overlap.value(failure.row as usize));
            overlap.set_indices().for_each(|row| judged.fates[row] = None);
            self.tally.counts().overlap += overlap.count_set_bits() as u64;
        }
        judged.failures.sort_by_key(|failure| (failure.row, failure.check));
        self.tally.count(&self.job, &self.roster, &judged, |row| self.supply.place(&judged.chunk, row));
        Ok(judged)
    }
}
