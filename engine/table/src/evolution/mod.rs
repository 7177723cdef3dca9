//! How a dictionary differs from its stored table, and what it takes to bring the table along.

mod checks;
mod columns;
mod definition;
mod digests;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::util::listed;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Change, ChangeClass, ChangeKind};
use ingestia_core::plan::{Check, Plan, WriteMode};
use ingestia_core::types::DataType;

pub use self::definition::{COMMENT, FOREIGN_CHECK, GRAIN, MARK, ORIGIN};
pub use self::digests::StoredDigests;
use crate::delta::{ColumnSource, DataFile, TableMetadata};
use crate::run_log::{DictionarySummary, masked_names};
use crate::schema::Layout;

/// The stored side of the comparison.
pub struct StoredTable<'a> {
    pub definition: &'a TableMetadata,
    pub files: &'a [DataFile],
    /// None for a table that another tool made.
    pub declared: Option<&'a DictionarySummary>,
    pub digests: StoredDigests,
}

#[derive(Clone)]
pub struct Evolution {
    pub changes: Vec<Change>,
    pub definition: TableMetadata,
    pub declared: DictionarySummary,
    /// Where each column of the layout is in the stored files.
    pub origins: Vec<(DataType, ColumnSource)>,
    /// The key's columns, in the order that `declared` has.
    pub key: Vec<usize>,
    pub trial: BackfillChecks,
    /// The CHECKs that other tools put on the table.
    /// An error if one cannot be enforced, which matters only to a run.
    pub foreign: Result<Vec<Check>>,
    /// Whether there is something to commit even with no new row.
    pub is_due: bool,
    /// False once the key or the version column is another, and the tombstones mean nothing.
    pub keeps_tombstones: bool,
    /// Whether the next run overwrites rows that no overwrite has put there.
    pub starts_overwriting: bool,
    /// Whether a column that was stored as sensitive is so no longer.
    pub unmasks: bool,
    /// Whether a column is masked whose values the records of earlier runs may hold.
    pub masks_anew: bool,
}

/// What the stored rows must pass first.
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

    /// What `plan` would find in a lake that has rows loaded under `earlier`, or in an empty one.
    pub fn since(earlier: Option<&Plan>, plan: &Plan) -> Self {
        let stored = earlier.map(|earlier| Self::since(None, earlier));
        let before = stored.as_ref().map(|stored| StoredTable {
            definition: &stored.definition,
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
        let (stored, earlier) =
            before.map_or((&nothing, None), |before| (before.definition, before.declared));
        let origins = columns::origins(plan, layout, stored, earlier);
        let (definition, stored_checks) = definition::wanted(plan, layout, &origins, stored, earlier);
        let mut evolution = Self {
            changes: Vec::new(),
            declared: DictionarySummary::of(plan, stored_checks),
            key: plan.key().to_vec(),
            trial: BackfillChecks::default(),
            foreign: Ok(Vec::new()),
            is_due: definition::differs(&definition, stored, plan, earlier),
            keeps_tombstones: true,
            starts_overwriting: false,
            unmasks: false,
            masks_anew: masked_names(plan)
                .iter()
                .any(|name| earlier.is_none_or(|was| !was.masked().contains(name))),
            definition,
            origins,
        };
        evolution.foreign = definition::foreign_checks(plan, &evolution.definition, &evolution.declared);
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
            evolution.trial.checks.extend(evolution.foreign.iter().flatten().cloned());
        }
        definition::compare(&mut evolution, stored);
        evolution.is_due |= !evolution.changes.is_empty();
        earlier.into_iter().for_each(|earlier| evolution.compare_rules(plan, earlier));
        evolution
    }

    pub fn is_migration(&self) -> bool {
        self.changes.iter().any(|change| change.class == ChangeClass::Rewrite)
    }

    /// Fails with every change that is refused, or that needs a consent not given.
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

    /// A change that is safe as long as the source can give all the stored rows again.
    fn overwriting(&self, description: String) -> Change {
        let mut change = Change::new(ChangeClass::Safe, description);
        change.may_drop_rows = self.starts_overwriting;
        change
    }

    /// Whether the key's columns are stored as they are declared.
    pub fn keeps_key(&self) -> bool {
        let is_kept = |&column: &usize| {
            let (field, (kind, origin)) = (&self.definition.fields[column], &self.origins[column]);
            *origin == ColumnSource::Column(field.name.clone(), kind.clone())
        };
        !self.key.is_empty() && self.key.iter().all(is_kept)
    }

    fn refuse(&mut self, description: String, help: &str) {
        self.push(Change::new(ChangeClass::Refused, description).with_help(help));
    }

    /// Whether a stored column stays, under the same name.
    fn keeps_column(&self, name: &str) -> bool {
        self.definition.fields.iter().zip(&self.origins).any(|(field, (_, origin))| {
            field.name == name && matches!(origin, ColumnSource::Column(stored, _) if stored == name)
        })
    }

    /// The column that had this name in the stored table.
    fn successor(&self, plan: &Plan, stored_name: &str) -> Option<usize> {
        let own = &self.origins[..plan.columns.len()];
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
            let (old, new) = (listed(earlier.version.as_slice()), listed(self.declared.version.as_slice()));
            let change = format!("change the delta_column from {old} to {new}");
            if has_history {
                self.refuse(change, HISTORY)
            } else {
                self.note(ChangeClass::Safe, change)
            }
            self.keeps_tombstones = false;
        }
        // Text and other types differ in their order, and in which values are the same.
        let crosses_text = |column: usize, from_only: bool| match &self.origins[column] {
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
            match has_history && plan.write_mode != WriteMode::Overwrite {
                true => self.refuse(change, "that would lose the table's history; load into a new table, or reload with `apply --rebuild`"),
                false => self.push(self.overwriting(change)),
            }
            self.keeps_tombstones &= plan.write_mode != WriteMode::Overwrite;
        }
    }
}
