//! `quarantine list`: counts a table's open rows by rule, file and run, and returns the first rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use ingestia_common::error::Result;
use ingestia_common::workers::off_runtime;
use ingestia_core::text::{Cell, json};
use ingestia_pipeline::open_rows::{OpenRowIndex, open_read_only};
use ingestia_pipeline::quarantine::Row;
use ingestia_project::project::Table;
use ingestia_sources::reader::Members;
use serde::Serialize;

use super::filter::QuarantineFilter;
use crate::options::Options;

/// The open rows of one table that match a filter.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QuarantineListing {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// How many open rows match.
    pub open: u64,
    /// How many open rows do not match.
    pub filtered_out: u64,
    /// Counts by rule, most frequent first. A row counts for every check that it failed.
    pub by_rule: Vec<QuarantineCount>,
    /// Counts by source file, in load order.
    pub by_file: Vec<QuarantineCount>,
    /// Counts by the run that first quarantined the row, oldest first.
    pub by_run: Vec<QuarantineCount>,
    /// The first rows, in source order.
    pub first_rows: Vec<QuarantinedRow>,
}

/// The open rows of one rule, file or run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QuarantineCount {
    /// The rule's name, the file's identity or the run's id.
    pub name: String,
    /// How many rows.
    pub rows: u64,
}

/// An open row.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QuarantinedRow {
    /// Its source file.
    pub file: String,
    /// The line where its record starts.
    pub line: i64,
    /// The run that first quarantined it.
    pub run_id: String,
    /// Every check that it failed.
    pub violations: Vec<String>,
    /// The message of each violation, in the same order.
    pub messages: Vec<String>,
    /// The source's values as text. None is NULL, and a sensitive value is `***`.
    pub values: IndexMap<String, Option<String>>,
}

/// Counts a table's open rows, and returns the first `limit` of them. It writes nothing.
///
/// # Errors
///
/// Fails if the table or its quarantine cannot be read, or if the call is cancelled.
pub async fn list_quarantine(
    table: &Table,
    filter: &QuarantineFilter,
    limit: usize,
    options: &Options,
) -> Result<QuarantineListing> {
    let table = table.clone();
    let filter = filter.clone();
    let options = options.clone();
    off_runtime(async move || {
        let session = options.reading_session()?;
        let resources = session.resources()?;
        let row_index =
            OpenRowIndex::open(&open_read_only(&table, &session.storage, &resources).await?, &resources)
                .await?;
        let mut builder = ListingBuilder::new(&row_index, limit);
        let matcher = filter.matcher();
        let count = |file, row: Row| {
            if matcher.takes(&row) {
                builder.add(file, row)
            } else {
                builder.filtered_out += 1
            }
            Ok(())
        };
        row_index.scan(&resources, count).await?;
        Ok(builder.finish(table.name(), &row_index))
    })
    .await
}

/// Accumulates a [`QuarantineListing`] during a scan.
#[derive(Default)]
pub(crate) struct ListingBuilder {
    limit: usize,
    open: u64,
    filtered_out: u64,
    rules: BTreeMap<String, u64>,
    files: Vec<u64>,
    /// Run ids sort by time.
    runs: BTreeMap<String, u64>,
    first: BTreeMap<(usize, i64, u64), Row>,
}

impl ListingBuilder {
    fn new(row_index: &OpenRowIndex, limit: usize) -> Self {
        Self { limit, files: vec![0; row_index.files.len()], ..Self::default() }
    }

    fn add(&mut self, file: usize, row: Row) {
        self.open += 1;
        self.files[file] += 1;
        *self.runs.entry(row.run.clone()).or_default() += 1;
        row.violations.iter().for_each(|name| *self.rules.entry(name.clone()).or_default() += 1);
        self.first.insert((file, row.line, self.open), row);
        if self.first.len() > self.limit {
            self.first.pop_last();
        }
    }

    fn finish(self, table: String, row_index: &OpenRowIndex) -> QuarantineListing {
        let count = |(name, rows)| QuarantineCount { name, rows };
        let mut by_rule: Vec<_> = self.rules.into_iter().map(count).collect();
        by_rule.sort_by_key(|count| Reverse(count.rows));
        // A file may have open rows of several revisions.
        let mut by_file = IndexMap::<String, u64>::new();
        for (file, rows) in row_index.files.values().zip(self.files).filter(|(_, rows)| *rows > 0) {
            *by_file.entry(file.identity.clone()).or_default() += rows;
        }
        let first =
            self.first.into_iter().map(|((file, ..), row)| shown(row_index.files[file].secrets.mask(row)));
        QuarantineListing {
            table,
            open: self.open,
            filtered_out: self.filtered_out,
            by_rule,
            by_file: by_file.into_iter().map(count).collect(),
            by_run: self.runs.into_iter().map(count).collect(),
            first_rows: first.collect(),
        }
    }
}

fn shown(row: Row) -> QuarantinedRow {
    let text = |(name, value): (String, String)| {
        (name, json::value(&value).ok().and_then(Cell::show).map(String::from))
    };
    let Row { json, violations, messages, file, line, run, .. } = row;
    let values = Members::of(&json).0.into_iter().map(text).collect();
    QuarantinedRow { file, line, run_id: run, violations, messages, values }
}
