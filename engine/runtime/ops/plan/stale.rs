//! Holds a run to a saved plan, and names what has moved since.

use std::collections::BTreeMap;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_common::util::listed;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, WriteMode};
use ingestia_pipeline::context::Input;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::{Project, Table};

use super::{Purpose, walk};
use crate::options::Options;
use crate::saved_plan::{Action, Edition, Entry, LocationHash, PlanPreconditions, SavedPlan};

const REPLAN: &str = "run `ingestia plan --out FILE` again, and review the new plan";

fn stale(what: impl AsRef<str>) -> Diagnostic {
    Diagnostic::error(Code::StalePlan, format!("the plan is stale: {}", what.as_ref())).with_help(REPLAN)
}

fn mismatch(what: impl AsRef<str>, help: &str) -> Diagnostic {
    Diagnostic::error(Code::StalePlan, format!("the plan does not fit this run: {}", what.as_ref()))
        .with_help(help)
}

fn verdict(faults: Vec<Diagnostic>) -> Result<()> {
    if faults.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, faults)) }
}

fn about(table: &str, mut faults: Vec<Diagnostic>) -> Vec<Diagnostic> {
    faults.iter_mut().for_each(|fault| fault.table = Some(table.to_owned()));
    faults
}

impl SavedPlan {
    /// Checks every table before any is written. If anything that the plan rests on has moved, the error is
    /// of kind [`ErrorKind::Usage`] and names it.
    ///
    /// Call this first, and then run with the plan as [`Options::reviewed`], which checks each table again
    /// on the very version that it writes to.
    pub async fn verify(&self, project: &Project, options: &Options) -> Result<()> {
        verdict(self.other_tables(project))?;
        verdict(self.other_flags(project.tables().first(), options)?)?;
        let mut faults = Vec::new();
        for planned in walk(project, options, Purpose::Verify).await {
            let (preview, Some(now)) = planned? else { continue };
            let saved = &self.entry(&now.table)?.preconditions;
            let mut moved = saved.moved(&now, &[]);
            if moved.is_empty() {
                moved.extend(saved.new_obstacles(&now, &preview.diagnostics));
            }
            // A table that has moved, or a file that stands in the way, changes what is pending too.
            if moved.is_empty() {
                moved.extend(saved.other_files(&now));
            }
            faults.extend(about(&now.table, moved));
        }
        verdict(faults)?;
        verdict(self.lacking_consent(options))
    }

    /// Fails unless one attempt of a run has found what the plan did.
    pub(crate) async fn hold(
        &self,
        opened: &TableState,
        inputs: &[Input],
        replaced: &[String],
        resources: &ExecResources,
        options: &Options,
    ) -> Result<()> {
        verdict(self.other_flags(Some(&opened.table), options)?)?;
        let saved = &self.entry(&opened.table.name())?.preconditions;
        let now = PlanPreconditions::of(opened, inputs, replaced, resources).await?;
        verdict(saved.moved(&now, &saved.fed_by))?;
        if saved.follows_upstream(opened.plan(), &now) { Ok(()) } else { verdict(saved.other_files(&now)) }
    }

    fn entry(&self, table: &str) -> Result<&Entry> {
        let entry = self.tables.iter().find(|entry| entry.preconditions.table == table);
        entry.ok_or_else(|| Error::usage(stale(format!("it does not have {table}"))))
    }

    fn other_tables(&self, project: &Project) -> Vec<Diagnostic> {
        let saved: Vec<_> = self.tables.iter().map(|entry| entry.preconditions.table.clone()).collect();
        let now: Vec<_> = project.tables().iter().map(Table::name).collect();
        let sides = [(&now, &saved, "it does not have"), (&saved, &now, "these paths do not hold")];
        let faults = sides.into_iter().filter_map(|(these, those, words)| {
            let only: Vec<_> = these.iter().filter(|table| !those.contains(table)).collect();
            let help = format!("give the paths that were planned, or {REPLAN}");
            (!only.is_empty()).then(|| mismatch(format!("{words} {}", listed(&only)), &help))
        });
        faults.collect()
    }

