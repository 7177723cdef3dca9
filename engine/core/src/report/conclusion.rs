//! The wording of run results, shared by all report formats.

use serde::Serialize;

use super::model::{Report, Subject, TableReport};
use crate::diagnostic::Diagnostic;
use crate::outcome::{CommonValue, FileResult, RuleResult, Sample, Status, Unit};
use crate::plan::Severity;
use crate::words::{counted, number, share};

/// How good or bad a result is, worst first. It sets the colour and the sort order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Tone {
    Bad,
    Warn,
    Good,
    Quiet,
}

/// The headline of a report or of one table.
#[derive(Serialize)]
pub(super) struct Verdict {
    pub tone: Tone,
    pub title: String,
    pub text: String,
}

/// The number of rows with one outcome.
pub(super) struct OutcomeCount {
    pub name: &'static str,
    /// Its colour in the stylesheet.
    pub hue: &'static str,
    pub rows: u64,
}

fn verdict(tone: Tone, title: impl Into<String>, text: impl Into<String>) -> Verdict {
    Verdict { tone, title: title.into(), text: text.into() }
}

impl Report {
    /// Returns the headline for all tables together.
    pub(super) fn verdict(&self) -> Verdict {
        let verdicts: Vec<_> = self.tables.iter().map(|table| table.verdict(self.subject)).collect();
        let all = verdicts.len() as u64;
        let is_stopped = self.diagnostics.iter().any(Diagnostic::is_error);
        let tone = verdicts.iter().map(|verdict| verdict.tone).min().unwrap_or(Tone::Quiet);
        let alike = verdicts.iter().filter(|verdict| verdict.tone == tone).count() as u64;
        let tables = if alike == all { counted(all, "table") } else { format!("{alike} of {all} tables") };
        let title = match (tone, self.subject) {
            _ if is_stopped && all == 0 => {
                return verdict(Tone::Bad, "Nothing ran", "Fix what is listed below, and run it again.");
            }
            (Tone::Bad, Subject::Check) => format!("{tables} did not pass the check"),
            (Tone::Bad, _) if self.is_dry_run() => format!("{tables} would not load"),
            (Tone::Bad, _) => format!("{tables} did not load"),
            (Tone::Warn, _) => format!("{tables} {} attention", if alike == 1 { "needs" } else { "need" }),
            (Tone::Good, _) => "Every rule passed".to_owned(),
            (Tone::Quiet, _) => "Nothing to load".to_owned(),
        };
        let read = counted(self.tables.iter().map(|table| table.outcome.rows.read).sum(), "row");
        let ending = if self.is_dry_run() { " This was a dry run, so nothing was written." } else { "" };
        verdict(tone, title, format!("{read} read in {}.{ending}", counted(all, "table")))
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.subject == Subject::Load && self.tables.iter().any(|table| table.outcome.dry_run)
    }

    /// Returns hints on how to get the details that the report leaves out. Commands are in backticks.
    pub(super) fn rest(&self) -> Vec<&'static str> {
        let applied = || {
            self.tables
                .iter()
                .filter(|table| table.outcome.status == Status::Applied && !table.outcome.dry_run)
        };
        let ways = [
            (true, "Add `--report FILE.jsonl` to the command for every violation of every severity."),
            (
                applied().any(|table| table.outcome.rules.iter().any(|rule| rule.failed > 0)),
                "Files that are already loaded are read again by `ingestia apply PATH --rebuild --dry-run`.",
            ),
            (
                applied().any(|table| table.outcome.rows.quarantined > 0),
                "`ingestia quarantine export PATH` writes the quarantined rows to a file that you can correct.",
            ),
            (true, "`--report FILE.json` has the counts of every table, rule and file."),
        ];
        ways.into_iter().filter_map(|(applies, way)| applies.then_some(way)).collect()
    }
}

impl TableReport {
    pub(super) fn verdict(&self, subject: Subject) -> Verdict {
        let tense = |done, dry| if self.outcome.dry_run { dry } else { done };
        match (self.outcome.status, subject) {
            (Status::Blocked, _) => verdict(Tone::Bad, "Blocked", "It did not run, and is unchanged."),
            (Status::Failed, Subject::Check) => {
                verdict(Tone::Bad, "Not checked", "Something other than its rows stopped the check.")
            }
            (Status::Failed, _) => verdict(
                Tone::Bad,
                tense("Failed", "Would fail"),
                "Something other than the data stopped it. The table is unchanged.",
            ),
            (_, Subject::Check) => self.checked(),
            (Status::Unchanged, _) => verdict(Tone::Quiet, "Unchanged", "There was nothing new to load."),
            (Status::Rejected, _) => {
                let early = " It stopped early, so more may turn up then.";
                let early = if self.is_complete() { "" } else { early };
                let text =
                    format!("Nothing was written. Fix what is listed below, and load it again.{early}");
                verdict(Tone::Bad, tense("Rejected", "Would be rejected"), text)
            }
            (Status::Applied, _) => self.applied(tense("Applied", "Would be applied")),
        }
    }

