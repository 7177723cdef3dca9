//! The levels of detail that keep a report within its size limit. Counts always stay exact.

use super::model::{Report, TableReport};
use crate::outcome::Status;

/// The maximum number of each kind of item to show. All but `tables` are per table.
#[derive(Debug, Clone, Copy)]
pub(super) struct Detail {
    pub tables: usize,
    /// The rules that are listed with their counts.
    pub rules: usize,
    /// The listed rules that also show their samples, values and trend.
    pub explained: usize,
    pub samples: usize,
    /// Files, changes and diagnostics.
    pub listed: usize,
}

impl Detail {
    pub const fn new(tables: usize, rules: usize, explained: usize, samples: usize, listed: usize) -> Self {
        Self { tables, rules, explained, samples, listed }
    }

    /// Returns the tables to show: worst result first, and otherwise in run order.
    pub fn tables(self, report: &Report) -> Vec<&TableReport> {
        let mut tables = Vec::from_iter(&report.tables);
        tables.sort_by_cached_key(|table| {
            (table.verdict(report.subject).tone, table.outcome.status == Status::Blocked)
        });
        tables.truncate(self.tables);
        tables
    }
}

/// Renders each level of detail in turn, and returns the first that fits in `bytes`, or else the last.
pub(super) fn render_within(bytes: usize, levels: &[Detail], render: impl Fn(Detail) -> String) -> String {
    let mut text = String::new();
    for &detail in levels {
        text = render(detail);
        if text.len() <= bytes {
            break;
        }
    }
    text
}
