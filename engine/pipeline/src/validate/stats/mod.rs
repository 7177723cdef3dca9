//! Counts and samples the failures of a run. The result does not depend on the order in which chunks are counted.
//!
//! A worker processes its chunk's failures on its own, and locks [`ViolationStats`] only to add its results. [`Totals`]
//! is the final summary.

mod lines;
mod partial;
mod top_k;
mod totals;

use std::collections::BTreeMap;

use ingestia_core::outcome::Sample;
use ingestia_core::plan::Severity;
use parking_lot::{Mutex, MutexGuard};

use self::lines::Lines;
pub use self::partial::PartialStats;
use self::top_k::TopK;
pub use self::totals::Totals;
use super::registry::CheckRegistry;
use super::validated::{Failure, ValidatedChunk};
use crate::context::LoadContext;

const SAMPLES: usize = 10;

/// The failure counts, samples and most frequent failing values of a run.
pub struct ViolationStats {
    /// Whether rows may be skipped because their values were erased.
    skips_erased: bool,
    counts: Mutex<Counts>,
    commonest: Mutex<TopK>,
    lines: Lines,
}

/// The row and failure counts of a run.
#[derive(Default)]
pub struct Counts {
    /// The number of rows read from each input, without the filtered ones.
    pub read: BTreeMap<usize, u64>,
    filtered: BTreeMap<usize, u64>,
    /// The number of an increment's rows that were read again only because of its overlap.
    pub overlap: u64,
    /// The rows of each input that were skipped because they had been erased.
    pub erased: BTreeMap<usize, u64>,
    /// The number of failures, by check and input.
    pub failed: BTreeMap<(usize, usize), u64>,
    /// For each check, its first failures by chunk and row.
    pub samples: Vec<BTreeMap<(u64, u32), Sample>>,
    pub accepted: u64,
    /// The number of failed rows, by input and strictest severity.
    severities: BTreeMap<(usize, Severity), u64>,
    /// The failures of whole files and of the run, until they are logged.
    noted: Vec<(usize, Sample)>,
    /// In a snapshot: the first row whose key could not be read, with its file and line.
    pub keyless: Option<((u64, usize), String, Option<u64>)>,
    rejected: bool,
}

/// The file and line that a row of a chunk is reported at.
trait Locate: Fn(usize) -> (String, Option<u64>) {}
impl<F: Fn(usize) -> (String, Option<u64>)> Locate for F {}

/// A chunk's failures under each check, in the order of their rows.
type ByCheck<'a> = BTreeMap<usize, Vec<&'a Failure>>;

