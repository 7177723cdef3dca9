//! What events tell of a run.

use chrono::{DateTime, Utc};
use ingestia_common::outcome::Outcome;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::lineage::Flow;
use ingestia_core::outcome::{Change, ChangeClass, Rows, RuleResult, Status};
use ingestia_core::plan::Severity;
use ingestia_core::report::words::{clipped, counted};
use serde_json::{Value, json};

use crate::history::Run;

/// How many errors a failure tells, and how long each may be.
const ERRORS: usize = 10;
const ERROR_CHARS: usize = 500;

#[derive(Debug, Clone)]
pub struct Start {
    pub id: String,
    pub at: DateTime<Utc>,
    /// Its name in `history`. None for a load.
    pub operation: Option<String>,
    /// What `--as-of` gave.
    pub clock: Option<DateTime<Utc>>,
    /// Whether it reads Arrow batches in place of its source.
    pub is_streamed: bool,
    pub parent: Option<Parent>,
}

/// The run of an orchestrator that started this one, and the one that started them all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parent {
    pub run: RunRef,
    pub root: RunRef,
}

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

/// The files that a run added to its table.
#[derive(Debug, Clone, Copy, Default)]
pub struct Written {
    pub files: usize,
    pub bytes: i64,
}

#[derive(Debug, Clone)]
pub struct End {
    pub(super) at: DateTime<Utc>,
    pub(super) status: Status,
    pub(super) version: Option<u64>,
    pub(super) rows: Rows,
    /// Without their samples.
    pub(super) rules: Vec<RuleResult>,
    pub(super) files: usize,
    pub(super) migrates: bool,
    /// Without those of rules.
    pub(super) errors: Vec<Diagnostic>,
    /// None for a past run, whose record does not tell.
    pub(super) written: Option<Written>,
}

impl End {
    pub fn now(outcome: &Outcome, written: Written) -> Self {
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

    pub fn has_landed(&self) -> bool {
        self.status == Status::Applied
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.errors.iter().any(|error| error.is(Code::Interrupted))
    }

    /// Why the run did not land. A rule's own message quotes a row, so it is told by its count.
    pub(super) fn failure(&self, flow: &Flow) -> Option<String> {
        let verb = match self.status {
            Status::Applied | Status::Unchanged => return None,
            Status::Rejected => "was rejected",
            _ => "failed",
        };
        let broken = self.rules.iter().filter(|rule| rule.failed > 0 && rule.severity == Severity::Error);
        let broken = broken.map(|rule| format!("`{}` failed {}", rule.name, counted(rule.failed, "time")));
        let told = |error: &Diagnostic| {
            let quotes_rows =
                error.is(Code::StoredRows) || (flow.delicate && !error.is(Code::TooManyFailures));
            let what = if quotes_rows { error.code.replace('_', " ") } else { error.message.clone() };
            let place = error.file.as_ref().map(|file| format!("{file}: ")).unwrap_or_default();
            format!("{place}{}", clipped(&what, ERROR_CHARS))
        };
        let reasons: Vec<_> = broken.chain(self.errors.iter().map(told)).take(ERRORS).collect();
        Some(format!("the run {verb}: {}", reasons.join("; ")))
    }
}

/// A record does not tell when its run ended, so that is put just after the start.
pub(super) fn of_past(run: &Run) -> (Start, End) {
    let start = Start {
        id: run.run_id.clone(),
        at: run.started,
        operation: Some(run.operation.clone()),
        clock: None,
        is_streamed: false,
        parent: None,
    };
    let end = End {
        at: run.started + chrono::Duration::milliseconds(1),
        status: run.status,
        version: run.version,
        rows: run.rows,
        rules: counts(&run.rules),
        files: run.files.len(),
        migrates: migrates(&run.changes),
        errors: errors(&run.diagnostics),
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
        .filter(|told| told.is_error() && !told.is(Code::RuleFailed))
        .take(ERRORS)
        .cloned()
        .collect()
}
