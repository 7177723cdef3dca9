//! The steps that decide keys: all rows that could meet go to one task, and its rulings go back to theirs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use ingestia_common::error::Result;
use ingestia_common::keys::Keys;
use ingestia_common::partitioned_spill::numbers;
use ingestia_pipeline::exec::{Pipeline, TaskOutput};
use ingestia_pipeline::merge::{self, BucketActions, Decider};
use ingestia_pipeline::validate::{KeyColumns, KeyPartitionChecker, StoredKeys};
use ingestia_table::delta::Bounds;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Task;
use crate::exchange::{Kind, ShuffleWriter};
use crate::steps::Step;

/// A row's position is its share's number, followed by so many bits for its number in that share.
const ROW_BITS: u32 = 40;

/// Not that of the buckets within a task, which would else be all but one empty.
const SEED: u64 = 0x5EED;

type Ranges = Vec<(usize, Bounds)>;

impl Task {
    pub(super) async fn read_keys(&self) -> Result<()> {
        let (job, shuffle) =
            (self.shared(self.own_share()), self.sender.shuffle(Step::Decide, Kind::SlimRows));
        let (shared, searches) = (KeyColumns::of(&job).shared, Step::chain(&job).contains(&Step::Search));
        let (pipeline, mut ranges) = (Pipeline::of_task(&job, self.state.clone(), None), None::<Ranges>);
        let read = pipeline.check.read_keys((self.share as u64) << ROW_BITS, |key_batch| {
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
            shuffle.add(key_batch.rows.columns(), self.deciders(&Keys::of(&key_batch.columns, &shared)?))
        });
        let (checksum, flags) = read.await?;
        shuffle.flush()?;
        ranges.iter().try_for_each(|ranges| self.sender.tell_all(Step::Search, Kind::KeyRanges, ranges))?;
        self.sender.report(Step::Write, Kind::Trail, &checksum)?;
        self.spread(flags, &[Step::Rewrite, Step::Write])
    }

    pub(super) async fn search(&mut self) -> Result<()> {
        let ranges = self.inbox.values::<Ranges>(Kind::KeyRanges).collect::<Result<Vec<_>>>()?;
        let (job, Some(view)) = (&self.job, self.job.survivors()) else { return Ok(()) };
        let (columns, claims) = (KeyColumns::of(job), StoredKeys::new(job)?);
        let (held, found) = (
            self.sender.shuffle(Step::Decide, Kind::StoredKeys),
            self.sender.shuffle(Step::Decide, Kind::FoundRows),
        );
        for file in self.own_files() {
            job.run.resources.workers.check()?;
            if !job.ends_missing_keys && !ranges.iter().any(|range| view.may_hold(file, range)) {
                continue;
            }
            claims
                .read(&columns, (view, file), |rows, keys| held.add(rows.columns(), self.deciders(keys)))
                .await?;
            if merge::is_needed(job) {
                let search = merge::search_file(job, (view, file), None, |rows| {
                    let keys = rows.column(0).as_binary::<i32>().iter().flatten();
                    found.add(rows.columns(), keys.map(|key| self.decider(key)))
                });
                search.await?;
            }
        }
        held.flush().and_then(|()| found.flush())
    }

    pub(super) async fn decide(&mut self) -> Result<()> {
        let job = Arc::new(self.job.clone());
        let gets_all = KeyColumns::of(&job).shared.is_empty();
        if gets_all && self.share > 0 {
            return Ok(());
        }
        let (mut bench, mut decider) = (
            KeyPartitionChecker::new(job.clone()),
            merge::is_needed(&job).then(|| Decider::new(&job, self.state.merge.clone(), gets_all)),
        );
        self.inbox.rows(Kind::StoredKeys).try_for_each(|rows| bench.add_stored(&rows?))?;
        if let Some(decider) = &decider {
            self.inbox.rows(Kind::FoundRows).try_for_each(|rows| decider.add_stored(&rows?))?;
        }
        let failures = self.sender.shuffle(Step::Write, Kind::KeyFailures);
        let decide =
            bench.decide(&self.state, self.inbox.rows(Kind::SlimRows), |chunk, accepted, key_failures| {
                send_home(&failures, key_failures.columns())?;
                decider.iter_mut().try_for_each(|decider| decider.add(chunk, accepted))
            });
        let flags = decide.await?;
        failures.flush()?;
        self.spread(flags, &[Step::Rewrite, Step::Write])?;
        match decider {
            Some(decider) => self.merge(decider).await,
            None => Ok(()),
        }
    }

    async fn merge(&self, decider: Decider<'_>) -> Result<()> {
        let shuffles =
            [(Step::Write, Kind::Fates), (Step::Write, Kind::Validity), (Step::Rewrite, Kind::Edits)];
        let shuffles = shuffles.map(|(step, kind)| self.sender.shuffle(step, kind));
        let send = |BucketActions { fates, validity, edits }| {
            send_home(&shuffles[0], &fates)?;
            send_home(&shuffles[1], &validity)?;
            shuffles[2]
                .add(&edits, numbers(&edits[0]).iter().map(|&place| self.owner_of(merge::file_of(place))))
        };
        let mut done = TaskOutput::default();
        done.written.merged = decider.decide(self.share == 0, send).await?;
        shuffles.iter().try_for_each(ShuffleWriter::flush)?;
        self.sender.report(Step::Conclude, Kind::Done, &done)
    }

    fn deciders(&self, keys: &Keys) -> impl Iterator<Item = usize> {
        (0..keys.len()).map(|row| self.decider(keys.get(row)))
    }

    fn decider(&self, key: &[u8]) -> usize {
        ((u128::from(xxh3_64_with_seed(key, SEED)) * self.sender.shares as u128) >> 64) as usize
    }
}

/// Sends rows whose first column is a position to that row's share, where it is the row's number.
pub(super) fn send_home(shuffle: &ShuffleWriter, columns: &[ArrayRef]) -> Result<()> {
    let (positions, mut columns) = (numbers(&columns[0]), columns.to_vec());
    columns[0] = Arc::new(UInt64Array::from_iter_values(positions.iter().map(|at| at % (1 << ROW_BITS))));
    shuffle.add(&columns, positions.iter().map(|at| (at >> ROW_BITS) as usize))
}
