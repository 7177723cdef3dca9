//! The values that fail each check most often, found in bounded memory.
//!
//! A worker counts every failing value of its chunk. The chunks are then added in source order to a list of candidates,
//! so the result is the same at any thread count. A value's count is exact if it has been on that list since before the
//! list first overflowed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use arrow::array::Array;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use hashbrown::HashMap;
use indexmap::IndexMap;
use ingestia_core::outcome::CommonValue;
use ingestia_sources::scan::Chunk;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::ByCheck;
use crate::validate::registry::{Cells, CheckRegistry};
use crate::validate::validated::{Cause, Failure};

const CANDIDATES: usize = 256;
const SHOWN: usize = 10;
/// The values of a check that reads more columns hardly ever repeat.
const MOST_COLUMNS: usize = 4;

/// A hash of a value's full text. Only a prefix of the text itself is kept.
type Identity = u128;

#[derive(Default)]
pub(super) struct TopK {
    lists: BTreeMap<usize, CandidateList>,
    /// The chunks that arrived out of order, by sequence number.
    early: BTreeMap<u64, ChunkValues>,
    next_sequence: u64,
}

/// The values that failed each check in one chunk.
pub(super) type ChunkValues = Vec<(usize, ValueCounts)>;

pub(super) struct ValueCounts {
    /// For every value: how often it failed, and the index of its first failure.
    counts: HashMap<Identity, (u64, usize)>,
    /// The most frequent values.
    leaders: Vec<(Identity, Cells)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct CandidateList {
    /// Most frequent first. Ties keep their insertion order.
    candidates: Vec<(Identity, CommonValue)>,
    /// Whether the list has overflowed, so that some values were dropped.
    has_turned_away: bool,
}

pub(super) fn of_chunk(registry: &CheckRegistry, chunk: &Chunk, by_check: &ByCheck) -> ChunkValues {
    let seen = |(&check, failures): (&usize, &Vec<&Failure>)| {
        let columns = registry.open_columns(check);
        (1..=MOST_COLUMNS).contains(&columns.len()).then(|| {
            let identities = identities(chunk, &columns, failures);
            (check, ValueCounts::new(identities, |at| registry.cells(chunk, failures[at], &columns)))
        })
    };
    by_check.iter().filter_map(seen).collect()
}

fn identities<'a>(
    chunk: &'a Chunk,
    columns: &[usize],
    failures: &'a [&Failure],
) -> impl Iterator<Item = Identity> + use<'a> {
    const PLAIN: FormatOptions = FormatOptions::new();
    // Arrow's formatter is fast, but formats some distinct nested values identically.
    let writer = |&column: &usize| {
        let array: &dyn Array = &chunk.columns[column];
        (array, ArrayFormatter::try_new(array, &PLAIN).ok().filter(|_| !array.data_type().is_nested()))
    };
    let writers = columns.iter().map(writer).collect::<Vec<_>>();
    let mut text = String::new();
    failures.iter().map(move |failure| {
        let row = failure.row as usize;
        text.clear();
        for (array, formatter) in &writers {
            let start = text.len();
            let is_value = match (&failure.cause, formatter) {
                (Cause::Unreadable { value, .. }, _) => value.as_ref().map(|value| text.push_str(value)),
                (_, Some(formatter)) => {
                    array.is_valid(row).then(|| _ = formatter.value(row).write(&mut text))
                }
                (_, None) => ingestia_common::cast::text(*array, row).map(|value| text.push_str(&value)),
            };
            let length = text.len() - start;
            _ = write!(text, "{}{length};", if is_value.is_some() { '=' } else { '!' });
        }
        xxh3_128(text.as_bytes())
    })
}

impl ValueCounts {
    fn new(identities: impl Iterator<Item = Identity>, show: impl Fn(usize) -> Cells) -> Self {
        let mut counts = HashMap::new();
        identities.enumerate().for_each(|(at, identity)| counts.entry(identity).or_insert((0, at)).0 += 1);
        let mut ranked: Vec<_> =
            counts.iter().map(|(&identity, &(count, first))| (Reverse(count), first, identity)).collect();
        if ranked.len() > CANDIDATES {
            ranked.select_nth_unstable(CANDIDATES);
            ranked.truncate(CANDIDATES);
        }
        ranked.sort_unstable();
        Self {
            leaders: ranked.into_iter().map(|(_, first, identity)| (identity, show(first))).collect(),
            counts,
        }
    }
}

impl TopK {
    /// Adds one chunk's values. Returns the values that it has consumed, for the caller to drop.
    pub fn add(&mut self, chunk: u64, values: ChunkValues) -> Vec<ChunkValues> {
        self.early.insert(chunk, values);
        let mut spent = Vec::new();
        while let Some(values) = self.early.remove(&self.next_sequence) {
            spent.push(self.fold(values));
            self.next_sequence += 1;
        }
        spent
    }

