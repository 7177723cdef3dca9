//! The time at which each snapshot closes the keys that it lacks.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, make_comparator};
use ingestia_common::cast;
use ingestia_common::error::Result;
use ingestia_core::plan::WriteMode;

use super::decide::{Version, VersionsBuilder};
use super::observed::SnapshotStats;
use crate::context::{LoadContext, typed_time};

pub(super) struct SnapshotTimes {
    /// For each input, one value of the version's type. Only scd2 has times. Empty if the run has no snapshot.
    times: Vec<Option<ArrayRef>>,
    greatest: BTreeMap<usize, ArrayRef>,
}

impl SnapshotTimes {
    /// `peaks` lists versions with their input index, and includes each snapshot's greatest version.
    pub fn new(load: &LoadContext, peaks: Vec<(usize, ArrayRef)>) -> Result<Self> {
        let mut greatest = BTreeMap::<_, ArrayRef>::new();
        for (input, peak) in peaks {
            let known = greatest.entry(input).or_insert_with(|| peak.clone());
            if make_comparator(&peak, known, Default::default())?(0, 0).is_gt() {
                *known = peak;
            }
        }
        let read = load.snapshot_times.lock();
        let time = |at: usize| {
            let role = &load.inputs[at].role;
            let typed = |text: &String| typed_time(&load.table.plan, text);
            let known = read.get(&at).or(role.time.as_ref()).and_then(typed);
            known
                .or_else(|| greatest.get(&at).cloned())
                .or_else(|| role.time_if_empty.as_ref().and_then(typed))
        };
        let inputs = 0..if load.ends_missing_keys { load.inputs.len() } else { 0 };
        let times = inputs
            .map(|at| (load.table.plan.write_mode == WriteMode::Scd2).then(|| time(at)).flatten())
            .collect();
        Ok(Self { times, greatest })
    }

    pub fn greatest(&self) -> impl Iterator<Item = (usize, SnapshotStats)> {
        let stats =
            |version: &ArrayRef| SnapshotStats { greatest: cast::text(version, 0), ..Default::default() };
        self.greatest.iter().map(move |(&input, version)| (input, stats(version)))
    }

    /// Adds each input's time to a bucket's versions, and returns their indices.
    pub fn add_to(&self, builder: &mut VersionsBuilder) -> Vec<Option<Version>> {
        self.times.iter().map(|time| time.as_ref().map(|time| builder.add(time))).collect()
    }
}
