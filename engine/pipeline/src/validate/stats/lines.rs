//! Each violation as one line of JSON, for the log.

use ingestia_common::violations::Violations;
use ingestia_core::outcome::Sample;
use ingestia_core::plan::Severity;
use ingestia_core::report::words::inert_json;
use serde::Serialize;

use super::Place;
use crate::context::Job;
use crate::validate::registry::{Cells, Roster};
use crate::validate::validated::Judged;

/// A worker hands its lines over whenever it has this many bytes.
const PIECE_BYTES: usize = 1 << 20;

pub(super) struct Lines {
    violations: Violations,
    table: String,
}

#[derive(Serialize)]
struct Line<'a> {
    table: &'a str,
    rule: &'a str,
    severity: Severity,
    file: String,
    line: Option<u64>,
    message: String,
    values: Cells,
}

impl Lines {
    pub fn new(job: &Job) -> Self {
        Self { violations: job.run.work.violations.next_pass(), table: job.table.plan.table.to_string() }
    }

    pub fn write_rows(&self, roster: &Roster, judged: &Judged, place: &impl Place) {
        let samples = judged.failures.iter().map(|failure| {
            let mut sample = Sample::default();
            (sample.file, sample.line) = place(failure.row as usize);
            (sample.message, sample.values) =
                (roster.violation(failure).1, roster.values(&judged.chunk, failure));
            (failure.check, sample)
        });
        self.write(roster, judged.chunk.sequence, samples);
    }

    /// The failures of whole files and of the run follow those of all rows.
    pub fn write_noted(&self, roster: &Roster, noted: Vec<(usize, Sample)>) {
        self.write(roster, u64::MAX, noted.into_iter());
    }

    fn write(&self, roster: &Roster, chunk: u64, samples: impl Iterator<Item = (usize, Sample)>) {
        if !self.violations.are_wanted() {
            return;
        }
        let mut piece = String::new();
        for (check, Sample { file, line, message, values, .. }) in samples {
            let (table, entry) = (&self.table, &roster.entries[check]);
            let line =
                Line { table, rule: &entry.name, severity: entry.severity, file, line, message, values };
            piece += &inert_json(&serde_json::to_string(&line).expect("a line has only string keys"));
            piece.push('\n');
            if piece.len() >= PIECE_BYTES {
                self.violations.append(chunk, piece.as_bytes());
                piece.clear();
            }
        }
        self.violations.append(chunk, piece.as_bytes());
    }
}