    fn fold(&mut self, mut values: ChunkValues) -> ChunkValues {
        values.iter_mut().for_each(|(check, seen)| self.lists.entry(*check).or_default().add(seen));
        values
    }

    /// Adds the chunks that are still waiting. After a failure, an earlier chunk may never arrive.
    fn fold_rest(&mut self) {
        std::mem::take(&mut self.early).into_values().for_each(|values| drop(self.fold(values)));
    }

    pub fn take_lists(&mut self) -> Vec<(usize, CandidateList)> {
        self.fold_rest();
        Vec::from_iter(std::mem::take(&mut self.lists))
    }

    /// Adds the lists of the rows that follow.
    pub fn absorb(&mut self, lists: Vec<(usize, CandidateList)>) {
        lists.into_iter().for_each(|(check, list)| self.lists.entry(check).or_default().absorb(list));
    }

    /// Returns the most frequent values if any value repeats, and the number of distinct values if it is known.
    pub fn of(&mut self, check: usize) -> (Vec<CommonValue>, Option<u64>) {
        self.fold_rest();
        let Some(CandidateList { candidates, has_turned_away }) = self.lists.get(&check) else {
            return Default::default();
        };
        let repeats = candidates.first().is_some_and(|(_, common)| common.count > 1);
        let shown = candidates.iter().take(if repeats { SHOWN } else { 0 }).map(|(_, common)| common.clone());
        // After an overflow, a count of one is not meaningful.
        let shown = shown.filter(|common| common.count > 1 || !has_turned_away);
        (shown.collect(), (!has_turned_away).then_some(candidates.len() as u64))
    }
}

impl CandidateList {
    fn add(&mut self, seen: &mut ValueCounts) {
        for (identity, common) in &mut self.candidates {
            common.count += seen.counts.remove(&*identity).map_or(0, |(count, _)| count);
        }
        for (identity, values) in seen.leaders.drain(..) {
            let Some((count, _)) = seen.counts.remove(&identity) else { continue };
            let mut common = CommonValue::default();
            (common.values, common.count, common.exact) = (values, count, !self.has_turned_away);
            self.candidates.push((identity, common));
        }
        self.rank(!seen.counts.is_empty());
    }

    fn absorb(&mut self, next: Self) {
        let mut others: IndexMap<_, _> = next.candidates.into_iter().collect();
        for (identity, common) in &mut self.candidates {
            let other = others.shift_remove(&*identity);
            common.count += other.as_ref().map_or(0, |other| other.count);
            common.exact &= other.map_or(!next.has_turned_away, |other| other.exact);
        }
        others.values_mut().for_each(|other| other.exact &= !self.has_turned_away);
        self.candidates.extend(others);
        self.rank(next.has_turned_away);
    }

    fn rank(&mut self, turned_away: bool) {
        self.candidates.sort_by_key(|(_, common)| Reverse(common.count));
        self.has_turned_away |= turned_away || self.candidates.len() > CANDIDATES;
        self.candidates.truncate(CANDIDATES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn most_frequent(chunks: &[Vec<u128>], order: &[usize]) -> (Vec<CommonValue>, Option<u64>) {
        let mut commonest = TopK::default();
        for &chunk in order {
            let show = |at: usize| Cells::from([(chunks[chunk][at].to_string(), None)]);
            commonest.add(chunk as u64, vec![(0, ValueCounts::new(chunks[chunk].iter().copied(), show))]);
        }
        commonest.of(0)
    }

    #[test]
    fn counts_are_true_in_any_order_of_chunks() {
        let mut bounds = 0;
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let range = [5, 200, 400, 5000][seed as usize % 4];
            // The value 1,000,000 is rare at first, and then the commonest.
            let mut value =
                |chunk| if random.u32(..8) + 5 < chunk { 1_000_000 } else { random.u128(..range) };
            let mut chunks: Vec<Vec<_>> =
                (0..8).map(|chunk| (0..500).map(|_| value(chunk)).collect()).collect();
            chunks[0].push(1_000_000);
            let mut order: Vec<_> = (0..chunks.len()).collect();
            let (values, distinct) = most_frequent(&chunks, &order);
            random.shuffle(&mut order);
            assert_eq!(most_frequent(&chunks, &order), (values.clone(), distinct), "seed {seed}");

            let mut truth = BTreeMap::<String, u64>::new();
            chunks.iter().flatten().for_each(|value| *truth.entry(value.to_string()).or_default() += 1);
            assert_eq!(distinct, (truth.len() <= CANDIDATES).then_some(truth.len() as u64), "seed {seed}");
            assert!(range < 200 || values[0].values.contains_key("1000000"), "seed {seed}");
            for CommonValue { values, count, exact, .. } in values {
                let truth = truth[values.first().unwrap().0];
                assert!(if exact { count == truth } else { count <= truth }, "seed {seed}");
                bounds += u32::from(count < truth);
            }
        }
        assert!(bounds > 0, "no case had too many values");
    }
}
