//! How much a report shows, so that it stays within its size. Counts are never cut.

use super::model::{Report, TableReport};
use crate::outcome::Status;

/// The most that is shown of each thing. All but `tables` are for one table.
#[derive(Debug, Clone, Copy)]
pub(super) struct Detail {
    pub tables: usize,
    /// The rules that are named, with their counts.
    pub rules: usize,
    /// Those of them that come with their samples, values and trend.
    pub explained: usize,
    pub samples: usize,
    /// Files, changes and diagnostics.
    pub listed: usize,
}

impl Detail {
    pub const fn new(tables: usize, rules: usize, explained: usize, samples: usize, listed: usize) -> Self {
        Self { tables, rules, explained, samples, listed }
    }

    /// The tables that are shown: those that fared worst first, and else in the order in which they ran.
    pub fn tables(self, report: &Report) -> Vec<&TableReport> {
        let mut tables = Vec::from_iter(&report.tables);
        tables.sort_by_cached_key(|table| {
            (table.verdict(report.subject).tone, table.status == Status::Blocked)
        });
        tables.truncate(self.tables);
        tables
    }
}

/// The first rendering that fits, or else the last.
pub(super) fn fitted(bytes: usize, levels: &[Detail], render: impl Fn(Detail) -> String) -> String {
    let mut text = String::new();
    for &detail in levels {
        text = render(detail);
        if text.len() <= bytes {
            break;
        }
    }
    text
}
