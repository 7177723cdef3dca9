//! The steps that decide keys: all rows that could meet go to one task, and its rulings go back to theirs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use ingestia_common::error::Result;
use ingestia_common::keys::Keys;
use ingestia_common::partitioned_spill::numbers;
use ingestia_pipeline::exec::{Done, Pipeline};
use ingestia_pipeline::merge::{self, Decider, Ruling};
use ingestia_pipeline::validate::{Bench, KeyColumns, StoredClaims};
use ingestia_table::delta::Bounds;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Task;
use crate::exchange::{Kind, Sack};
use crate::steps::Step;

/// A row's position is its share's number, followed by so many bits for its number in that share.
const ROW_BITS: u32 = 40;

/// Not that of the buckets within a task, which would else be all but one empty.
const SEED: u64 = 0x5EED;

type Ranges = Vec<(usize, Bounds)>;

impl Task {
    pub(super) async fn read_keys(&self) -> Result<()> {
        let (job, sack) = (self.shared(self.own_share()), self.post.sack(Step::Decide, Kind::SlimRows));
        let (shared, searches) = (KeyColumns::of(&job).shared, Step::chain(&job).contains(&Step::Search));
        let (pipeline, mut ranges) = (Pipeline::of_task(&job, self.state.clone(), None), None::<Ranges>);
        let read = pipeline.check.read_keys((self.share as u64) << ROW_BITS, |slim| {
            if shared.is_empty() {
                return sack.add(slim.rows.columns(), std::iter::repeat_n(0, slim.rows.num_rows()));
            }
            if searches && slim.rows.num_rows() > 0 {
                let mut wider = Bounds::of_columns(&slim.columns, &shared);
                let before = wider.iter_mut().zip(ranges.take().into_iter().flatten());
                before.for_each(|((_, own), (_, before))| *own = before.and(own.clone()));
                ranges = Some(wider);
            }
            sack.add(slim.rows.columns(), self.deciders(&Keys::of(&slim.columns, &shared)?))
        });
        let (trail, news) = read.await?;
        sack.flush()?;
        ranges.iter().try_for_each(|ranges| self.post.tell_all(Step::Search, Kind::KeyRanges, ranges))?;
        self.post.report(Step::Write, Kind::Trail, &trail)?;
        self.spread(news, &[Step::Rewrite, Step::Write])
    }

    pub(super) async fn search(&mut self) -> Result<()> {
        let ranges = self.inbox.values::<Ranges>(Kind::KeyRanges).collect::<Result<Vec<_>>>()?;
        let (job, Some(view)) = (&self.job, self.job.survivors()) else { return Ok(()) };
        let (columns, claims) = (KeyColumns::of(job), StoredClaims::new(job)?);
        let (held, found) =
            (self.post.sack(Step::Decide, Kind::StoredKeys), self.post.sack(Step::Decide, Kind::FoundRows));
        for file in self.own_files() {
            job.run.work.crew.check()?;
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
            Bench::new(job.clone()),
            merge::is_needed(&job).then(|| Decider::new(&job, self.state.merge.clone(), gets_all)),
        );
        self.inbox.rows(Kind::StoredKeys).try_for_each(|rows| bench.add_stored(&rows?))?;
        if let Some(decider) = &decider {
            self.inbox.rows(Kind::FoundRows).try_for_each(|rows| decider.add_stored(&rows?))?;
        }
        let failures = self.post.sack(Step::Write, Kind::KeyFailures);
        let decide =
            bench.decide(&self.state, self.inbox.rows(Kind::SlimRows), |chunk, accepted, rulings| {
                send_home(&failures, rulings.columns())?;
                decider.iter_mut().try_for_each(|decider| decider.add(chunk, accepted))
            });
        let news = decide.await?;
        failures.flush()?;
        self.spread(news, &[Step::Rewrite, Step::Write])?;
        match decider {
            Some(decider) => self.merge(decider).await,
            None => Ok(()),
        }
    }

    async fn merge(&self, decider: Decider<'_>) -> Result<()> {
        let sacks = [(Step::Write, Kind::Fates), (Step::Write, Kind::Validity), (Step::Rewrite, Kind::Edits)];
        let sacks = sacks.map(|(step, kind)| self.post.sack(step, kind));
        let send = |Ruling { fates, validity, edits }| {
            send_home(&sacks[0], &fates)?;
            send_home(&sacks[1], &validity)?;
            sacks[2].add(&edits, numbers(&edits[0]).iter().map(|&place| self.owner_of(merge::file_of(place))))
        };
        let mut done = Done::default();
        done.written.merged = decider.decide(self.share == 0, send).await?;
        sacks.iter().try_for_each(Sack::flush)?;
        self.post.report(Step::Conclude, Kind::Done, &done)
    }

    fn deciders(&self, keys: &Keys) -> impl Iterator<Item = usize> {
        (0..keys.len()).map(|row| self.decider(keys.get(row)))
    }

    fn decider(&self, key: &[u8]) -> usize {
        ((u128::from(xxh3_64_with_seed(key, SEED)) * self.post.shares as u128) >> 64) as usize
    }
}

/// Sends rows whose first column is a position to that row's share, where it is the row's number.
pub(super) fn send_home(sack: &Sack, columns: &[ArrayRef]) -> Result<()> {
    let (positions, mut columns) = (numbers(&columns[0]), columns.to_vec());
    columns[0] = Arc::new(UInt64Array::from_iter_values(positions.iter().map(|at| at % (1 << ROW_BITS))));
    sack.add(&columns, positions.iter().map(|at| (at >> ROW_BITS) as usize))
}
