//! Decides which row keeps each key. Chunks pass through one at a time, in source order.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use ingestia_common::error::Result;
use ingestia_common::workers::Sequencer;
use tokio::sync::Mutex;

use super::deferred_constraints::{self, DeferredConstraints};
use super::distributed::{KeyColumns, KeyFailures, ScanChecksum};
use super::registry::CheckRegistry;
use super::rules::Rules;
use super::state::ValidationState;
use super::unique_constraints::{self, SeenKeys, UniqueConstraint};
use super::validated::ValidatedChunk;
use super::validator::Subject;
use crate::context::LoadContext;

/// Checks primary keys, unique constraints, and foreign keys to the table itself.
pub struct UniquenessChecker {
    job: Arc<LoadContext>,
    subject: Subject,
    sequencer: Sequencer,
    way: Strategy,
}

enum Strategy {
    /// Keys are checked as the rows stream by.
    Streamed(Vec<UniqueConstraint>, Mutex<Vec<SeenKeys>>),
    /// Keys are checked after all input is read.
    Late(Box<DeferredConstraints>),
    /// Other tasks check the keys. The checksum shows whether they saw exactly these rows.
    Elsewhere(KeyColumns, Box<parking_lot::Mutex<ScanChecksum>>, Option<Arc<KeyFailures>>),
}

impl UniquenessChecker {
    pub fn new(job: Arc<LoadContext>, state: &ValidationState, subject: Subject) -> Self {
        let way = match &job.share {
            Some(_) => Strategy::Elsewhere(KeyColumns::of(&job), Box::default(), state.key_failures.clone()),
            None if deferred_constraints::is_needed(&job) => {
                Strategy::Late(Box::new(DeferredConstraints::new(job.clone(), state.merge.clone(), subject)))
            }
            None => {
                return Self::streamed(
                    UniqueConstraint::all(&job.table.plan)
                        .into_iter()
                        .map(|claim| SeenKeys::new(claim, &job))
                        .collect(),
                    job,
                    subject,
                );
            }
        };
        Self { job, subject, sequencer: Sequencer::default(), way }
    }

    pub fn streamed(taken: Vec<SeenKeys>, job: Arc<LoadContext>, subject: Subject) -> Self {
        let way = Strategy::Streamed(UniqueConstraint::all(&job.table.plan), Mutex::new(taken));
        Self { job, subject, sequencer: Sequencer::default(), way }
    }

    /// Returns the checksum of the rows so far, or None unless other tasks check the keys.
    pub fn checksum(&self) -> Option<(u64, u64)> {
        if let Strategy::Elsewhere(_, checksum, _) = &self.way { Some(checksum.lock().end()) } else { None }
    }

    /// Returns one worker's stream of chunks with their keys checked. Every worker must consume its stream.
    ///
    /// `next` returns a chunk that has been through all other checks, and its sequence number: 0, 1, 2 and so on.
    pub fn chunks<'a, F>(
        &'a self,
        rules: &'a Rules,
        registry: &'a CheckRegistry,
        next: impl Fn() -> F + Send + Sync + 'a,
    ) -> BoxStream<'a, Result<ValidatedChunk>>
    where
        F: Future<Output = Option<(u64, Result<ValidatedChunk>)>> + Send + 'a,
    {
        let chunks = async_stream::try_stream! {
            while let Some((turn, validated)) = next().await {
                let validated = self.in_turn(rules, registry, turn, validated).await?;
                match &self.way {
                    Strategy::Late(late) => late.hold(validated)?,
                    _ => yield validated,
                }
            }
            if let Strategy::Late(late) = &self.way {
                let settled = late.settle(rules).await?;
                while let Some(validated) = settled.next(&self.job, registry)? {
                    yield validated;
                }
            }
        };
        chunks.boxed()
    }

    async fn in_turn(
        &self,
        rules: &Rules,
        registry: &CheckRegistry,
        turn: u64,
        validated: Result<ValidatedChunk>,
    ) -> Result<ValidatedChunk> {
        let (job, claims) =
            (&self.job, if let Strategy::Streamed(claims, _) = &self.way { &claims[..] } else { &[] });
        let prepared = validated.and_then(|validated| {
            Ok((claims.iter().map(|claim| claim.keys(&validated)).collect::<Result<Vec<_>>>()?, validated))
        });
        self.sequencer.wait(&job.run.resources.workers, turn).await?;
        let (keys, mut validated) = prepared?;
        match &self.way {
            Strategy::Streamed(..) if keys.is_empty() => {}
            Strategy::Streamed(_, taken) => {
                let mut taken = taken.lock().await;
                for taken in taken.iter_mut() {
                    taken.reach(job, rules, &validated).await?;
                }
                unique_constraints::judge(&mut taken, &keys, registry, self.subject, &mut validated)?;
            }
            Strategy::Late(late) => late.count(&validated)?,
            Strategy::Elsewhere(columns, checksum, key_failures) => {
                let first = checksum.lock().follow(columns, &validated)?;
                key_failures.as_ref().map_or(Ok(()), |key_failures| {
                    key_failures.apply(job, registry, first, &mut validated)
                })?;
            }
        }
        self.sequencer.pass();
        Ok(validated)
    }
}