    fn applied(&self, word: &str) -> Verdict {
        let failed = self.failed_rules().len() as u64;
        let read = counted(self.outcome.rows.read, "row");
        let aside = counted(self.outcome.rows.quarantined + self.outcome.rows.skipped, "row");
        match (failed, self.outcome.rows.quarantined + self.outcome.rows.skipped) {
            (0, _) if self.outcome.rows.read == 0 => verdict(Tone::Good, word, "It read no rows."),
            (0, _) => verdict(Tone::Good, word, format!("{read} read, and every rule passed.")),
            (_, 0) => {
                let text =
                    format!("{read} read. {} failed, but no row was set aside.", counted(failed, "rule"));
                verdict(Tone::Warn, format!("{word}, with warnings"), text)
            }
            _ => {
                let text = format!("{read} read. {} failed.", counted(failed, "rule"));
                verdict(Tone::Warn, format!("{word}, with {aside} set aside"), text)
            }
        }
    }

    fn checked(&self) -> Verdict {
        let failed = self.failed_rules().len() as u64;
        let read = counted(self.outcome.rows.read, "stored row");
        let text = format!("{read} checked, and {} failed.", counted(failed, "rule"));
        match (self.outcome.status, failed) {
            (Status::Rejected, _) => verdict(Tone::Bad, "Failed", text),
            (_, 0) => verdict(Tone::Good, "Passed", format!("{read} checked, and every rule passed.")),
            _ => verdict(Tone::Warn, "Passed, with warnings", text),
        }
    }

    /// Counts the rows read by outcome. For a rejected run, these are the outcomes that the rules would have given.
    pub(super) fn row_outcomes(&self, subject: Subject) -> Vec<OutcomeCount> {
        let sum = |count: fn(&FileResult) -> u64| self.outcome.files.iter().map(count).sum::<u64>();
        let rows = &self.outcome.rows;
        let rest = |gone| self.outcome.rows.read.saturating_sub(gone);
        let row_outcomes = match (subject, self.outcome.status) {
            (Subject::Check, _) => {
                let failed = sum(|file| file.failed);
                let hue = if self.outcome.status == Status::Rejected { "bad" } else { "warn" };
                vec![("passed every rule", "good", rest(failed)), ("failed a rule", hue, failed)]
            }
            (_, Status::Applied) => vec![
                ("inserted", "good", rows.inserted),
                ("updated", "info", rows.updated),
                ("unchanged", "quiet", rows.unchanged),
                ("superseded", "faint", rows.superseded),
                ("deleted", "other", rows.deleted),
                ("quarantined", "warn", rows.quarantined),
                ("skipped", "skip", rows.skipped),
                ("filtered", "faint", rows.filtered),
            ],
            _ if !self.has_file_counts() => vec![("not written", "quiet", rows.read)],
            _ => vec![
                ("fit to load", "quiet", rest(sum(|file| file.rows - file.accepted()))),
                ("would be quarantined", "warn", sum(|file| file.quarantined)),
                ("would be skipped", "skip", sum(|file| file.skipped)),
                ("filtered", "faint", sum(|file| file.filtered)),
                ("must be fixed", "bad", sum(|file| file.rejected)),
            ],
        };
        let some = row_outcomes.into_iter().filter(|(.., rows)| *rows > 0);
        some.map(|(name, hue, rows)| OutcomeCount { name, hue, rows }).collect()
    }

    /// Returns a rule's failure count, such as "82 rows", and its percentage of the rows read if that applies.
    pub(super) fn failures(&self, rule: &RuleResult) -> (String, Option<String>) {
        let read = self.outcome.rows.read;
        match rule.unit {
            Unit::Row => {
                (counted(rule.failed, "row"), (read >= rule.failed).then(|| share(rule.failed, read)))
            }
            Unit::File => (counted(rule.failed, "file"), None),
            Unit::Run => ("all rows together".to_owned(), None),
        }
    }

    /// Formats a rule's failures, as in "82 rows (2.4%)".
    pub(super) fn failures_in_words(&self, rule: &RuleResult) -> String {
        match self.failures(rule) {
            (count, Some(share)) => format!("{count} ({share})"),
            (count, None) => count,
        }
    }
}

/// Describes what a rule requires. An older run record has only its samples' messages.
pub(super) fn wants(rule: &RuleResult) -> String {
    let raw = rule.samples.first().map_or("", |sample| &sample.message);
    let wants = if rule.wants.is_empty() { raw } else { &rule.wants };
    rule.condition
        .as_ref()
        .map_or_else(|| wants.to_owned(), |condition| format!("{wants}, where {condition}"))
}

/// What a failure of the rule leads to in a load.
pub(super) fn consequence(rule: &RuleResult) -> String {
    let what = match (rule.severity, rule.unit) {
        (Severity::Error, _) => return "One failure stops the whole load.".to_owned(),
        (Severity::Quarantine, _) => "A row that fails is quarantined until it is corrected.",
        (Severity::Skip, _) => "A row that fails is dropped.",
        (Severity::Warn, Unit::Row) => "A row that fails is loaded all the same.",
        (Severity::Warn, _) => "A failure only warns.",
    };
    let limit = rule.max_failures.iter().map(|most| format!(" More than {most} in one file stop the load."));
    format!("{what}{}", limit.collect::<String>())
}

pub(super) fn times(common: &CommonValue) -> String {
    format!("{}{}", if common.exact { "" } else { "at least " }, number(common.count))
}

/// Returns a sample's message, unless it only repeats the rule's requirement.
pub(super) fn own_message<'a>(rule: &RuleResult, sample: &'a Sample) -> Option<&'a str> {
    Some(&*sample.message).filter(|message| *message != rule.wants)
}
