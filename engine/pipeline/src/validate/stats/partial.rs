//! The statistics of one task, in a form that can be sent and combined.

use ingestia_core::outcome::Sample;
use ingestia_core::plan::Severity;
use serde::{Deserialize, Serialize};

use super::ViolationStats;
use super::top_k::List;

/// The serializable part of one task's [`ViolationStats`].
#[derive(Serialize, Deserialize)]
pub struct PartialStats {
    read: Vec<(usize, u64)>,
    erased: Vec<(usize, u64)>,
    failed: Vec<((usize, usize), u64)>,
    /// For each check, in source order.
    samples: Vec<Vec<Sample>>,
    accepted: u64,
    /// The number of failed rows, by input and strictest severity.
    fates: Vec<((usize, Severity), u64)>,
    keyless: Option<(String, Option<u64>)>,
    commonest: Vec<(usize, List)>,
}

impl ViolationStats {
    pub fn sheet(&self) -> PartialStats {
        let counts = self.counts();
        PartialStats {
            read: Vec::from_iter(counts.read.clone()),
            erased: Vec::from_iter(counts.erased.clone()),
            failed: Vec::from_iter(counts.failed.clone()),
            samples: counts.samples.iter().map(|samples| samples.values().cloned().collect()).collect(),
            accepted: counts.accepted,
            fates: Vec::from_iter(counts.fates.clone()),
            keyless: counts.keyless.clone().map(|(_, file, line)| (file, line)),
            commonest: self.commonest.lock().take_lists(),
        }
    }

    /// Adds one task's statistics. Tasks must come in source order, and `sequence` is this task's index in that order.
    pub fn absorb(&self, turn: u64, sheet: PartialStats) {
        let mut counts = self.counts();
        sheet.read.into_iter().for_each(|(input, rows)| *counts.read.entry(input).or_default() += rows);
        sheet.erased.into_iter().for_each(|(input, rows)| *counts.erased.entry(input).or_default() += rows);
        sheet.failed.into_iter().for_each(|(at, rows)| *counts.failed.entry(at).or_default() += rows);
        sheet.fates.into_iter().for_each(|(at, rows)| *counts.fates.entry(at).or_default() += rows);
        counts.accepted += sheet.accepted;
        for (check, samples) in sheet.samples.into_iter().enumerate() {
            samples.into_iter().zip(0..).for_each(|(sample, at)| counts.keep(check, (turn, at), sample));
        }
        counts.keyless = counts.keyless.take().or(sheet.keyless.map(|(file, line)| ((turn, 0), file, line)));
        self.commonest.lock().absorb(sheet.commonest);
    }
}
