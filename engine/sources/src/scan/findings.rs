//! Accumulates what the parts of a file reveal about it, and validates the file as a whole.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::text::{DecimalMarks, fold};
use ingestia_table::run_log::{ContentHash, FormatFamily, SourceFormatInfo};
use serde::{Deserialize, Serialize};

use crate::errors::{names, rejection};
use crate::limits;
use crate::reader::{ReadOptions, StatedRows, missing_columns};

/// The result of reading a file to its end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileRead {
    pub content_hash: ContentHash,
    /// The file's columns that are neither declared, used nor ignored, sorted.
    pub extra_columns: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    /// The format info that a replay of the file's quarantined rows needs.
    pub form: SourceFormatInfo,
    /// The value of `snapshot_time` for the file's rows, as text.
    pub snapshot_time: Option<String>,
}

/// The state accumulated from the parts of one file. It does not depend on the order in which parts are decoded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub content_hash: ContentHash,
    pub warnings: Vec<Diagnostic>,
    /// The format info that a replay of the file's quarantined rows needs.
    pub form: SourceFormatInfo,
    extra: BTreeSet<String>,
    /// For each input, whether some record had it. None if the header already showed that.
    seen: Option<Vec<bool>>,
    pub rows: u64,
    pub has_unfiltered_rows: bool,
    pub(super) stated_rows: Option<StatedRows>,
    /// The decimal separators seen in each column, by name. Most columns have none.
    marks: BTreeMap<String, DecimalMarks>,
    /// The first two distinct values of `snapshot_time`, each with its first line. None is NULL or an error.
    times: Vec<(Option<String>, u64)>,
}

impl Findings {
    pub fn add_extra(&mut self, names: impl IntoIterator<Item = String>) {
        self.extra.extend(names);
        while self.extra.len() > limits::COLUMNS {
            self.extra.pop_last();
        }
    }

    pub fn add_seen(&mut self, seen: Option<Vec<bool>>) {
        match (&mut self.seen, seen) {
            (Some(known), Some(seen)) => known.iter_mut().zip(seen).for_each(|(known, seen)| *known |= seen),
            (known @ None, seen) => *known = seen,
            (_, None) => {}
        }
    }

    pub fn add_marks(&mut self, column: &str, marks: DecimalMarks) {
        if marks != DecimalMarks::default() {
            self.marks.entry(column.to_owned()).or_default().add(marks);
        }
    }

    pub fn add_times(&mut self, times: Vec<(Option<String>, u64)>) {
        self.times.extend(times);
        self.times.sort();
        self.times.dedup_by(|later, earlier| later.0 == earlier.0);
        self.times.sort_by_key(|(_, line)| *line);
        self.times.truncate(2);
    }

    pub fn snapshot_time(&self) -> Option<String> {
        self.times.first()?.0.clone()
    }

    fn check_times(&self) -> Result<()> {
        let (line, message, help) = match &self.times[..] {
            [(None, line), ..] | [_, (None, line)] => (
                line,
                "`snapshot_time` is NULL here, or cannot be evaluated".to_owned(),
                "name the file as the expression expects, or fix `table.snapshot_time`; text must read as a time",
            ),
            [(Some(first), first_line), (Some(second), line)] => (
                line,
                format!("`snapshot_time` is {second} here, but {first} on line {first_line}"),
                "a snapshot has one time: send each as a file of its own, or fix `table.snapshot_time`",
            ),
            _ => return Ok(()),
        };
        Err(Error::rejected(Diagnostic::error(Code::SnapshotTime, message).at_line(*line).with_help(help)))
    }

    /// Merges in the findings of the file's next slice. Every slice has read the header, and the last one has the hash.
    pub fn absorb(&mut self, next: Self) {
        (self.content_hash, self.warnings, self.form) = (next.content_hash, next.warnings, next.form);
        self.add_extra(next.extra);
        self.add_seen(next.seen);
        (self.rows, self.stated_rows) = (self.rows + next.rows, next.stated_rows);
        self.has_unfiltered_rows |= next.has_unfiltered_rows;
        self.add_times(next.times);
        next.marks.into_iter().for_each(|(column, marks)| self.add_marks(&column, marks));
    }

    pub(super) fn validate(mut self, read_options: &ReadOptions) -> Result<FileRead> {
        if let Some(seen) = &self.seen {
            let projection = &read_options.projection;
            // Records that are all filtered need only the keys that show so.
            let is_all_filtered = self.rows > 0 && !self.has_unfiltered_rows;
            let is_given =
                |input: usize| seen[input] || (is_all_filtered && !projection.inputs[input].decides_filter);
            let missing = projection.missing(&read_options.folders, is_given);
            let hint = match self.form.family {
                FormatFamily::Json if read_options.projection.options.records.is_some() => {
                    "no record has such a key, and keys outside `source.records` are not read; without that option, \
                     declare the array as a column, and unnest it with a `source.query` in the next table"
                }
                FormatFamily::Json => {
                    "no record has such a key; check the names and `source.records`, or declare it `optional: true`; \
                     `source.exclude` leaves out a file that is not data"
                }
                _ => "its quarantined rows lack it; fill it in an export, or declare it `optional: true`",
            };
            if !missing.is_empty() {
                let unused: Vec<_> = self.extra.iter().map(String::as_str).collect();
                return Err(missing_columns(&missing, &unused, Some(hint)));
            }
        }
        self.stated_rows.map_or(Ok(()), |stated| stated.check(self.rows))?;
        self.check_times()?;
        let clashes = self.marks.iter().filter(|(_, marks)| marks.clash());
        let clashes: Vec<_> = clashes.map(|(column, _)| column.as_str()).collect();
        if !clashes.is_empty() {
            return Err(rejection(
                Code::MixedDecimalMarks,
                format!("some numbers in {} have a decimal comma, and others a lone dot", names(clashes)),
                "set `source.decimal` to say which of them is the decimal mark",
            ));
        }
        let folders = read_options.folders.iter().map(|(name, _)| name);
        self.add_extra(
            folders.filter(|name| read_options.projection.name_matches(&fold(name)).is_empty()).cloned(),
        );
        let is_ignored = read_options.projection.options.ignores();
        self.extra.retain(|name| !is_ignored(name));
        Ok(FileRead {
            snapshot_time: self.snapshot_time(),
            content_hash: self.content_hash,
            extra_columns: Vec::from_iter(self.extra),
            warnings: self.warnings,
            form: self.form,
        })
    }
}
