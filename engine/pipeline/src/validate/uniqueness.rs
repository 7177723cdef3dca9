//! Decides who keeps each key. Chunks take turns here, in source order.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use ingestia_common::error::Result;
use ingestia_common::workers::Turnstile;
use tokio::sync::Mutex;

use super::deferred_constraints::{self, Late};
use super::distributed::{KeyColumns, KeyRulings, Trail};
use super::registry::Roster;
use super::rules::Rules;
use super::state::ValidationState;
use super::unique_constraints::{self, Claim, Taken};
use super::validated::Judged;
use super::validator::Subject;
use crate::context::Job;

pub struct Arbiter {
    job: Arc<Job>,
    subject: Subject,
    turnstile: Turnstile,
    way: Way,
}

enum Way {
    /// As the rows stream by.
    Streamed(Vec<Claim>, Mutex<Vec<Taken>>),
    Late(Box<Late>),
    /// By other tasks. The trail shows whether they saw these very rows.
    Elsewhere(KeyColumns, Box<parking_lot::Mutex<Trail>>, Option<Arc<KeyRulings>>),
}

impl Arbiter {
    pub fn new(job: Arc<Job>, state: &ValidationState, subject: Subject) -> Self {
        let way = match &job.share {
            Some(_) => Way::Elsewhere(KeyColumns::of(&job), Box::default(), state.rulings.clone()),
            None if deferred_constraints::is_needed(&job) => {
                Way::Late(Box::new(Late::new(job.clone(), state.merge.clone(), subject)))
            }
            None => {
                return Self::streamed(
                    Claim::all(&job.table.plan).into_iter().map(|claim| Taken::new(claim, &job)).collect(),
                    job,
                    subject,
                );
            }
        };
        Self { job, subject, turnstile: Turnstile::default(), way }
    }

    pub fn streamed(taken: Vec<Taken>, job: Arc<Job>, subject: Subject) -> Self {
        let way = Way::Streamed(Claim::all(&job.table.plan), Mutex::new(taken));
        Self { job, subject, turnstile: Turnstile::default(), way }
    }

    /// Of the rows so far. None unless keys are decided elsewhere.
    pub fn trail(&self) -> Option<(u64, u64)> {
        if let Way::Elsewhere(_, trail, _) = &self.way { Some(trail.lock().end()) } else { None }
    }

    /// One worker's share of the chunks, with their keys judged. Every worker must take its share.
    /// `next` gives a chunk that has been through all other checks, and its turn: 0, 1, 2 and so on.
    pub fn chunks<'a, F>(
        &'a self,
        rules: &'a Rules,
        roster: &'a Roster,
        next: impl Fn() -> F + Send + Sync + 'a,
    ) -> BoxStream<'a, Result<Judged>>
    where
        F: Future<Output = Option<(u64, Result<Judged>)>> + Send + 'a,
    {
        let chunks = async_stream::try_stream! {
            while let Some((turn, judged)) = next().await {
                let judged = self.in_turn(rules, roster, turn, judged).await?;
                match &self.way {
                    Way::Late(late) => late.hold(judged)?,
                    _ => yield judged,
                }
            }
            if let Way::Late(late) = &self.way {
                let settled = late.settle(rules).await?;
                while let Some(judged) = settled.next(&self.job, roster)? {
                    yield judged;
                }
            }
        };
        chunks.boxed()
    }

    async fn in_turn(
        &self,
        rules: &Rules,
        roster: &Roster,
        turn: u64,
        judged: Result<Judged>,
    ) -> Result<Judged> {
        let (job, claims) =
            (&self.job, if let Way::Streamed(claims, _) = &self.way { &claims[..] } else { &[] });
        let prepared = judged.and_then(|judged| {
            Ok((claims.iter().map(|claim| claim.keys(&judged)).collect::<Result<Vec<_>>>()?, judged))
        });
        self.turnstile.wait(&job.run.work.crew, turn).await?;
        let (keys, mut judged) = prepared?;
        match &self.way {
            Way::Streamed(..) if keys.is_empty() => {}
            Way::Streamed(_, taken) => {
                let mut taken = taken.lock().await;
                for taken in taken.iter_mut() {
                    taken.reach(job, rules, &judged).await?;
                }
                unique_constraints::judge(&mut taken, &keys, roster, self.subject, &mut judged)?;
            }
            Way::Late(late) => late.count(&judged)?,
            Way::Elsewhere(columns, trail, rulings) => {
                let first = trail.lock().follow(columns, &judged)?;
                rulings.as_ref().map_or(Ok(()), |rulings| rulings.apply(job, roster, first, &mut judged))?;
            }
        }
        self.turnstile.pass();
        Ok(judged)
    }
}
