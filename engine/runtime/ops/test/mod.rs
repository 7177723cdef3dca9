//! `test`: each of a dictionary's tests is a real run, into a lake in memory.

mod differences;

use chrono::{DateTime, Utc};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::outcome::Outcome;
use ingestia_common::workers::off_runtime;
use ingestia_core::check::cases::{Case, parent_plan};
use ingestia_core::outcome::{Rows, RuleResult};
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

/// How one of a dictionary's `tests` went.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TestResult {
    /// Its name in the dictionary.
    pub name: String,
    /// Its `description`.
    pub description: Option<String>,
    /// The dictionary.
    pub file: String,
    /// Its line there, from 1.
    pub line: u64,
    /// Whether all came out as it expects.
    pub passed: bool,
    /// What did not, in plain words.
    pub failures: Vec<String>,
    /// Where the table's rows are not the expected ones.
    pub differences: Vec<RowDifference>,
    /// Where the given rows went.
    pub rows: Rows,
    /// How the rules fared on them. A sample's line is the number of its given row.
    pub rules: Vec<RuleResult>,
}

/// Runs the `tests` of a table's dictionary, in their order. They need no lake, source or credentials.
///
/// Of `options`, only `threads`, `memory_limit` and `stop` count. An expected value that does not fit its
/// column is an error of kind [`ErrorKind::Usage`].
pub async fn test(table: &Table, options: &Options) -> Result<Vec<TestResult>> {
    let Options { threads, memory_limit, stop, .. } = options.clone();
    let (table, options) = (table.clone(), Options { threads, memory_limit, stop, ..Options::default() });
    off_runtime(async move || {
        let mut results = Vec::new();
        for case in &table.checked().cases {
            let as_of = Some(case.as_of.and_then(DateTime::from_timestamp_micros).unwrap_or_else(Utc::now));
            let bench = TestRunner {
                table: &table,
                case,
                storage: Storage::empty(),
                options: Options {
                    as_of,
                    placement: ingestia_common::config::Placement::Local,
                    ..options.clone()
                },
            };
            results.push(bench.result().await?);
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
        // After a rejection that was not expected, the missing rows say nothing more.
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

    /// Loads what is there before the given rows come. Tells why, if some of it does not load.
    async fn prepare(&self) -> Result<Option<String>> {
        let (case, plan) = (self.case, self.table.plan());
        let parents =
            case.references.iter().map(|(table, rows)| (table.to_string(), parent_plan(plan, table), rows));
        let earlier = case.loaded.iter().map(|rows| ("`loaded`".to_owned(), case.plan_of_loaded(plan), rows));
        for (what, plan, rows) in parents.chain(earlier) {
            if let Some(why) = differences::unloaded(&self.load(plan, rows).await?.1) {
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
