//! One rule's results across recent runs.

use chrono::{DateTime, Utc};

use super::model::TableReport;
use crate::outcome::{RuleResult, Unit};
use crate::words::{counted, number, share};

/// How many earlier runs a trend shows.
pub const PAST_RUNS: usize = 19;

/// The runs that checked the rule, oldest first. The last is the run being reported.
pub(super) struct Trend {
    pub points: Vec<Point>,
    unit: Unit,
}

pub(super) struct Point {
    pub started: DateTime<Utc>,
    pub failed: u64,
    read: u64,
}

impl Trend {
    /// None without an earlier run to compare with.
    pub fn of(table: &TableReport, rule: &RuleResult) -> Option<Self> {
        // A built-in check is in a run's record only if it failed.
        let is_built_in = rule.name.contains(':') || crate::plan::ROW_CHECKS.contains(&&*rule.name);
        let past = table.past.iter().filter_map(|run| {
            let failed = run.failed.get(&rule.name).copied().or(is_built_in.then_some(0))?;
            Some(Point { started: run.started, failed, read: run.read })
        });
        let own = Point { started: table.started, failed: rule.failed, read: table.outcome.rows.read };
        let points: Vec<_> = past.chain([own]).collect();
        let is_comparable = points.len() > 1 && table.outcome.rows.read > 0 && table.is_complete();
        is_comparable.then_some(Self { points, unit: rule.unit })
    }

    /// Returns a point's height from 0 to 1, where 1 is the worst run.
    pub fn height(&self, point: &Point) -> f64 {
        let worst = self.points.iter().map(|point| self.size(point)).fold(f64::MIN_POSITIVE, f64::max);
        self.size(point) / worst
    }

    fn size(&self, point: &Point) -> f64 {
        point.failed as f64 / if self.unit == Unit::Row { point.read as f64 } else { 1.0 }
    }

    pub fn label(&self, point: &Point) -> String {
        match (point.failed, self.unit) {
            (0, _) => "passed".to_owned(),
            (failed, Unit::Row) => {
                format!(
                    "{} of {} ({})",
                    number(failed),
                    counted(point.read, "row"),
                    share(failed, point.read)
                )
            }
            (failed, Unit::File) => counted(failed, "file"),
            (_, Unit::Run) => "failed".to_owned(),
        }
    }

    /// Summarizes the earlier runs, as in "Failed in 2 of the 5 runs before. Last time: 3 of 600 rows (0.5%)."
    pub fn in_words(&self) -> String {
        let past = &self.points[..self.points.len() - 1];
        let last = past.last().map(|point| self.label(point)).unwrap_or_default();
        match (past.len(), past.iter().filter(|point| point.failed > 0).count()) {
            (1, _) => format!("The run before: {last}."),
            (runs, 0) => format!("Passed in all {runs} runs before."),
            (runs, failed) if failed == runs => {
                format!("Failed in all {runs} runs before. Last time: {last}.")
            }
            (runs, failed) => format!("Failed in {failed} of the {runs} runs before. Last time: {last}."),
        }
    }
}
