//! Schema evolution: compares a dictionary with its stored table, and works out how to bring the table up to date.
//!
//! [`Evolution::new`] compares the columns, keys, constraints, metadata and rules with those of a [`StoredTable`]. It
//! classifies each change as safe, checked, a rewrite or refused, and collects the [`BackfillChecks`] that the stored
//! rows must pass. [`Evolution::consent`] then fails if a change may not be applied.

mod checks;
mod columns;
mod definition;
mod digests;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Change, ChangeClass, ChangeKind};
use ingestia_core::plan::{Check, Plan, WriteMode};
use ingestia_core::types::DataType;
use ingestia_core::words::listed;

pub use self::definition::{COMMENT, FOREIGN_CHECK, GRAIN, MARK, ORIGIN};
pub use self::digests::StoredDigests;
use crate::delta::{ColumnSource, DataFile, TableMetadata};
use crate::run_log::{DictionarySummary, masked_names};
use crate::schema::Layout;

/// The stored side of the comparison.
pub struct StoredTable<'a> {
    pub metadata: &'a TableMetadata,
    pub files: &'a [DataFile],
    /// The dictionary of the last run. `None` for a table that another tool created.
    pub declared: Option<&'a DictionarySummary>,
    pub digests: StoredDigests,
}

/// The differences between a dictionary and its stored table, and the state that the table must reach.
#[derive(Clone)]
pub struct Evolution {
    pub changes: Vec<Change>,
    /// The metadata that the table must have after the run.
    pub metadata: TableMetadata,
    /// The summary of the current dictionary, for the run record.
    pub declared: DictionarySummary,
    /// The type of each column of the layout, and its source in the stored files.
    pub column_sources: Vec<(DataType, ColumnSource)>,
    /// The indices of the key columns, in the order of `declared.key`.
    pub key: Vec<usize>,
    pub backfill: BackfillChecks,
    /// The CHECK constraints that other tools added to the table. This is an error if one cannot be enforced, which
    /// matters only when a run starts.
    pub foreign: Result<Vec<Check>>,
    /// Whether a commit is needed even if there are no new rows.
    pub needs_commit: bool,
    /// False if the tombstones no longer apply, as after a change of the key or the version column.
    pub keeps_tombstones: bool,
    /// Whether the next run overwrites rows that were not written by an overwrite of the same scope.
    pub starts_overwriting: bool,
    /// Whether a stored sensitive column is no longer sensitive.
    pub unmasks: bool,
    /// Whether a column is newly masked, so that earlier run records may contain its values.
    pub masks_new_columns: bool,
}

/// The checks that the stored rows must pass before the changes are applied.
#[derive(Clone, Default)]
pub struct BackfillChecks {
    /// Columns with a new type, or that may no longer be NULL.
    pub columns: Vec<usize>,
    pub checks: Vec<Check>,
}

impl Evolution {
    pub fn new(plan: &Plan, layout: &Layout, before: Option<&StoredTable>) -> Self {
        Self::compare(plan, layout, before, before.is_some_and(|before| !before.files.is_empty()))
    }

    /// Compares two dictionaries without a lake. The table is assumed to have rows loaded under `earlier`, or not to
    /// exist if `earlier` is `None`.
    pub fn since(earlier: Option<&Plan>, plan: &Plan) -> Self {
        let stored = earlier.map(|earlier| Self::since(None, earlier));
        let before = stored.as_ref().map(|stored| StoredTable {
            metadata: &stored.metadata,
            files: &[],
            declared: Some(&stored.declared),
            digests: earlier.map(StoredDigests::possible_under).unwrap_or_default(),
        });
        let mut evolution = Self::compare(plan, &Layout::of(plan), before.as_ref(), true);
        for change in evolution.changes.iter_mut().filter(|change| change.may_drop_rows) {
            change.class = change.class.max(ChangeClass::Rewrite);
            change.help =
                Some("it takes `apply --migrate`, unless the source still has all that is loaded".to_owned());
        }
        evolution
    }

    fn compare(plan: &Plan, layout: &Layout, before: Option<&StoredTable>, has_rows: bool) -> Self {
        let nothing = TableMetadata::default();
        let (stored, earlier) = before.map_or((&nothing, None), |before| (before.metadata, before.declared));
        let column_sources = columns::column_sources(plan, layout, stored, earlier);
        let (metadata, stored_checks) =
            definition::required_metadata(plan, layout, &column_sources, stored, earlier);
        let mut evolution = Self {
            changes: Vec::new(),
            declared: DictionarySummary::of(plan, stored_checks),
            key: plan.key().to_vec(),
            backfill: BackfillChecks::default(),
            foreign: Ok(Vec::new()),
            needs_commit: definition::differs(&metadata, stored, plan, earlier),
            keeps_tombstones: true,
            starts_overwriting: false,
            unmasks: false,
            masks_new_columns: masked_names(plan)
                .iter()
                .any(|name| earlier.is_none_or(|was| !was.masked().contains(name))),
            metadata,
            column_sources,
        };
        evolution.foreign = definition::foreign_checks(plan, &evolution.metadata, &evolution.declared);
        let Some(before) = before else {
            evolution
                .push(Change::new(ChangeClass::Safe, "create the table".to_owned()).of_kind(ChangeKind::Add));
            return evolution;
        };
        evolution.starts_overwriting = has_rows
            && plan.write_mode == WriteMode::Overwrite
            && earlier.is_none_or(|earlier| {
                earlier.write_mode != WriteMode::Overwrite
                    || (plan.replaces_table() && earlier.overwrites_partitions())
            });
        columns::compare(&mut evolution, plan, layout, before, has_rows && !plan.replaces_table());
        match earlier {
            Some(earlier) => evolution.compare_keys(plan, earlier),
            None => {
                evolution.push(evolution.overwriting("take over a table that another tool made".to_owned()))
            }
        }
        digests::compare(&mut evolution, plan, before);
        evolution.compare_constraints(plan, stored, earlier);
        if evolution.is_migration() {
            evolution.backfill.checks.extend(evolution.foreign.iter().flatten().cloned());
        }
        definition::compare(&mut evolution, stored);
        evolution.needs_commit |= !evolution.changes.is_empty();
        earlier.into_iter().for_each(|earlier| evolution.compare_rules(plan, earlier));
        evolution
    }

