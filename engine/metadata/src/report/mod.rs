//! Collects the outcomes of runs and checks into a [`Report`], and guards the files that commands write with
//! [`OutputFile`]. `ingestia_core::report` does the rendering.

mod output;
mod uris;

use std::collections::BTreeMap;

use chrono::Utc;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::document::Place;
use ingestia_core::outcome::Outcome;
use ingestia_core::plan::Value;
use ingestia_core::report as model;
use ingestia_core::report::{DictionaryPosition, PAST_RUNS, PastRun, Subject, TableReport};
use ingestia_project::project::Table;

pub use self::output::{OutputFile, ending, refusal};
use self::uris::Uris;
use crate::history::{self, Run};

/// The outcomes of one command, to be written as any kind of report. See `ReportFile`.
pub struct Report {
    pub model: model::Report,
    uris: Uris,
}

impl Report {
    /// A report with no table yet.
    pub fn new(subject: Subject) -> Self {
        Self { model: model::Report::new(subject), uris: Uris::new() }
    }

    /// Adds diagnostics that belong to no table, such as errors in a dictionary.
    pub fn diagnose(&mut self, diagnostics: &[Diagnostic]) {
        for file in diagnostics.iter().filter_map(|diagnostic| diagnostic.file.as_ref()) {
            self.model.uris.extend(self.uris.of_path(file).map(|uri| (file.clone(), uri)));
        }
        self.model.diagnostics.extend_from_slice(diagnostics);
    }

    /// Adds a table's outcome, and reads the runs before it for the trend of each rule.
    pub async fn add(&mut self, table: &Table, outcome: &Outcome) {
        let mut runs = self.runs_until(table, outcome).await;
        let own = runs.pop_if(|run| Some(&run.summary.run_id) == outcome.run_id.as_ref());
        let past = runs.iter().skip(runs.len().saturating_sub(PAST_RUNS));
        let past = past.filter_map(|run| {
            PastRun::new(
                run.summary.started,
                run.summary.rows.read,
                &run.summary.rules,
                &run.summary.diagnostics,
            )
        });
        let checked = table.checked();
        let spots =
            outcome.rules.iter().map(|rule| (rule.name.clone(), position_of(checked.place_of(&rule.name))));
        let report = TableReport {
            outcome: outcome.clone(),
            description: table.plan().description.clone(),
            operation: own.as_ref().map(|own| own.summary.operation.clone()),
            started: own.map_or_else(Utc::now, |own| own.summary.started),
            past: past.collect(),
            home: position_of(&checked.places.table),
            spots: spots.collect(),
            source_names: source_names(table),
        };
        self.model.uris.extend(self.uris.of_table(table, &report));
        self.model.tables.push(report);
    }

    /// The report as Markdown of at most `bytes`, without its diagnostics.
    pub fn comment(&self, bytes: usize) -> String {
        self.model.comment(bytes)
    }

    /// Returns the latest runs up to this one, relying on run ids being ordered by time. If the history cannot be read,
    /// the report only loses its trends.
    async fn runs_until(&self, table: &Table, outcome: &Outcome) -> Vec<Run> {
        let Some(own) = outcome.run_id.clone().filter(|_| self.model.subject == Subject::Load) else {
            return Vec::new();
        };
        history::latest(table, PAST_RUNS + 1, move |id| *id <= *own).await.unwrap_or_else(|error| {
            tracing::warn!("the report of {} shows no trends: {error}", outcome.table);
            Vec::new()
        })
    }
}

fn position_of(place: &Place) -> DictionaryPosition {
    DictionaryPosition { file: place.file().to_owned(), line: place.line(), column: place.column() }
}

fn source_names(table: &Table) -> BTreeMap<String, String> {
    let read = table.plan().columns.iter().filter(|column| column.value == Value::Read);
    let renamed = read.filter(|column| column.source.name != column.name);
    renamed.map(|column| (column.name.clone(), column.source.name.clone())).collect()
}
