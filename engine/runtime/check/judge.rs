//! Puts chunks through all checks. Workers do so side by side, and take turns only for the keys.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::Mutex;

use super::claims::{self, Claim, Taken};
use super::judged::Judged;
use super::late::{self, Late};
use super::references::Reference;
use super::roster::Roster;
use super::rules::Rules;
use super::tally::{Tally, Totals};
use super::whole::Gauge;
use crate::error::Result;
use crate::functions::rows_that_are;
use crate::job::Job;
use crate::source::Chunk;
use crate::work::Turnstile;

/// Where the chunks come from: the source, or the stored table.
pub(super) trait Supply: Send + Sync {
    /// The next chunk, and its turn: 0, 1, 2 and so on.
    fn next(&self) -> impl Future<Output = Option<(u64, Result<Chunk>)>> + Send;

    /// The file and line that a row is reported at.
    fn place(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>);
}

/// Which rows are judged.
#[derive(Clone, Copy)]
pub(super) enum Subject {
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

pub(super) struct Judge<S> {
    pub job: Arc<Job>,
    subject: Subject,
    pub supply: S,
    pub roster: Roster,
    pub tally: Tally,
    rules: Rules,
    gauges: Vec<Gauge>,
    references: Vec<Reference>,
    turnstile: Turnstile,
    /// The claims that are decided as the rows stream by. With `late` there are none.
    claims: Vec<Claim>,
    taken: Mutex<Vec<Taken>>,
    late: Option<Late>,
}

impl<S: Supply> Judge<S> {
    pub async fn new(job: Arc<Job>, supply: S, subject: Subject) -> Result<Self> {
        let late = late::is_needed(&job).then(|| Late::new(job.clone(), subject));
        let claims = if late.is_some() { Vec::new() } else { Claim::all(&job.plan) };
        let roster = Roster::new(job.plan.clone());
        Ok(Self {
            tally: Tally::new(&job, &roster),
            rules: Rules::new(job.plan.clone(), &job.environment)?,
            gauges: Gauge::all(&job)?,
            references: Reference::load_all(&job).await?,
            turnstile: Turnstile::default(),
            taken: Mutex::new(claims.iter().map(|claim| Taken::new(claim.clone(), &job)).collect()),
            claims,
            late,
            roster,
            supply,
            subject,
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
        let chunks = async_stream::try_stream! {
            while let Some(judged) = self.next().await? {
                match &self.late {
                    Some(late) => late.hold(judged)?,
                    None => yield self.count(judged)?,
                }
            }
            if let Some(late) = &self.late {
                let settled = late.settle(&self.rules).await?;
                while let Some(judged) = settled.next(&self.job, &self.roster)? {
                    yield self.count(judged)?;
                }
            }
        };
        chunks.boxed()
    }

    async fn next(&self) -> Result<Option<Judged>> {
        let Some((turn, chunk)) = self.supply.next().await else { return Ok(None) };
        let prepared = async {
            let mut judged = self.rules.judge(&self.roster, self.subject, chunk?)?;
            self.references.iter().try_for_each(|reference| reference.judge(&self.roster, &mut judged))?;
            if let Some(increment) = self.job.increment.as_ref().filter(|_| !self.subject.is_stored()) {
                let known = increment.sift(&self.job, &judged.chunk, &judged.accepted()).await?;
                judged = judged.without(&known)?;
            }
            let keys = self.claims.iter().map(|claim| claim.keys(&judged)).collect::<Result<Vec<_>>>()?;
            Result::<_>::Ok((judged, keys))
        };
        let prepared = prepared.await;
        self.turnstile.wait(&self.job.work.crew, turn).await?;
        let (mut judged, keys) = prepared?;
        if !keys.is_empty() {
            let mut taken = self.taken.lock().await;
            for taken in taken.iter_mut() {
                taken.reach(&self.job, &self.rules, &judged).await?;
            }
            claims::judge(&mut taken, &keys, &self.roster, self.subject, &mut judged)?;
        }
        if let Some(late) = &self.late {
            late.count(&judged)?;
        }
        self.turnstile.pass();
        Ok(Some(judged))
    }

    fn count(&self, mut judged: Judged) -> Result<Judged> {
        self.gauges.iter().try_for_each(|gauge| gauge.add(self.subject, &judged))?;
        judged.failures.sort_by_key(|failure| (failure.row, failure.check));
        self.tally.count(&self.job, &self.roster, &judged, |row| self.supply.place(&judged.chunk, row));
        Ok(judged)
    }
}