    pub fn is_migration(&self) -> bool {
        self.changes.iter().any(|change| change.class == ChangeClass::Rewrite)
    }

    /// Fails with every change that is refused, or that needs `--migrate` when `migrate` is false.
    pub fn consent(&self, migrate: bool) -> Result<()> {
        let blocking = self.changes.iter().filter_map(|change| {
            let (code, lead) = match change.class {
                ChangeClass::Refused => (Code::ChangeRefused, "cannot"),
                ChangeClass::Rewrite if !migrate => (Code::NeedsMigration, "it takes a migration to"),
                _ => return None,
            };
            let diagnostic = Diagnostic::error(code, format!("{lead} {}", change.description));
            Some(change.help.iter().fold(diagnostic, Diagnostic::with_help))
        });
        let blocking: Vec<_> = blocking.collect();
        if blocking.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, blocking)) }
    }

    fn push(&mut self, change: Change) {
        self.changes.push(match change.class {
            ChangeClass::Rewrite => {
                change.with_help("run `apply --migrate`, which rewrites the table in one commit")
            }
            _ => change,
        });
    }

    fn note(&mut self, class: ChangeClass, description: String) {
        self.push(Change::new(class, description));
    }

    /// Builds a change that is safe as long as the source can supply all the stored rows again.
    fn overwriting(&self, description: String) -> Change {
        let mut change = Change::new(ChangeClass::Safe, description);
        change.may_drop_rows = self.starts_overwriting;
        change
    }

    /// Whether the table has a key, and its columns are stored under their declared names and types.
    pub fn keeps_key(&self) -> bool {
        let is_kept = |&column: &usize| {
            let field = &self.metadata.fields[column];
            let (kind, origin) = &self.column_sources[column];
            *origin == ColumnSource::Column(field.name.clone(), kind.clone())
        };
        !self.key.is_empty() && self.key.iter().all(is_kept)
    }

    fn refuse(&mut self, description: String, help: &str) {
        self.push(Change::new(ChangeClass::Refused, description).with_help(help));
    }

    /// Whether a stored column stays, under the same name.
    fn keeps_column(&self, name: &str) -> bool {
        self.metadata.fields.iter().zip(&self.column_sources).any(|(field, (_, origin))| {
            field.name == name && matches!(origin, ColumnSource::Column(stored, _) if stored == name)
        })
    }

    /// Returns the index of the declared column that had this name in the stored table.
    fn successor(&self, plan: &Plan, stored_name: &str) -> Option<usize> {
        let own = &self.column_sources[..plan.columns.len()];
        own.iter()
            .position(|(_, origin)| matches!(origin, ColumnSource::Column(name, _) if name == stored_name))
    }

    fn compare_keys(&mut self, plan: &Plan, earlier: &DictionarySummary) {
        const HISTORY: &str = "an scd2 table's history cannot be regrouped; load into a new table, or reload with `apply --rebuild`";
        let has_history = earlier.write_mode == WriteMode::Scd2;
        let old_key: Option<Vec<_>> = earlier.key.iter().map(|name| self.successor(plan, name)).collect();
        match old_key
            .filter(|old| old.len() == self.key.len() && old.iter().all(|column| self.key.contains(column)))
        {
            Some(same) => {
                self.declared.key = same.iter().map(|&column| plan.columns[column].name.clone()).collect();
                self.key = same;
            }
            None => {
                let change =
                    format!("change the key from {} to {}", listed(&earlier.key), listed(&self.declared.key));
                if has_history {
                    self.refuse(change, HISTORY)
                } else {
                    self.note(ChangeClass::Rewrite, change)
                }
                self.keeps_tombstones = false;
            }
        }
        if earlier.version.as_ref().map(|name| self.successor(plan, name)) != plan.version_column().map(Some)
        {
            let old = listed(earlier.version.as_slice());
            let new = listed(self.declared.version.as_slice());
            let change = format!("change the delta_column from {old} to {new}");
            if has_history {
                self.refuse(change, HISTORY)
            } else {
                self.note(ChangeClass::Safe, change)
            }
            self.keeps_tombstones = false;
        }
        // Text and other types differ in their sort order, and in which values are equal.
        let crosses_text = |column: usize, from_only: bool| match &self.column_sources[column] {
            (new, ColumnSource::Column(_, old)) => {
                old != new && (*old == DataType::String || (!from_only && *new == DataType::String))
            }
            _ => false,
        };
        let key = self.key.iter().copied().find(|&column| crosses_text(column, true));
        if let Some(column) = key
            .or(plan.version_column().filter(|&column| crosses_text(column, false)))
            .filter(|_| has_history)
        {
            self.refuse(
                format!("change `{}` between text and another type", plan.columns[column].name),
                HISTORY,
            );
        }
        if earlier.write_mode != plan.write_mode {
            let change = format!("change the write mode from {} to {}", earlier.write_mode, plan.write_mode);
            if has_history && plan.write_mode != WriteMode::Overwrite {
                self.refuse(change, "that would lose the table's history; load into a new table, or reload with `apply --rebuild`")
            } else {
                self.push(self.overwriting(change))
            }
            self.keeps_tombstones &= plan.write_mode != WriteMode::Overwrite;
        }
    }
}
