//! Chooses among the open rows by rule, run or file, and tells a slip of the keyboard from no match.

use std::collections::BTreeSet;
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::suggest::{closest, code, hint};
use ingestia_pipeline::open_rows::look_at;
use ingestia_pipeline::quarantine::{Row, Which, at, open, scan};
use ingestia_project::project::Table;
use ingestia_table::delta::Storage;
use ingestia_table::run_log;

use crate::options::Options;

/// Which open rows a command is about. A row must match one value of each list that is not empty.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct QuarantineFilter {
    /// Checks that the row failed, as `_violations` names them.
    pub rules: Vec<String>,
    /// The ids of the runs that first held the row.
    pub runs: Vec<String>,
    /// Source files: an identity, its last parts, or a glob of either.
    pub files: Vec<String>,
}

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
struct Known {
    rules: BTreeSet<String>,
    runs: BTreeSet<String>,
    files: BTreeSet<String>,
}

impl QuarantineFilter {
    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.runs.is_empty() && self.files.is_empty()
    }

    /// Fails, with a suggestion, if it names a rule, run or file that none of these tables has ever had.
    pub async fn check(&self, tables: &[Table], options: &Options) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let (filter, tables, options) = (self.clone(), tables.to_vec(), options.clone());
        off_runtime(async move || {
            let session = options.reading_session()?;
            let (resources, mut known) = (session.resources()?, Known::default());
            for table in &tables {
                known.add(table, &filter, &session.storage, &resources).await?;
            }
            let faults = known.faults(&filter);
            if faults.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, faults)) }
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

/// The identity, and what follows each of its folders or the table that it came through.
fn endings(identity: &str) -> impl Iterator<Item = &str> {
    [identity].into_iter().chain(identity.match_indices(['/', ':']).map(|(at, _)| &identity[at + 1..]))
}

impl Known {
    async fn add(
        &mut self,
        table: &Table,
        filter: &QuarantineFilter,
        storage: &Storage,
        resources: &Arc<ExecResources>,
    ) -> Result<()> {
        let (plan, opened) = (table.plan(), look_at(table, storage, resources).await?);
        self.rules.extend(plan.checks.iter().map(|check| check.name.clone()));
        self.rules.extend(["malformed", "delete_when"].map(String::from));
        for column in &plan.columns {
            self.rules.extend(["type", "not_null"].map(|check| format!("{check}:{}", column.name)));
        }
        self.files.extend(opened.run_log.batches.iter().map(|batch| batch.file.clone()));
        if let Some(view) = open(&opened.quarantine).await?.filter(|_| !self.faults(filter).is_empty()) {
            let note = |row: Row| {
                self.rules.extend(row.violations);
                self.runs.insert(row.run);
                self.files.insert(row.file);
                Ok(())
            };
            scan(&view, Which::All, &[at::VIOLATIONS, at::FILE, at::RUN], resources, note).await?;
        }
        let has_unknown_run = filter.runs.iter().any(|run| !self.runs.contains(run));
        if let Some(view) =
            opened.stored.as_ref().filter(|_| has_unknown_run && opened.run_log.head.is_some())
        {
            let records = run_log::chain(&view.stored, |_| false).await?;
            self.runs.extend(records.into_iter().map(|record| record.summary.run_id));
            self.runs.extend(run_log::rejected_ids(&opened.place).await?);
        }
        Ok(())
    }

    fn faults(&self, filter: &QuarantineFilter) -> Vec<Diagnostic> {
        let fault = |kind: Code, what: &str, written: &str, help: String| {
            let message = format!("there is no {what} {}", code(written));
            Diagnostic::error(kind, message).with_help(help)
        };
        let or_else = |meant: Option<&str>, command: &str| match meant {
            Some(meant) => format!("did you mean {}?", code(meant)),
            None => format!("`{command}` shows them"),
        };
        let rules = filter.rules.iter().filter(|rule| !self.rules.contains(*rule));
        let rules = rules.map(|rule| {
            fault(Code::UnknownRule, "rule", rule, hint(rule, self.rules.iter().map(String::as_str)))
        });
        let runs = filter.runs.iter().filter(|run| !self.runs.contains(*run)).map(|run| {
            fault(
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
            fault(Code::UnknownFile, "file", file, or_else(meant, "quarantine list"))
        });
        rules.chain(runs).chain(files).collect()
    }
}
