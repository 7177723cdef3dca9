//! Writes each violation to the log as one line of JSON.

use ingestia_common::violations::Violations;
use ingestia_core::outcome::Sample;
use ingestia_core::plan::Severity;
use ingestia_core::words::inert_json;
use serde::Serialize;

use super::Locate;
use crate::context::LoadContext;
use crate::validate::registry::{Cells, CheckRegistry};
use crate::validate::validated::ValidatedChunk;

/// A worker flushes its lines whenever it has buffered this many bytes.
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
    pub fn new(load: &LoadContext) -> Self {
        Self {
            violations: load.run.resources.violations.next_pass(),
            table: load.table.plan.table.to_string(),
        }
    }

    pub fn write_rows(&self, registry: &CheckRegistry, validated: &ValidatedChunk, locate: &impl Locate) {
        let samples = validated.failures.iter().map(|failure| {
            let mut sample = Sample::default();
            (sample.file, sample.line) = locate(failure.row as usize);
            (sample.message, sample.values) =
                (registry.violation(failure).1, registry.values(&validated.chunk, failure));
            (failure.check, sample)
        });
        self.write(registry, validated.chunk.sequence, samples);
    }

    /// Writes the failures of whole files and of the run, which follow those of all rows.
    pub fn write_noted(&self, registry: &CheckRegistry, noted: Vec<(usize, Sample)>) {
        self.write(registry, u64::MAX, noted.into_iter());
    }

    fn write(&self, registry: &CheckRegistry, chunk: u64, samples: impl Iterator<Item = (usize, Sample)>) {
        if !self.violations.is_enabled() {
            return;
        }
        let mut piece = String::new();
        for (check, Sample { file, line, message, values, .. }) in samples {
            let table = &self.table;
            let entry = &registry.entries[check];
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
