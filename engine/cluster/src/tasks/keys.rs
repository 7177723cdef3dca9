//! The steps that resolve keys. Rows that could conflict are shuffled to the same task, which sends its decisions back
//! to the tasks that read the rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use ingestia_common::error::Result;
use ingestia_common::keys::Keys;
use ingestia_common::partitioned_spill::numbers;
use ingestia_pipeline::exec::{Pipeline, TaskOutput};
use ingestia_pipeline::merge::{self, BucketActions, KeyResolver};
use ingestia_pipeline::validate::{KeyColumns, KeyPartitionChecker, StoredKeys};
use ingestia_table::delta::Bounds;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Task;
use crate::exchange::{MessageKind, ShuffleWriter};
use crate::steps::Step;

/// A row's position is its task's index, followed by this many bits for its row number within that task.
const ROW_BITS: u32 = 40;

/// Seed of the shuffle hash. It must differ from that of the in-task bucket hash, or all of a task's keys would fall
/// into one bucket.
const SEED: u64 = 0x5EED;

type Ranges = Vec<(usize, Bounds)>;

impl Task {
    pub(super) async fn read_keys(&self) -> Result<()> {
        let load = self.context_for(self.own_assignment());
        let shuffle = self.sender.shuffle(Step::Decide, MessageKind::KeyBatches);
        let shared = KeyColumns::of(&load).shared;
        let searches = Step::chain(&load).contains(&Step::Search);
        let pipeline = Pipeline::of_task(&load, self.state.clone(), None);
        let mut ranges = None::<Ranges>;
        let read = pipeline.validate.read_keys((self.index as u64) << ROW_BITS, |key_batch| {
            if shared.is_empty() {
                return shuffle
                    .add(key_batch.rows.columns(), std::iter::repeat_n(0, key_batch.rows.num_rows()));
            }
            if searches && key_batch.rows.num_rows() > 0 {
                let mut wider = Bounds::of_columns(&key_batch.columns, &shared);
                let before = wider.iter_mut().zip(ranges.take().into_iter().flatten());
                before.for_each(|((_, own), (_, before))| *own = before.and(own.clone()));
                ranges = Some(wider);
            }
            shuffle.add(key_batch.rows.columns(), self.key_owners(&Keys::of(&key_batch.columns, &shared)?))
        });
        let (checksum, flags) = read.await?;
        shuffle.flush()?;
        ranges
            .iter()
            .try_for_each(|ranges| self.sender.broadcast(Step::Search, MessageKind::KeyRanges, ranges))?;
        self.sender.report(Step::Write, MessageKind::ScanChecksum, &checksum)?;
        self.broadcast_flags(flags, &[Step::Rewrite, Step::Write])
    }

    pub(super) async fn search(&mut self) -> Result<()> {
        let ranges = self.inbox.values::<Ranges>(MessageKind::KeyRanges).collect::<Result<Vec<_>>>()?;
        let (load, Some(reader)) = (&self.load, self.load.surviving_rows()) else { return Ok(()) };
        let columns = KeyColumns::of(load);
        let constraints = StoredKeys::new(load)?;
        let stored_keys = self.sender.shuffle(Step::Decide, MessageKind::StoredKeys);
        let matched_rows = self.sender.shuffle(Step::Decide, MessageKind::MatchedRows);
        for file in self.own_files() {
            load.run.resources.workers.check()?;
            if !load.ends_missing_keys && !ranges.iter().any(|range| reader.may_contain(file, range)) {
                continue;
            }
            constraints
                .read(&columns, (reader, file), |rows, keys| {
                    stored_keys.add(rows.columns(), self.key_owners(keys))
                })
                .await?;
            if merge::is_needed(load) {
                let search = merge::search_file(
                    load,
                    file,
                    |columns| reader.read(file, columns),
                    None,
                    |rows| {
                        let keys = rows.column(0).as_binary::<i32>().iter().flatten();
                        matched_rows.add(rows.columns(), keys.map(|key| self.key_owner(key)))
                    },
                );
                search.await?;
            }
        }
        stored_keys.flush().and_then(|()| matched_rows.flush())
    }

    pub(super) async fn decide(&mut self) -> Result<()> {
        let load = Arc::new(self.load.clone());
        let owns_all_keys = KeyColumns::of(&load).shared.is_empty();
        if owns_all_keys && self.index > 0 {
            return Ok(());
        }
        let mut checker = KeyPartitionChecker::new(load.clone());
        let mut decider =
            merge::is_needed(&load).then(|| KeyResolver::new(&load, self.state.merge.clone(), owns_all_keys));
        self.inbox.rows(MessageKind::StoredKeys).try_for_each(|rows| checker.add_stored(&rows?))?;
        if let Some(decider) = &decider {
            self.inbox.rows(MessageKind::MatchedRows).try_for_each(|rows| decider.add_stored(&rows?))?;
        }
        let failures = self.sender.shuffle(Step::Write, MessageKind::KeyFailures);
        let decide = checker.decide(
            &self.state,
            self.inbox.rows(MessageKind::KeyBatches),
            |chunk, accepted, key_failures| {
                send_to_origin(&failures, key_failures.columns())?;
                decider.iter_mut().try_for_each(|decider| decider.add(chunk, accepted))
            },
        );
        let flags = decide.await?;
        failures.flush()?;
        self.broadcast_flags(flags, &[Step::Rewrite, Step::Write])?;
        match decider {
            Some(decider) => self.merge(decider).await,
            None => Ok(()),
        }
    }

    async fn merge(&self, decider: KeyResolver<'_>) -> Result<()> {
        let shuffles = [
            (Step::Write, MessageKind::RowOutcomes),
            (Step::Write, MessageKind::Validity),
            (Step::Rewrite, MessageKind::Edits),
        ];
        let shuffles = shuffles.map(|(step, kind)| self.sender.shuffle(step, kind));
        let send = |BucketActions { outcomes: fates, validity, edits }| {
            send_to_origin(&shuffles[0], &fates)?;
            send_to_origin(&shuffles[1], &validity)?;
            shuffles[2].add(
                &edits,
                numbers(&edits[0]).iter().map(|&position| self.owner_of(merge::file_of(position))),
            )
        };
        let mut output = TaskOutput::default();
        output.written.merged = decider.decide(self.index == 0, send).await?;
        shuffles.iter().try_for_each(ShuffleWriter::flush)?;
        self.sender.report(Step::Conclude, MessageKind::TaskOutput, &output)
    }

    fn key_owners(&self, keys: &Keys) -> impl Iterator<Item = usize> {
        (0..keys.len()).map(|row| self.key_owner(keys.get(row)))
    }

    fn key_owner(&self, key: &[u8]) -> usize {
        ((u128::from(xxh3_64_with_seed(key, SEED)) * self.sender.task_count as u128) >> 64) as usize
    }
}

/// Sends each row back to the task that read it. The first column is a position, and is replaced with the row number
/// within that task.
pub(super) fn send_to_origin(shuffle: &ShuffleWriter, columns: &[ArrayRef]) -> Result<()> {
    let positions = numbers(&columns[0]);
    let mut columns = columns.to_vec();
    columns[0] = Arc::new(UInt64Array::from_iter_values(positions.iter().map(|at| at % (1 << ROW_BITS))));
    shuffle.add(&columns, positions.iter().map(|at| (at >> ROW_BITS) as usize))
}
