//! The statistics of one task, in a form that can be sent and combined.

use ingestia_core::outcome::Sample;
use ingestia_core::plan::Severity;
use serde::{Deserialize, Serialize};

use super::ViolationStats;
use super::top_k::CandidateList;

/// The serializable part of one task's [`ViolationStats`].
#[derive(Serialize, Deserialize)]
pub struct PartialStats {
    read: Vec<(usize, u64)>,
    filtered: Vec<(usize, u64)>,
    erased: Vec<(usize, u64)>,
    failed: Vec<((usize, usize), u64)>,
    /// For each check, in source order.
    samples: Vec<Vec<Sample>>,
    accepted: u64,
    /// The number of failed rows, by input and strictest severity.
    fates: Vec<((usize, Severity), u64)>,
    keyless: Option<(String, Option<u64>)>,
    commonest: Vec<(usize, CandidateList)>,
}

impl ViolationStats {
    pub fn partial_stats(&self) -> PartialStats {
        let counts = self.counts();
        PartialStats {
            read: Vec::from_iter(counts.read.clone()),
            filtered: Vec::from_iter(counts.filtered.clone()),
            erased: Vec::from_iter(counts.erased.clone()),
            failed: Vec::from_iter(counts.failed.clone()),
            samples: counts.samples.iter().map(|samples| samples.values().cloned().collect()).collect(),
            accepted: counts.accepted,
            fates: Vec::from_iter(counts.severities.clone()),
            keyless: counts.keyless.clone().map(|(_, file, line)| (file, line)),
            commonest: self.commonest.lock().take_lists(),
        }
    }

    /// Adds one task's statistics. Tasks must come in source order, and `sequence` is this task's index in that order.
    pub fn absorb(&self, sequence: u64, partial: PartialStats) {
        let mut counts = self.counts();
        partial.read.into_iter().for_each(|(input, rows)| *counts.read.entry(input).or_default() += rows);
        partial
            .filtered
            .into_iter()
            .for_each(|(input, rows)| *counts.filtered.entry(input).or_default() += rows);
        partial.erased.into_iter().for_each(|(input, rows)| *counts.erased.entry(input).or_default() += rows);
        partial.failed.into_iter().for_each(|(at, rows)| *counts.failed.entry(at).or_default() += rows);
        partial.fates.into_iter().for_each(|(at, rows)| *counts.severities.entry(at).or_default() += rows);
        counts.accepted += partial.accepted;
        for (check, samples) in partial.samples.into_iter().enumerate() {
            samples.into_iter().zip(0..).for_each(|(sample, at)| counts.keep(check, (sequence, at), sample));
        }
        counts.keyless =
            counts.keyless.take().or(partial.keyless.map(|(file, line)| ((sequence, 0), file, line)));
        self.commonest.lock().absorb(partial.commonest);
    }
}
