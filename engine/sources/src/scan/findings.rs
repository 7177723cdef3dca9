//! What is learned about a file from all of its parts, and the verdict on it.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::text::{Marks, fold};
use ingestia_table::run_log::{ContentHash, FormatFamily, SourceFormatInfo};
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::problems::{names, rejection};
use crate::reader::{ReadOptions, StatedRows, missing_columns};

/// A file that was read to its end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileRead {
    pub content_hash: ContentHash,
    /// Its columns that are neither declared nor used, sorted.
    pub extra_columns: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    pub form: SourceFormatInfo,
    /// What `snapshot_time` gives for its rows, as text.
    pub snapshot_time: Option<String>,
}

/// Nothing here depends on the order in which parts are decoded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub content_hash: ContentHash,
    pub warnings: Vec<Diagnostic>,
    pub form: SourceFormatInfo,
    extra: BTreeSet<String>,
    seen: Option<Vec<bool>>,
    pub rows: u64,
    pub(super) stated_rows: Option<StatedRows>,
    /// By column name. Most columns show no mark.
    marks: BTreeMap<String, Marks>,
    /// The first two values of `snapshot_time`, each with its first line. None is NULL or an error.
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

    pub fn add_marks(&mut self, column: &str, marks: Marks) {
        if marks != Marks::default() {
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
                "`snapshot_time` is NULL here, or cannot be worked out".to_owned(),
                "name the file as the expression expects, or mend `table.snapshot_time`; text must read as a time",
            ),
            [(Some(first), first_line), (Some(second), line)] => (
                line,
                format!("`snapshot_time` is {second} here, but {first} on line {first_line}"),
                "a snapshot has one time: send each as a file of its own, or mend `table.snapshot_time`",
            ),
            _ => return Ok(()),
        };
        Err(Error::rejected(Diagnostic::error(Code::SnapshotTime, message).at_line(*line).with_help(help)))
    }

    /// Adds what was found in the next slice of the file. Each has read the header, and the last has the hash.
    pub fn absorb(&mut self, next: Self) {
        (self.content_hash, self.warnings, self.form) = (next.content_hash, next.warnings, next.form);
        self.add_extra(next.extra);
        self.add_seen(next.seen);
        (self.rows, self.stated_rows) = (self.rows + next.rows, next.stated_rows);
        self.add_times(next.times);
        next.marks.into_iter().for_each(|(column, marks)| self.add_marks(&column, marks));
    }

    pub(super) fn verdict(mut self, request: &ReadOptions) -> Result<FileRead> {
        if let Some(seen) = &self.seen {
            let missing = request.wanted.missing(&request.folders, |input| seen[input]);
            let hint = match self.form.family {
                FormatFamily::Json if request.wanted.options.records.is_some() => {
                    "no record has such a key, and keys outside `source.records` are not read; without that option, \
                     declare the array as a column, and unnest it with a `source.query` in the next table"
                }
                FormatFamily::Json => {
                    "no record has such a key; check the names and `source.records`, or declare it `optional: true`; \
                     `source.exclude` leaves out a file that is no data"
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
        let folders = request.folders.iter().map(|(name, _)| name);
        self.add_extra(folders.filter(|name| request.wanted.claims(&fold(name)).is_empty()).cloned());
        Ok(FileRead {
            snapshot_time: self.snapshot_time(),
            content_hash: self.content_hash,
            extra_columns: Vec::from_iter(self.extra),
            warnings: self.warnings,
            form: self.form,
        })
    }
}
