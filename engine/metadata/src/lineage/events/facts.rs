//! The facts about a run that go into its events.

use chrono::{DateTime, Utc};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::lineage::Flow;
use ingestia_core::outcome::{Change, ChangeClass, Outcome, Rows, RuleResult, Status};
use ingestia_core::plan::Severity;
use ingestia_core::words::{clipped, counted};
use serde_json::{Value, json};

use crate::history::Run;

/// The maximum number of errors in a failure message, and the maximum length of each.
const ERRORS: usize = 10;
const ERROR_CHARS: usize = 500;

/// What is known about a run when it starts.
#[derive(Debug, Clone)]
pub struct RunStart {
    pub id: String,
    pub at: DateTime<Utc>,
    /// The operation, as `history` names it. `None` for a load.
    pub operation: Option<String>,
    /// The run clock, if `--as-of` set it.
    pub clock: Option<DateTime<Utc>>,
    /// Whether it reads Arrow batches in place of its source.
    pub is_streamed: bool,
    pub parent: Option<Parent>,
}

/// The orchestrator run that started this run, and the root of that hierarchy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parent {
    pub run: RunRef,
    pub root: RunRef,
}

/// Identifies an OpenLineage run by its job and run id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunRef {
    pub namespace: String,
    pub job: String,
    pub id: String,
}

impl RunRef {
    pub(super) fn json(&self) -> Value {
        json!({"run": {"runId": self.id}, "job": {"namespace": self.namespace, "name": self.job}})
    }
}

/// The number and total size of the files that a run added to its table.
#[derive(Debug, Clone, Copy, Default)]
pub struct WriteStats {
    pub files: usize,
    pub bytes: i64,
}

/// What is known about a run when it ends.
#[derive(Debug, Clone)]
pub struct RunEnd {
    pub(super) at: DateTime<Utc>,
    pub(super) status: Status,
    pub(super) version: Option<u64>,
    pub(super) rows: Rows,
    /// The rule results, without samples.
    pub(super) rules: Vec<RuleResult>,
    pub(super) files: usize,
    pub(super) migrates: bool,
    /// The errors other than rule failures.
    pub(super) errors: Vec<Diagnostic>,
    /// `None` for a past run, because run records do not store it.
    pub(super) written: Option<WriteStats>,
}

impl RunEnd {
    pub fn now(outcome: &Outcome, written: WriteStats) -> Self {
        Self {
            at: Utc::now(),
            status: outcome.status,
            version: outcome.version,
            rows: outcome.rows,
            rules: counts(&outcome.rules),
            files: outcome.files.len(),
            migrates: migrates(&outcome.changes),
            errors: errors(&outcome.diagnostics),
            written: Some(written),
        }
    }

    pub fn has_committed(&self) -> bool {
        self.status == Status::Applied
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.errors.iter().any(|error| error.is(Code::Interrupted))
    }

    /// Describes why the run did not commit. A failed rule is reported by count only, because its message quotes a row.
    pub(super) fn failure(&self, flow: &Flow) -> Option<String> {
        let verb = match self.status {
            Status::Applied | Status::Unchanged => return None,
            Status::Rejected => "was rejected",
            _ => "failed",
        };
        let broken = self.rules.iter().filter(|rule| rule.failed > 0 && rule.severity == Severity::Error);
        let broken = broken.map(|rule| format!("`{}` failed {}", rule.name, counted(rule.failed, "time")));
        let describe = |error: &Diagnostic| {
            let quotes_rows =
                error.is(Code::StoredRows) || (flow.delicate && !error.is(Code::TooManyFailures));
            let what = if quotes_rows { error.code.replace('_', " ") } else { error.message.clone() };
            let place = error.file.as_ref().map(|file| format!("{file}: ")).unwrap_or_default();
            format!("{place}{}", clipped(&what, ERROR_CHARS))
        };
        let reasons: Vec<_> = broken.chain(self.errors.iter().map(describe)).take(ERRORS).collect();
        Some(format!("the run {verb}: {}", reasons.join("; ")))
    }
}

/// Rebuilds the facts of a recorded run. A run record has no end time, so the end is put 1 ms after the start.
pub(super) fn of_past(run: &Run) -> (RunStart, RunEnd) {
    let start = RunStart {
        id: run.summary.run_id.clone(),
        at: run.summary.started,
        operation: Some(run.summary.operation.clone()),
        clock: None,
        is_streamed: false,
        parent: None,
    };
    let end = RunEnd {
        at: run.summary.started + chrono::Duration::milliseconds(1),
        status: run.summary.status,
        version: run.summary.version,
        rows: run.summary.rows,
        rules: counts(&run.summary.rules),
        files: run.summary.files.len(),
        migrates: migrates(&run.summary.changes),
        errors: errors(&run.summary.diagnostics),
        written: None,
    };
    (start, end)
}

fn counts(rules: &[RuleResult]) -> Vec<RuleResult> {
    let count = |rule: &RuleResult| {
        let mut count = RuleResult::new(rule.name.clone(), rule.severity, rule.failed, Vec::new());
        count.max_failures.clone_from(&rule.max_failures);
        count
    };
    rules.iter().map(count).collect()
}

fn migrates(changes: &[Change]) -> bool {
    changes.iter().any(|change| change.class == ChangeClass::Rewrite)
}

fn errors(diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
    diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.is_error() && !diagnostic.is(Code::RuleFailed))
        .take(ERRORS)
        .cloned()
        .collect()
}
