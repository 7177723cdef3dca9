//! Selects open rows by rule, run or file, and distinguishes a misspelled name from a filter that matches nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::suggest::{closest, code, hint};
use ingestia_pipeline::open_rows::open_read_only;
use ingestia_pipeline::quarantine::{Row, StatusFilter, field, open, scan};
use ingestia_project::project::Table;
use ingestia_table::delta::Storage;
use ingestia_table::run_log;

use crate::options::Options;

/// Selects the open rows that a command applies to. A row must match one value of each list that is not empty.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct QuarantineFilter {
    /// Checks that the row failed, as `_violations` names them.
    pub rules: Vec<String>,
    /// The ids of the runs that first quarantined the row.
    pub runs: Vec<String>,
    /// Source files: an identity, its trailing path segments, or a glob of either.
    pub files: Vec<String>,
}

/// A [`QuarantineFilter`] with its globs compiled.
pub(crate) struct Matcher<'a> {
    filter: &'a QuarantineFilter,
    files: Vec<FilePattern<'a>>,
}

struct FilePattern<'a> {
    written: &'a str,
    glob: Option<GlobMatcher>,
}

/// The names that a filter may use.
#[derive(Default)]
struct KnownNames {
    rules: BTreeSet<String>,
    runs: BTreeSet<String>,
    files: BTreeSet<String>,
}

impl QuarantineFilter {
    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.runs.is_empty() && self.files.is_empty()
    }

    /// Checks that the filter's names are known to `tables`.
    ///
    /// # Errors
    ///
    /// Returns [`ErrorKind::Usage`], with a suggestion, for a rule, run or file that none of the tables has ever had.
    /// Also fails if a table or its quarantine cannot be read.
    pub async fn check(&self, tables: &[Table], options: &Options) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let filter = self.clone();
        let tables = tables.to_vec();
        let options = options.clone();
        off_runtime(async move || {
            let session = options.reading_session()?;
            let resources = session.resources()?;
            let mut known = KnownNames::default();
            for table in &tables {
                known.add(table, &filter, &session.storage, &resources).await?;
            }
            let errors = known.errors(&filter);
            if errors.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, errors)) }
        })
        .await
    }

    pub(crate) fn matcher(&self) -> Matcher<'_> {
        Matcher { filter: self, files: self.files.iter().map(|file| FilePattern::new(file)).collect() }
    }
}

impl Matcher<'_> {
    pub fn takes(&self, row: &Row) -> bool {
        let QuarantineFilter { rules, runs, .. } = self.filter;
        (rules.is_empty() || row.violations.iter().any(|name| rules.contains(name)))
            && (runs.is_empty() || runs.contains(&row.run))
            && (self.files.is_empty() || self.files.iter().any(|pattern| pattern.takes(&row.file)))
    }
}

impl<'a> FilePattern<'a> {
    fn new(written: &'a str) -> Self {
        let written = written.trim_start_matches("./");
        let glob = GlobBuilder::new(written).literal_separator(true).build().ok();
        Self { written, glob: glob.map(|glob| glob.compile_matcher()) }
    }

    fn takes(&self, identity: &str) -> bool {
        let is_match =
            |end: &str| end == self.written || self.glob.as_ref().is_some_and(|glob| glob.is_match(end));
        endings(identity).any(is_match)
    }
}

/// Returns the identity, and each suffix of it that follows a folder or an upstream table's name.
fn endings(identity: &str) -> impl Iterator<Item = &str> {
    [identity].into_iter().chain(identity.match_indices(['/', ':']).map(|(at, _)| &identity[at + 1..]))
}

impl KnownNames {
    async fn add(
        &mut self,
        table: &Table,
        filter: &QuarantineFilter,
        storage: &Storage,
        resources: &Arc<ExecResources>,
    ) -> Result<()> {
        let plan = table.plan();
        let table_state = open_read_only(table, storage, resources).await?;
        self.rules.extend(plan.checks.iter().map(|check| check.name.clone()));
        self.rules.extend(ingestia_core::plan::ROW_CHECKS.map(String::from));
        for column in &plan.columns {
            self.rules.extend(["type", "not_null"].map(|check| format!("{check}:{}", column.name)));
        }
        self.files.extend(table_state.run_log.loaded_files.iter().map(|batch| batch.file.clone()));
        if let Some(reader) = open(&table_state.quarantine).await?.filter(|_| !self.errors(filter).is_empty())
        {
            let note = |row: Row| {
                self.rules.extend(row.violations);
                self.runs.insert(row.run);
                self.files.insert(row.file);
                Ok(())
            };
            scan(&reader, StatusFilter::All, &[field::VIOLATIONS, field::FILE, field::RUN], resources, note)
                .await?;
        }
        let has_unknown_run = filter.runs.iter().any(|run| !self.runs.contains(run));
        if let Some(reader) =
            table_state.stored.as_ref().filter(|_| has_unknown_run && table_state.run_log.head.is_some())
        {
            let records = run_log::chain(&reader.snapshot, |_| false).await?;
            self.runs.extend(records.into_iter().map(|record| record.summary.run_id));
            self.runs.extend(run_log::rejected_ids(&table_state.store).await?);
        }
        Ok(())
    }

    fn errors(&self, filter: &QuarantineFilter) -> Vec<Diagnostic> {
        let diagnostic = |kind: Code, what: &str, written: &str, help: String| {
            let message = format!("there is no {what} {}", code(written));
            Diagnostic::error(kind, message).with_help(help)
        };
        let or_else = |meant: Option<&str>, command: &str| match meant {
            Some(meant) => format!("did you mean {}?", code(meant)),
            None => format!("`{command}` shows them"),
        };
        let rules = filter.rules.iter().filter(|rule| !self.rules.contains(*rule));
        let rules = rules.map(|rule| {
            diagnostic(Code::UnknownRule, "rule", rule, hint(rule, self.rules.iter().map(String::as_str)))
        });
        let runs = filter.runs.iter().filter(|run| !self.runs.contains(*run)).map(|run| {
            diagnostic(
                Code::UnknownRun,
                "run",
                run,
                or_else(closest(run, self.runs.iter().map(String::as_str)), "history"),
            )
        });
        let is_unknown = |file: &&String| {
            let pattern = FilePattern::new(file);
            !self.files.iter().any(|known| pattern.takes(known))
        };
        let files = filter.files.iter().filter(is_unknown).map(|file| {
            let meant = closest(file, self.files.iter().flat_map(|known| endings(known)));
            diagnostic(Code::UnknownFile, "file", file, or_else(meant, "quarantine list"))
        });
        rules.chain(runs).chain(files).collect()
    }
}
