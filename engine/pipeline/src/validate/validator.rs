//! Runs chunks through all checks. Workers validate concurrently, and are serialized only for the uniqueness checks.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use futures::StreamExt;
use futures::stream::BoxStream;
use ingestia_common::cast::RowErrorKind;
use ingestia_common::error::Result;
use ingestia_eval::rows_that_are;
use ingestia_sources::scan::Chunk;

use super::aggregate_rules::AggregateRule;
use super::references::Reference;
use super::registry::CheckRegistry;
use super::rules::Rules;
use super::state::ValidationState;
use super::stats::{Totals, ViolationStats};
use super::uniqueness::UniquenessChecker;
use super::validated::ValidatedChunk;
use crate::context::LoadContext;

/// Where the chunks come from: the source, or the stored table.
pub(super) trait ChunkSource: Send + Sync {
    /// Returns the next chunk, and its sequence number: 0, 1, 2 and so on.
    fn next(&self) -> impl Future<Output = Option<(u64, Result<Chunk>)>> + Send;

    /// Returns the file and line at which a row is reported.
    fn locate(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>);
}

/// Which rows are validated.
#[derive(Clone, Copy)]
pub enum Subject {
    Incoming,
    /// A stored row stays even if it fails, so it keeps its keys and its children.
    Stored {
        /// In scd2, the index of `_is_current`.
        current: Option<usize>,
        /// About how many rows there are.
        rows: usize,
    },
}

impl Subject {
    pub fn is_stored(self) -> bool {
        matches!(self, Self::Stored { .. })
    }

    /// Returns the current rows of an scd2 table, or None if every row is current.
    pub fn current(self, chunk: &Chunk) -> Option<BooleanBuffer> {
        let Self::Stored { current, .. } = self else { return None };
        Some(rows_that_are(true, &chunk.columns[current?]))
    }
}

pub(super) struct Validator<S> {
    pub load: Arc<LoadContext>,
    state: ValidationState,
    subject: Subject,
    pub source: S,
    pub registry: CheckRegistry,
    pub stats: ViolationStats,
    rules: Rules,
    pub aggregates: Vec<AggregateRule>,
    references: Arc<Vec<Reference>>,
    pub uniqueness: UniquenessChecker,
}

impl<S: ChunkSource> Validator<S> {
    pub async fn new(
        load: Arc<LoadContext>,
        state: ValidationState,
        source: S,
        subject: Subject,
    ) -> Result<Self> {
        let registry = CheckRegistry::new(load.table.plan.clone());
        Ok(Self {
            stats: ViolationStats::new(&load, &registry, !state.erased.is_empty()),
            rules: Rules::new(load.table.plan.clone(), &load.run.environment)?,
            aggregates: AggregateRule::all(&load)?,
            references: Reference::all(&load, &state.parent_keys).await?,
            uniqueness: UniquenessChecker::new(load.clone(), &state, subject),
            registry,
            source,
            subject,
            state,
            load,
        })
    }

    pub fn totals(&self) -> Totals {
        self.stats.totals(&self.registry)
    }

    /// Evaluates the aggregate rules, once every chunk is counted.
    pub fn evaluate_aggregates(&self) -> Result<()> {
        self.aggregates
            .iter()
            .try_for_each(|aggregate| aggregate.conclude(&self.load, &mut self.stats.counts()))
    }

    /// Returns one worker's stream of validated and counted chunks. Every worker must consume its stream.
    pub fn chunks(&self) -> BoxStream<'_, Result<ValidatedChunk>> {
        self.uncounted().map(|validated| self.count(validated?)).boxed()
    }

    pub fn uncounted(&self) -> BoxStream<'_, Result<ValidatedChunk>> {
        let next = move || async move {
            let (sequence, chunk) = self.source.next().await?;
            Some((sequence, self.check_rows(chunk).await))
        };
        self.uniqueness.chunks(&self.rules, &self.registry, next)
    }

    /// Runs the checks in which no row depends on another.
    async fn check_rows(&self, chunk: Result<Chunk>) -> Result<ValidatedChunk> {
        let mut validated = self.rules.check_chunk(&self.registry, self.subject, chunk?)?;
        self.references
            .iter()
            .try_for_each(|reference| reference.check_chunk(&self.registry, &mut validated))?;
        if !self.state.erased.is_empty() {
            let malformed = self.registry.of_error(RowErrorKind::Malformed);
            let invalid =
                validated.failures.iter().filter(|failure| !self.registry.is_declared(failure.check));
            let invalid = invalid.map(|failure| (failure.row as usize, failure.check == malformed));
            let failed = Vec::from_iter(validated.failures.iter().map(|failure| failure.row as usize));
            validated.skip_unseen(&self.state.erased.rows_in(&validated.chunk, &failed, invalid)?);
        }
        if let Some(increment) = self.state.merge.increment.as_ref() {
            let known = increment.known_rows(&self.load, &validated.chunk, &validated.severities).await?;
            validated = validated.without(&known)?;
        }
        Ok(validated)
    }

    fn count(&self, mut validated: ValidatedChunk) -> Result<ValidatedChunk> {
        let increment = self.state.merge.increment.as_ref();
        let overlap = increment.and_then(|increment| increment.take_overlap(&validated.chunk));
        let overlap =
            overlap.filter(|rows| rows.count_set_bits() > 0).map(|rows| &rows & &validated.accepted());
        self.aggregates
            .iter()
            .try_for_each(|aggregate| aggregate.add(self.subject, &validated, overlap.as_ref()))?;
        if let Some(overlap) = overlap {
            validated.failures.retain(|failure| !overlap.value(failure.row as usize));
            overlap.set_indices().for_each(|row| validated.severities[row] = None);
            self.stats.counts().overlap += overlap.count_set_bits() as u64;
        }
        validated.failures.sort_by_key(|failure| (failure.row, failure.check));
        self.stats
            .count(&self.load, &self.registry, &validated, |row| self.source.locate(&validated.chunk, row));
        Ok(validated)
    }
}
