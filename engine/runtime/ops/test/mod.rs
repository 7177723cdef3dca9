//! `test`: runs each of a dictionary's tests as a real load into an in-memory lake.
//!
//! A [`TestRunner`] loads the parent tables and the earlier rows, and then the given rows. `differences` compares the
//! result with the expected one.

mod differences;

use chrono::{DateTime, Utc};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::workers::off_runtime;
use ingestia_core::check::cases::{Case, parent_plan};
use ingestia_core::outcome::{Outcome, Rows, RuleResult};
use ingestia_core::plan::Plan;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;
use ingestia_sources::split::SourceFile;
use ingestia_table::delta::Storage;
use serde::Serialize;

pub use self::differences::RowDifference;
use crate::ops::apply;
use crate::options::Options;

/// The result of one of a dictionary's `tests`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TestResult {
    /// Its name in the dictionary.
    pub name: String,
    /// Its `description`.
    pub description: Option<String>,
    /// The dictionary's file.
    pub file: String,
    /// The test's line in that file, from 1.
    pub line: u64,
    /// Whether every expectation was met.
    pub passed: bool,
    /// A description of each unmet expectation.
    pub failures: Vec<String>,
    /// The differences between the table's rows and the expected rows.
    pub differences: Vec<RowDifference>,
    /// The outcomes of the given rows.
    pub rows: Rows,
    /// The result of each rule. A sample's line is the number of its given row.
    pub rules: Vec<RuleResult>,
}

/// Runs the `tests` of a table's dictionary, in order. They need no lake, source or credentials.
///
/// Of `options`, only `threads`, `memory_limit` and `stop` are used.
///
/// # Errors
///
/// Returns [`ErrorKind::Usage`] if an expected value does not fit its column. Also fails if a load fails for any reason
/// but a rejection. A failed test is not an error.
pub async fn test(table: &Table, options: &Options) -> Result<Vec<TestResult>> {
    let Options { threads, memory_limit, stop, .. } = options.clone();
    let table = table.clone();
    let options = Options { threads, memory_limit, stop, ..Options::default() };
    off_runtime(async move || {
        let mut results = Vec::new();
        for case in &table.checked().cases {
            let as_of = Some(case.as_of.and_then(DateTime::from_timestamp_micros).unwrap_or_else(Utc::now));
            let runner = TestRunner {
                table: &table,
                case,
                storage: Storage::empty(),
                options: Options {
                    as_of,
                    placement: ingestia_common::config::Placement::Local,
                    ..options.clone()
                },
            };
            results.push(runner.result().await?);
        }
        Ok(results)
    })
    .await
}

struct TestRunner<'a> {
    table: &'a Table,
    case: &'a Case,
    storage: Storage,
    options: Options,
}

impl TestRunner<'_> {
    async fn result(&self) -> Result<TestResult> {
        let case = self.case;
        let mut result = TestResult {
            name: case.name.clone(),
            description: case.description.clone(),
            file: case.place.file().to_owned(),
            line: case.place.line(),
            passed: false,
            failures: Vec::from_iter(self.prepare().await?),
            differences: Vec::new(),
            rows: Rows::default(),
            rules: Vec::new(),
        };
        if !result.failures.is_empty() {
            return Ok(result);
        }
        let (table, outcome) = self.load(case.plan_of_given(self.table.plan()), &case.given).await?;
        result.failures = differences::of_outcome(&case.expected, &outcome);
        // After an unexpected rejection, listing the missing rows would add nothing.
        if let Some(rows) =
            case.expected.rows.as_ref().filter(|_| case.expected.rejected || outcome.error.is_none())
        {
            result.differences =
                differences::of_rows(rows, &TableState::open(&table, &self.storage).await?).await?;
            result
                .failures
                .extend((!result.differences.is_empty()).then(|| "the table's rows differ".to_owned()));
        }
        Ok(TestResult {
            passed: result.failures.is_empty(),
            rows: outcome.rows,
            rules: outcome.rules,
            ..result
        })
    }

    /// Loads the rows of the parent tables and of `loaded`. Returns the reason if any of them does not load.
    async fn prepare(&self) -> Result<Option<String>> {
        let case = self.case;
        let plan = self.table.plan();
        let parents =
            case.references.iter().map(|(table, rows)| (table.to_string(), parent_plan(plan, table), rows));
        let earlier = case.loaded.iter().map(|rows| ("`loaded`".to_owned(), case.plan_of_loaded(plan), rows));
        for (what, plan, rows) in parents.chain(earlier) {
            if let Some(why) = differences::failure_reason(&self.load(plan, rows).await?.1) {
                return Ok(Some(format!("the rows of {what} do not all load: {why}")));
            }
        }
        Ok(None)
    }

    async fn load(&self, plan: Plan, rows: &str) -> Result<(Table, Outcome)> {
        let table = self.table.imagined(plan);
        let file = SourceFile::in_memory(self.case.file.clone(), rows.as_bytes().to_vec());
        let outcome = apply::run(
            &table,
            Session::new(self.options.config(), self.storage.clone()),
            Some(file),
            &self.options,
        )
        .await;
        match outcome.error {
            None | Some(ErrorKind::Rejected) => Ok((table, outcome)),
            Some(kind) => Err(Error::new(kind, outcome.diagnostics)),
        }
    }
}
