//! Checks a run against a saved plan, and reports what has changed since the plan was made.

use std::collections::BTreeMap;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, WriteMode};
use ingestia_core::words::listed;
use ingestia_pipeline::context::Input;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::{Project, Table};

use super::{Purpose, walk};
use crate::options::Options;
use crate::saved_plan::{Action, Entry, LocationHash, PlanPreconditions, SavedPlan, TableVersion};

const REPLAN: &str = "run `ingestia plan --out FILE` again, and review the new plan";

fn stale(what: impl AsRef<str>) -> Diagnostic {
    Diagnostic::error(Code::StalePlan, format!("the plan is stale: {}", what.as_ref())).with_help(REPLAN)
}

fn mismatch(what: impl AsRef<str>, help: &str) -> Diagnostic {
    Diagnostic::error(Code::StalePlan, format!("the plan does not fit this run: {}", what.as_ref()))
        .with_help(help)
}

fn fail_if_any(errors: Vec<Diagnostic>) -> Result<()> {
    if errors.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, errors)) }
}

fn with_table(table: &str, mut errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    errors.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.to_owned()));
    errors
}

impl SavedPlan {
    /// Checks every table against the plan, before any table is written.
    ///
    /// Call this first, and then run with the plan as [`Options::reviewed`], which checks each table again on the exact
    /// version that it writes to.
    ///
    /// # Errors
    ///
    /// Returns [`ErrorKind::Usage`], naming the cause, if a precondition has changed, if the tables or options differ
    /// from the plan's, or if a migration lacks [`Options::migrate`]. Also fails if a table cannot be planned.
    pub async fn verify(&self, project: &Project, options: &Options) -> Result<()> {
        fail_if_any(self.table_mismatches(project))?;
        fail_if_any(self.flag_mismatches(project.tables().first(), options)?)?;
        let mut errors = Vec::new();
        for planned in walk(project, options, Purpose::Verify).await {
            let (preview, Some(now)) = planned? else { continue };
            let saved = &self.entry(&now.table)?.preconditions;
            let mut changes = saved.changes_since(&now, &[]);
            if changes.is_empty() {
                changes.extend(saved.new_obstacles(&now, &preview.diagnostics));
            }
            // A changed table or a new obstacle also changes the pending files, so they are compared last.
            if changes.is_empty() {
                changes.extend(saved.file_changes(&now));
            }
            errors.extend(with_table(&now.table, changes));
        }
        fail_if_any(errors)?;
        fail_if_any(self.unapproved_migrations(options))
    }

    /// Fails unless one attempt of a run sees the same state as the plan did.
    pub(crate) async fn verify_attempt(
        &self,
        table_state: &TableState,
        inputs: &[Input],
        replaced: &[String],
        resources: &ExecResources,
        options: &Options,
    ) -> Result<()> {
        fail_if_any(self.flag_mismatches(Some(&table_state.table), options)?)?;
        let saved = &self.entry(&table_state.table.name())?.preconditions;
        let now = PlanPreconditions::of(table_state, inputs, replaced, resources).await?;
        fail_if_any(saved.changes_since(&now, &saved.fed_by))?;
        if saved.follows_upstream(table_state.plan(), &now) {
            Ok(())
        } else {
            fail_if_any(saved.file_changes(&now))
        }
    }

    fn entry(&self, table: &str) -> Result<&Entry> {
        let entry = self.tables.iter().find(|entry| entry.preconditions.table == table);
        entry.ok_or_else(|| Error::usage(stale(format!("it does not have {table}"))))
    }

    fn table_mismatches(&self, project: &Project) -> Vec<Diagnostic> {
        let saved: Vec<_> = self.tables.iter().map(|entry| entry.preconditions.table.clone()).collect();
        let now: Vec<_> = project.tables().iter().map(Table::name).collect();
        let sides = [(&now, &saved, "it does not have"), (&saved, &now, "these paths do not hold")];
        let errors = sides.into_iter().filter_map(|(tables, others, words)| {
            let only: Vec<_> = tables.iter().filter(|table| !others.contains(table)).collect();
            let help = format!("give the paths that were planned, or {REPLAN}");
            (!only.is_empty()).then(|| mismatch(format!("{words} {}", listed(&only)), &help))
        });
        errors.collect()
    }

    fn flag_mismatches(&self, table: Option<&Table>, options: &Options) -> Result<Vec<Diagnostic>> {
        let source = match (&self.source, source_override(table, options)?) {
            (Some(saved), Some(now)) if !saved.is(&now) => Some("it was made with another --source"),
            (Some(_), None) => Some("it was made with --source"),
            (None, Some(_)) => Some("it was made without --source"),
            _ => None,
        };
        let rebuild = match (self.rebuild, options.rebuild) {
            (true, false) => Some("it was made with --rebuild"),
            (false, true) => Some("it was made without --rebuild"),
            _ => None,
        };
        let help = "give `plan` and `apply` the same flags";
        Ok(source.into_iter().chain(rebuild).map(|what| mismatch(what, help)).collect())
    }

