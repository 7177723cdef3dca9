//! What key resolution reveals about a run's inputs: whether a snapshot is old or truncated, and whether the order of
//! the inputs is in doubt.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::decide::{Event, Key, Version, Versions};

/// Observations about the inputs, which are checked before the run commits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputObservations {
    /// The statistics by input index. Empty unless the run has snapshots.
    snapshots: BTreeMap<usize, SnapshotStats>,
    /// With snapshots: the keys that had a current row before the run.
    pub current_at_start: u64,
    /// In scd2: the keys that had a current row before the run, and have none after it.
    pub closed: u64,
    /// In scd2: the number of stored versions that are removed because the mirrored source has gone back before them.
    pub withdrawn: u64,
    /// Two inputs that set a key differently, where the first may be the newer.
    pub clash: Option<(usize, usize)>,
    /// A changed file whose row overrules a later file's.
    pub undoing: Option<usize>,
}

/// How one snapshot compares with the table as the earlier inputs leave it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SnapshotStats {
    pub has_older: bool,
    pub has_newer: bool,
    /// The number of keys to which the snapshot gives a current row. `ended` counts the keys whose current row it ends.
    pub begun: u64,
    pub ended: u64,
    /// The snapshot's greatest version, as text.
    pub greatest: Option<String>,
}

impl InputObservations {
    pub fn snapshot(&self, input: usize) -> SnapshotStats {
        self.snapshots.get(&input).cloned().unwrap_or_default()
    }

    pub(super) fn add_snapshots(&mut self, all: impl Iterator<Item = (usize, SnapshotStats)>) {
        for (input, more) in all {
            let own = self.snapshots.entry(input).or_default();
            own.has_older |= more.has_older;
            own.has_newer |= more.has_newer;
            own.begun += more.begun;
            own.ended += more.ended;
            own.greatest = own.greatest.take().or(more.greatest);
        }
    }

    /// Adds the observations of other keys. The first of several conflicts is reported, however the keys were
    /// partitioned.
    pub(super) fn absorb(&mut self, other: Self) {
        self.add_snapshots(other.snapshots.into_iter());
        self.current_at_start += other.current_at_start;
        self.closed += other.closed;
        self.withdrawn += other.withdrawn;
        self.clash = self.clash.into_iter().chain(other.clash).min();
        self.undoing = self.undoing.into_iter().chain(other.undoing).min();
    }
}

/// Collects the [`SnapshotStats`] of one bucket by following each key through the snapshots.
pub(super) struct SnapshotTracker {
    pub stats: Vec<SnapshotStats>,
    pub current_at_start: u64,
    /// In scd2 a closed key is still stored.
    pub is_history: bool,
}

impl SnapshotTracker {
    pub fn follow(&mut self, key: &Key, versions: &Versions, input_of: impl Fn(&Event) -> usize) {
        let mut stored = versions.max(key.stored.iter().map(|stored| stored.version));
        let mut is_current = key.stored.iter().any(|stored| stored.end.is_none());
        let mut closed =
            versions.max(key.stored.iter().filter_map(|stored| stored.end)).filter(|_| !is_current);
        self.current_at_start += u64::from(is_current);
        for events in key.events.chunk_by(|a, b| input_of(a) == input_of(b)) {
            let stats = &mut self.stats[input_of(&events[0])];
            let was_current = is_current;
            let rows =
                events.iter().filter_map(|event| Some((event.row()?, matches!(event, Event::Upsert(_)))));
            let newest: Option<(Version, bool)> = rows.max_by(|a, b| versions.cmp(a.0, b.0));
            match newest
                .map(|(row, is_upsert)| (stored.map(|stored| versions.cmp(row, stored)), row, is_upsert))
            {
                Some((Some(std::cmp::Ordering::Less), ..)) => stats.has_older = true,
                Some((against_stored, row, is_upsert)) => {
                    // A version from before the key was closed does not count as newer, even if the table never had
                    // it.
                    stats.has_newer |= against_stored.is_some_and(|order| order.is_gt())
                        && closed.is_none_or(|closed| versions.cmp(row, closed).is_gt());
                    (stored, is_current, closed) = (Some(row), is_upsert, None);
                }
                None => {
                    if let Event::Missing(_, when) = events[0]
                        && is_current
                    {
                        closed = when;
                    }
                    is_current = false;
                }
            }
            stats.begun += u64::from(is_current && !was_current);
            stats.ended += u64::from(was_current && !is_current);
            stored = stored.filter(|_| is_current || self.is_history);
        }
    }
}
