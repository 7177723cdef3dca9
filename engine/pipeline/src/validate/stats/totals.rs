//! The results of validation, trimmed to a size that fits in every run record.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ingestia_core::outcome::{FileResult, RuleResult, Unit};
use ingestia_core::plan::Severity;

use super::{Counts, ViolationStats};
use crate::validate::registry::CheckRegistry;

/// The total size limit for the samples and most frequent values of all rules. Each rule keeps at least one sample.
const EVIDENCE_BYTES: usize = 256 << 10;
const RULES_OF_A_FILE: usize = 3;

/// The row counts and rule results, as far as validation decides them.
#[derive(Default)]
pub struct Totals {
    /// The rows of each input, without the filtered ones.
    pub read: BTreeMap<usize, u64>,
    pub accepted: u64,
    pub quarantined: u64,
    pub skipped: u64,
    pub filtered: u64,
    pub rules: Vec<RuleResult>,
    /// The results of the inputs that have failures or filtered rows. Their names are not filled in yet.
    failing: BTreeMap<usize, FileResult>,
}

impl Totals {
    /// Returns the result of each input, given its identity and `_batch_id`.
    pub fn files<'a>(&self, inputs: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<FileResult> {
        let result = |(input, (identity, batch_id)): (usize, (&str, &str))| {
            let mut file = self.failing.get(&input).cloned().unwrap_or_default();
            (file.file, file.batch_id) = (identity.to_owned(), batch_id.to_owned());
            file.rows = self.read.get(&input).copied().unwrap_or_default() + file.filtered;
            file
        };
        inputs.enumerate().map(result).collect()
    }
}

impl ViolationStats {
    pub fn totals(&self, registry: &CheckRegistry) -> Totals {
        let mut counts = self.counts();
        let mut commonest = self.commonest.lock();
        self.lines.write_noted(registry, std::mem::take(&mut counts.noted));
        let result = |check| {
            let failed = counts.failures_of(check).map(|(_, count)| count).sum();
            (failed > 0 || registry.is_declared(check)).then(|| {
                let mut rule = registry.result(check);
                (rule.failed, rule.samples) = (failed, counts.samples[check].values().cloned().collect());
                (rule.commonest, rule.distinct) = commonest.of(check);
                rule
            })
        };
        let mut rules: Vec<_> = (0..registry.entries.len()).filter_map(result).collect();
        let budget = EVIDENCE_BYTES / rules.iter().filter(|rule| rule.failed > 0).count().max(1);
        rules.iter_mut().for_each(|rule| while bytes(rule) > budget && shed(rule) {});
        let failing = failing_files(registry, &counts);
        Totals {
            read: counts.read.clone(),
            accepted: counts.accepted,
            quarantined: failing.values().map(|file| file.quarantined).sum(),
            skipped: failing.values().map(|file| file.skipped).sum(),
            filtered: counts.filtered.values().sum(),
            rules,
            failing,
        }
    }
}

fn failing_files(registry: &CheckRegistry, counts: &Counts) -> BTreeMap<usize, FileResult> {
    let mut files = BTreeMap::<usize, FileResult>::new();
    for (&(input, severity), &rows) in &counts.severities {
        let file = files.entry(input).or_default();
        file.failed += rows;
        match severity {
            Severity::Error => file.rejected = rows,
            Severity::Quarantine => file.quarantined = rows,
            Severity::Skip => file.skipped = rows,
            Severity::Warn => {}
        }
    }
    counts.filtered.iter().for_each(|(&input, &rows)| files.entry(input).or_default().filtered = rows);
    counts.erased.iter().for_each(|(&input, rows)| files.entry(input).or_default().skipped += rows);
    for (&(check, input), &failed) in
        counts.failed.iter().filter(|((at, _), _)| registry.unit(*at) != Unit::Run)
    {
        let rules = &mut files.entry(input).or_default().rules;
        rules.insert(registry.entries[check].name.clone(), failed);
        rules.sort_by_key(|_, &failed| Reverse(failed));
        rules.truncate(RULES_OF_A_FILE);
    }
    files
}

/// Estimates the JSON size of a rule's samples and most frequent values.
fn bytes(rule: &RuleResult) -> usize {
    let samples = rule.samples.iter().flat_map(|sample| sample.values.iter().chain(&sample.row));
    let cells = samples.chain(rule.commonest.iter().flat_map(|common| &common.values));
    let cells = cells.map(|(name, value)| 8 + name.len() + value.as_ref().map_or(0, String::len));
    cells.chain(rule.samples.iter().map(|sample| 50 + sample.file.len() + sample.message.len())).sum()
}

/// Drops the least informative sample or value. Returns false if nothing is left to drop.
fn shed(rule: &mut RuleResult) -> bool {
    const FEW: usize = 3;
    if rule.samples.len() > FEW {
        rule.samples.pop();
    } else if rule.samples.iter().any(|sample| !sample.row.is_empty()) {
        rule.samples.iter_mut().for_each(|sample| sample.row.clear());
    } else if rule.commonest.len() > 1 {
        rule.commonest.pop();
    } else if rule.samples.len() > 1 {
        rule.samples.pop();
    } else {
        return false;
    }
    true
}
