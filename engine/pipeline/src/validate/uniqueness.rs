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
    load: Arc<LoadContext>,
    subject: Subject,
    sequencer: Sequencer,
    strategy: Strategy,
}

enum Strategy {
    /// Keys are checked as the rows stream by.
    Streamed(Vec<UniqueConstraint>, Mutex<Vec<SeenKeys>>),
    /// Keys are checked after all input is read.
    Deferred(Box<DeferredConstraints>),
    /// Other tasks check the keys. The checksum shows whether they saw exactly these rows.
    Distributed(KeyColumns, Box<parking_lot::Mutex<ScanChecksum>>, Option<Arc<KeyFailures>>),
}

impl UniquenessChecker {
    pub fn new(load: Arc<LoadContext>, state: &ValidationState, subject: Subject) -> Self {
        let strategy = match &load.assignment {
            Some(_) => {
                Strategy::Distributed(KeyColumns::of(&load), Box::default(), state.key_failures.clone())
            }
            None if deferred_constraints::is_needed(&load) => Strategy::Deferred(Box::new(
                DeferredConstraints::new(load.clone(), state.merge.clone(), subject),
            )),
            None => {
                return Self::streamed(
                    UniqueConstraint::all(&load.table.plan)
                        .into_iter()
                        .map(|constraint| SeenKeys::new(constraint, &load, subject))
                        .collect(),
                    load,
                    subject,
                );
            }
        };
        Self { load, subject, sequencer: Sequencer::default(), strategy }
    }

    pub fn streamed(seen_keys: Vec<SeenKeys>, load: Arc<LoadContext>, subject: Subject) -> Self {
        let strategy = Strategy::Streamed(UniqueConstraint::all(&load.table.plan), Mutex::new(seen_keys));
        Self { load, subject, sequencer: Sequencer::default(), strategy }
    }

    /// Returns the checksum of the rows so far, or None unless other tasks check the keys.
    pub fn checksum(&self) -> Option<(u64, u64)> {
        if let Strategy::Distributed(_, checksum, _) = &self.strategy {
            Some(checksum.lock().end())
        } else {
            None
        }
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
            while let Some((sequence, validated)) = next().await {
                let validated = self.check_in_order(rules, registry, sequence, validated).await?;
                match &self.strategy {
                    Strategy::Deferred(deferred) => deferred.buffer(validated)?,
                    _ => yield validated,
                }
            }
            if let Strategy::Deferred(deferred) = &self.strategy {
                let resolved = deferred.resolve(rules).await?;
                while let Some(validated) = resolved.next(&self.load, registry)? {
                    yield validated;
                }
            }
        };
        chunks.boxed()
    }

    async fn check_in_order(
        &self,
        rules: &Rules,
        registry: &CheckRegistry,
        sequence: u64,
        validated: Result<ValidatedChunk>,
    ) -> Result<ValidatedChunk> {
        let load = &self.load;
        let constraints =
            if let Strategy::Streamed(constraints, _) = &self.strategy { &constraints[..] } else { &[] };
        let prepared = validated.and_then(|validated| {
            Ok((
                constraints
                    .iter()
                    .map(|constraint| constraint.keys(&validated))
                    .collect::<Result<Vec<_>>>()?,
                validated,
            ))
        });
        self.sequencer.wait(&load.run.resources.workers, sequence).await?;
        let (keys, mut validated) = prepared?;
        match &self.strategy {
            Strategy::Streamed(..) if keys.is_empty() => {}
            Strategy::Streamed(_, seen_keys) => {
                let mut seen_keys = seen_keys.lock().await;
                for seen_keys in seen_keys.iter_mut() {
                    seen_keys.reach(load, rules, &validated).await?;
                }
                unique_constraints::check_keys(
                    &mut seen_keys,
                    &keys,
                    registry,
                    self.subject,
                    &mut validated,
                )?;
            }
            Strategy::Deferred(deferred) => deferred.count(&validated)?,
            Strategy::Distributed(columns, checksum, key_failures) => {
                let first = checksum.lock().follow(columns, &validated)?;
                key_failures.as_ref().map_or(Ok(()), |key_failures| {
                    key_failures.apply(load, registry, first, &mut validated)
                })?;
            }
        }
        self.sequencer.pass();
        Ok(validated)
    }
}
