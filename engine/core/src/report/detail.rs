//! How much a report shows, so that it stays within its size. Counts are never cut.

use super::model::{Report, TableReport};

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

    /// The tables that are shown, in their order. If some must go, those that fared worst stay.
    pub fn tables(self, report: &Report) -> Vec<&TableReport> {
        let mut tables: Vec<_> = report.tables.iter().enumerate().collect();
        tables.sort_by_key(|(_, table)| table.verdict(report.subject).tone);
        tables.truncate(self.tables);
        tables.sort_by_key(|(at, _)| *at);
        tables.into_iter().map(|(_, table)| table).collect()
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
