//! Counts and samples. Chunks may be counted in any order, and the result is the same.

use std::collections::BTreeMap;

use ingestia_core::outcome::{RuleResult, Sample};
use ingestia_core::plan::Severity;
use parking_lot::{Mutex, MutexGuard};

use super::judged::Judged;
use super::roster::Roster;
use crate::job::Job;

const SAMPLES: usize = 10;

pub(super) struct Tally(Mutex<Counts>);

#[derive(Default)]
pub(super) struct Counts {
    /// The rows of each input.
    pub read: BTreeMap<usize, u64>,
    /// The failures of each check in each input.
    pub failed: BTreeMap<(usize, usize), u64>,
    /// For each check, its first failures by chunk and row.
    pub samples: Vec<BTreeMap<(u64, u32), Sample>>,
    pub accepted: u64,
    quarantined: u64,
    skipped: u64,
    /// In a snapshot: the first row whose key could not be read, with its file and line.
    pub keyless: Option<((u64, usize), String, Option<u64>)>,
    doomed: bool,
}

/// Where the rows went, as far as the checks decide it.
#[derive(Default)]
pub(crate) struct Totals {
    pub read: BTreeMap<usize, u64>,
    pub accepted: u64,
    pub quarantined: u64,
    pub skipped: u64,
    pub rules: Vec<RuleResult>,
}

impl Tally {
    pub fn new(roster: &Roster) -> Self {
        Self(Mutex::new(Counts { samples: vec![BTreeMap::new(); roster.entries.len()], ..Counts::default() }))
    }

    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock()
    }

    /// Whether the run will be rejected, so that the rest is only read and counted.
    pub fn is_doomed(&self) -> bool {
        self.0.lock().doomed
    }

    pub fn count(
        &self,
        job: &Job,
        roster: &Roster,
        judged: &Judged,
        place: impl Fn(usize) -> (String, Option<u64>),
    ) {
        let chunk = &judged.chunk;
        let mut counts = self.0.lock();
        *counts.read.entry(chunk.file).or_default() += chunk.len() as u64;
        counts.accepted += chunk.len() as u64;
        for (row, failures) in judged.failures_by_row() {
            counts.accepted -= u64::from(!judged.is_accepted(row));
            match judged.fates[row] {
                Some(Severity::Error) => counts.doomed = true,
                Some(Severity::Quarantine) => counts.quarantined += 1,
                Some(Severity::Skip) => counts.skipped += 1,
                Some(Severity::Warn) | None => {}
            }
            for failure in failures {
                counts.note(failure.check, chunk.file, (chunk.sequence, failure.row), || {
                    let mut sample = Sample::default();
                    (sample.file, sample.line) = place(row);
                    (sample.message, sample.values) =
                        (roster.violation(failure).1, roster.values(chunk, failure));
                    sample
                });
            }
            let position = (chunk.sequence, row);
            if job.reads_snapshots()
                && job.key.iter().any(|&column| chunk.columns[column].is_null(row))
                && counts.keyless.as_ref().is_none_or(|(first, ..)| position < *first)
            {
                let (file, line) = place(row);
                (counts.keyless, counts.doomed) = (Some((position, file, line)), true);
            }
        }
    }

    pub fn totals(&self, roster: &Roster) -> Totals {
        let counts = self.0.lock();
        let rules = roster.entries.iter().enumerate().filter_map(|(check, entry)| {
            let (failed, samples) =
                (counts.failures_of(check).map(|(_, count)| count).sum(), &counts.samples[check]);
            (failed > 0 || roster.is_declared(check)).then(|| {
                RuleResult::new(
                    entry.name.clone(),
                    entry.severity,
                    failed,
                    samples.values().cloned().collect(),
                )
            })
        });
        let Counts { accepted, quarantined, skipped, .. } = *counts;
        Totals { read: counts.read.clone(), accepted, quarantined, skipped, rules: rules.collect() }
    }
}

impl Counts {
    pub fn note(
        &mut self,
        check: usize,
        input: usize,
        position: (u64, u32),
        sample: impl FnOnce() -> Sample,
    ) {
        *self.failed.entry((check, input)).or_default() += 1;
        let samples = &mut self.samples[check];
        if samples.len() < SAMPLES || samples.last_key_value().is_some_and(|(last, _)| position < *last) {
            samples.insert(position, sample());
            if samples.len() > SAMPLES {
                samples.pop_last();
            }
        }
    }

    /// How often a check failed in each input.
    pub fn failures_of(&self, check: usize) -> impl Iterator<Item = (usize, u64)> {
        self.failed.range((check, 0)..(check + 1, 0)).map(|(&(_, input), &count)| (input, count))
    }
}