    /// Reports each migration that lacks `--migrate`. Otherwise the other tables would commit, and the plan would be
    /// applied only in part.
    fn unapproved_migrations(&self, options: &Options) -> Vec<Diagnostic> {
        let migrated = self.tables.iter().filter(|entry| entry.action == Action::Migrate && !options.migrate);
        let diagnostic = |entry: &Entry| {
            Diagnostic::error(
                Code::NeedsMigration,
                format!("the plan rewrites {}", entry.preconditions.table),
            )
            .with_help("add --migrate to consent to that")
        };
        migrated.map(diagnostic).collect()
    }
}

/// Returns the hash of `--source`, if it is set.
///
/// # Errors
///
/// Fails if `--source` is not a valid location.
pub fn source_override(table: Option<&Table>, options: &Options) -> Result<Option<LocationHash>> {
    options
        .source
        .as_ref()
        .zip(table)
        .map(|(source, table)| {
            LocationHash::at(&ingestia_sources::files::given(source, table.lake().settings())?, table)
        })
        .transpose()
}

impl PlanPreconditions {
    /// Reports changes to the location, the dictionary and the table versions. `written` lists the tables that this
    /// same `apply` may have committed to by now.
    fn changes_since(&self, now: &Self, written: &[String]) -> Vec<Diagnostic> {
        let table = &self.table;
        if !self.location.is(&now.location) {
            let help =
                format!("use the --lake, --profile and INGESTIA_LAKE that it was made with, or {REPLAN}");
            return vec![mismatch(format!("it was made for {table} in another lake or location"), &help)];
        }
        let dictionary = (self.fingerprint != now.fingerprint).then(|| {
            format!("the dictionary of {table}, or the integrity dictionary that it names, has changed")
        });
        let own = describe_version_change(self.stored.as_ref(), now.stored.as_ref())
            .map(|how| format!("{table} {how}"));
        let read = now.reads.iter().filter_map(|(other, now)| {
            let saved = self.reads.get(other)?;
            let runs = |edition: &Option<TableVersion>| edition.as_ref().map_or(0, |edition| edition.runs);
            let is_own_commit = written.contains(other) && runs(now) <= runs(saved) + 1;
            let how = describe_version_change(saved.as_ref(), now.as_ref()).filter(|_| !is_own_commit)?;
            Some(format!("{other}, which {table} reads, {how}"))
        });
        dictionary.into_iter().chain(own).chain(read).map(stale).collect()
    }

    fn new_obstacles(&self, now: &Self, diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
        let is_new = |diagnostic: &&Diagnostic| {
            let obstacle = (diagnostic.code.clone(), diagnostic.file.clone());
            // Missing files are reported by name instead.
            let is_reported = diagnostic.is(Code::NoFiles) && !self.files.is_empty();
            now.obstacles.contains(&obstacle) && !self.obstacles.contains(&obstacle) && !is_reported
        };
        let diagnostic = |obstacle: &Diagnostic| {
            let mut diagnostic = stale(&obstacle.message);
            diagnostic.file.clone_from(&obstacle.file);
            diagnostic
        };
        diagnostics.iter().filter(is_new).map(diagnostic).collect()
    }

    /// Whether the inputs depend on tables that are written earlier in the same `apply`. An overwrite reads nothing if
    /// those tables turn out unchanged.
    fn follows_upstream(&self, plan: &Plan, now: &Self) -> bool {
        let is_spared =
            plan.write_mode == WriteMode::Overwrite && now.files.is_empty() && !self.fed_by.is_empty();
        is_spared || plan.source.tables().any(|table| self.fed_by.contains(&table.to_string()))
    }

    fn file_changes(&self, now: &Self) -> Vec<Diagnostic> {
        let mut changes = BTreeMap::<_, Vec<_>>::new();
        for (file, content) in &now.files {
            match self.files.get(file) {
                None => changes.entry("has new files to load").or_default().push(file),
                Some(saved) if saved != content => {
                    changes.entry("has files whose content changed").or_default().push(file)
                }
                Some(_) => {}
            }
        }
        for file in self.files.keys().filter(|file| !now.files.contains_key(*file)) {
            changes.entry("has files that are no longer pending").or_default().push(file);
        }
        if changes.is_empty() && self.replaced != now.replaced {
            return vec![stale(format!(
                "{} has other loaded files whose rows would be replaced",
                self.table
            ))];
        }
        changes
            .into_iter()
            .map(|(how, files)| stale(format!("{} {how}: {}", self.table, listed(&files))))
            .collect()
    }
}

fn describe_version_change(saved: Option<&TableVersion>, now: Option<&TableVersion>) -> Option<String> {
    match (saved, now) {
        (None, Some(_)) => Some("has been created since".to_owned()),
        (Some(_), None) => Some("no longer exists".to_owned()),
        (Some(saved), Some(now)) if saved.id != now.id => {
            Some("is another table of the same name".to_owned())
        }
        (Some(saved), Some(now)) if saved.version != now.version => {
            Some(format!("has moved from version {} to {}", saved.version, now.version))
        }
        _ => None,
    }
}