    fn other_flags(&self, table: Option<&Table>, options: &Options) -> Result<Vec<Diagnostic>> {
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

    /// Without this, the other tables would land and only a part of the plan be done.
    fn lacking_consent(&self, options: &Options) -> Vec<Diagnostic> {
        let migrated = self.tables.iter().filter(|entry| entry.action == Action::Migrate && !options.migrate);
        let fault = |entry: &Entry| {
            Diagnostic::error(
                Code::NeedsMigration,
                format!("the plan rewrites {}", entry.preconditions.table),
            )
            .with_help("add --migrate to consent to that")
        };
        migrated.map(fault).collect()
    }
}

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
    /// `written` are the tables on which this same run may have landed by now.
    fn moved(&self, now: &Self, written: &[String]) -> Vec<Diagnostic> {
        let table = &self.table;
        if !self.location.is(&now.location) {
            let help =
                format!("use the --lake, --profile and INGESTIA_LAKE that it was made with, or {REPLAN}");
            return vec![mismatch(format!("it was made for {table} in another lake or location"), &help)];
        }
        let dictionary = (self.fingerprint != now.fingerprint).then(|| {
            format!("the dictionary of {table}, or the integrity dictionary that it names, has changed")
        });
        let own =
            moved_edition(self.stored.as_ref(), now.stored.as_ref()).map(|how| format!("{table} {how}"));
        let read = now.reads.iter().filter_map(|(other, now)| {
            let saved = self.reads.get(other)?;
            let runs = |edition: &Option<Edition>| edition.as_ref().map_or(0, |edition| edition.runs);
            let is_our_doing = written.contains(other) && runs(now) <= runs(saved) + 1;
            let how = moved_edition(saved.as_ref(), now.as_ref()).filter(|_| !is_our_doing)?;
            Some(format!("{other}, which {table} reads, {how}"))
        });
        dictionary.into_iter().chain(own).chain(read).map(stale).collect()
    }

    fn new_obstacles(&self, now: &Self, told: &[Diagnostic]) -> Vec<Diagnostic> {
        let is_new = |fault: &&Diagnostic| {
            let obstacle = (fault.code.clone(), fault.file.clone());
            // Files that are gone are better told by name.
            let is_told = fault.is(Code::NoFiles) && !self.files.is_empty();
            now.obstacles.contains(&obstacle) && !self.obstacles.contains(&obstacle) && !is_told
        };
        let fault = |obstacle: &Diagnostic| {
            let mut fault = stale(&obstacle.message);
            fault.file.clone_from(&obstacle.file);
            fault
        };
        told.iter().filter(is_new).map(fault).collect()
    }

    /// Whether the tables written before it decide what it reads. An overwrite reads nothing if they came out the same.
    fn follows_upstream(&self, plan: &Plan, now: &Self) -> bool {
        let is_spared =
            plan.write_mode == WriteMode::Overwrite && now.files.is_empty() && !self.fed_by.is_empty();
        is_spared || plan.source.tables().any(|table| self.fed_by.contains(&table.to_string()))
    }

    fn other_files(&self, now: &Self) -> Vec<Diagnostic> {
        let mut moved = BTreeMap::<_, Vec<_>>::new();
        for (file, content) in &now.files {
            match self.files.get(file) {
                None => moved.entry("has new files to load").or_default().push(file),
                Some(saved) if saved != content => {
                    moved.entry("has files whose content changed").or_default().push(file)
                }
                Some(_) => {}
            }
        }
        for file in self.files.keys().filter(|file| !now.files.contains_key(*file)) {
            moved.entry("has files that are no longer pending").or_default().push(file);
        }
        if moved.is_empty() && self.replaced != now.replaced {
            return vec![stale(format!(
                "{} has other loaded files whose rows would be replaced",
                self.table
            ))];
        }
        moved
            .into_iter()
            .map(|(how, files)| stale(format!("{} {how}: {}", self.table, listed(&files))))
            .collect()
    }
}

fn moved_edition(saved: Option<&Edition>, now: Option<&Edition>) -> Option<String> {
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