impl ViolationStats {
    pub fn new(load: &LoadContext, registry: &CheckRegistry, skips_erased: bool) -> Self {
        let samples = vec![BTreeMap::new(); registry.entries.len()];
        let counts = Counts { samples, rejected: load.flags().rejected, ..Counts::default() };
        Self {
            skips_erased,
            counts: Mutex::new(counts),
            commonest: Mutex::default(),
            lines: Lines::new(load),
        }
    }

    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock()
    }

    /// Whether the run will be rejected, so that the rest is only read and counted.
    pub fn is_rejected(&self) -> bool {
        self.counts().rejected
    }

    pub fn count(
        &self,
        load: &LoadContext,
        registry: &CheckRegistry,
        validated: &ValidatedChunk,
        locate: impl Fn(usize) -> (String, Option<u64>),
    ) {
        let chunk = &validated.chunk;
        let mut by_check = ByCheck::new();
        validated
            .failures
            .iter()
            .for_each(|failure| by_check.entry(failure.check).or_default().push(failure));
        self.add_up(load, validated, &by_check, &locate);
        for (&check, failures) in &by_check {
            self.sample(registry, validated, check, failures, &locate);
        }
        let values = top_k::of_chunk(registry, chunk, &by_check);
        // The consumed values are dropped outside the lock.
        let _spent = self.commonest.lock().add(chunk.sequence, values);
        self.lines.write_rows(registry, validated, &locate);
    }

    fn add_up(
        &self,
        load: &LoadContext,
        validated: &ValidatedChunk,
        by_check: &ByCheck,
        locate: &impl Locate,
    ) {
        let chunk = &validated.chunk;
        let failed_rows = || validated.failures_by_row().map(|(row, _)| row);
        let mut severities = BTreeMap::<_, u64>::new();
        failed_rows()
            .filter_map(|row| validated.severities[row])
            .for_each(|severity| *severities.entry(severity).or_default() += 1);
        let is_keyless =
            |&row: &usize| load.table.key.iter().any(|&column| chunk.columns[column].is_null(row));
        let keyless = load.reads_snapshots().then(|| failed_rows().find(is_keyless)).flatten();
        let skipped = validated.severities.iter().filter(|severity| **severity == Some(Severity::Skip));
        let erased = self
            .skips_erased
            .then(|| skipped.count() as u64 - severities.get(&Severity::Skip).copied().unwrap_or_default());

        let mut counts = self.counts();
        *counts.read.entry(chunk.file).or_default() += chunk.len() as u64;
        counts.accepted += chunk.len() as u64;
        if chunk.filtered > 0 {
            *counts.filtered.entry(chunk.file).or_default() += chunk.filtered;
        }
        if let Some(rows) = erased.filter(|&rows| rows > 0) {
            *counts.erased.entry(chunk.file).or_default() += rows;
            counts.accepted -= rows;
        }
        for (severity, rows) in severities {
            *counts.severities.entry((chunk.file, severity)).or_default() += rows;
            counts.accepted -= if severity > Severity::Warn { rows } else { 0 };
            counts.rejected |= severity == Severity::Error;
        }
        for (&check, failures) in by_check {
            *counts.failed.entry((check, chunk.file)).or_default() += failures.len() as u64;
        }
        if let Some(row) = keyless
            && counts.keyless.as_ref().is_none_or(|(first, ..)| (chunk.sequence, row) < *first)
        {
            let (file, line) = locate(row);
            (counts.keyless, counts.rejected) = (Some(((chunk.sequence, row), file, line)), true);
        }
    }

    fn sample(
        &self,
        registry: &CheckRegistry,
        validated: &ValidatedChunk,
        check: usize,
        failures: &[&Failure],
        locate: &impl Locate,
    ) {
        let chunk = &validated.chunk;
        let earlier = self.counts().samples[check].range(..(chunk.sequence, 0)).count();
        for failure in failures.iter().take(SAMPLES - earlier) {
            let mut sample = Sample::default();
            (sample.file, sample.line) = locate(failure.row as usize);
            (sample.message, sample.values) =
                (registry.violation(failure).1, registry.values(chunk, failure));
            sample.row = registry.row(chunk, failure, validated.failures_of(failure.row));
            self.counts().keep(check, (chunk.sequence, failure.row), sample);
        }
    }
}

impl Counts {
    /// Counts a failure of a whole file or of the run.
    pub fn note(
        &mut self,
        check: usize,
        input: usize,
        position: (u64, u32),
        sample: impl FnOnce() -> Sample,
    ) {
        *self.failed.entry((check, input)).or_default() += 1;
        let sample = sample();
        self.noted.push((check, sample.clone()));
        self.keep(check, position, sample);
    }

    fn keep(&mut self, check: usize, position: (u64, u32), sample: Sample) {
        let samples = &mut self.samples[check];
        samples.insert(position, sample);
        if samples.len() > SAMPLES {
            samples.pop_last();
        }
    }

    /// How often a check failed in each input.
    pub fn failures_of(&self, check: usize) -> impl Iterator<Item = (usize, u64)> {
        self.failed.range((check, 0)..(check + 1, 0)).map(|(&(_, input), &count)| (input, count))
    }
}
