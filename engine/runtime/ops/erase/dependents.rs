//! Writes the journals of the tables that read or reference a table. This must happen before the table's rows are
//! removed, because the journals are derived from those rows.

use std::sync::Arc;

use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_core::plan::{Plan, Test};
use ingestia_core::text::fold;
use ingestia_pipeline::erased::Matcher;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;

use super::journal::{Journal, Role, Target};
use super::readers::{self, reads};
use super::removal::RemovalState;

pub(super) fn depends_on(table: &Table, other: &Table) -> bool {
    let name = &other.plan().table;
    table.plan().table != *name && (reads(table, other) || table.plan().references().contains(&name))
}

/// The tables that read one table or reference it by a foreign key.
pub(super) struct Dependents<'a> {
    table: &'a Table,
    tables: Vec<&'a Table>,
    /// The foreign keys that reference the table: the child's index in `tables`, and the child's columns.
    foreign_keys: Vec<(usize, &'a [usize])>,
    /// For each foreign key, the columns of this table that it references.
    pub referenced: Vec<Vec<usize>>,
}

impl<'a> Dependents<'a> {
    pub fn of(table: &'a Table, all: &'a [Table]) -> Self {
        let plan = table.plan();
        let tables = Vec::from_iter(all.iter().filter(|other| depends_on(other, table)));
        let position =
            |name: &String| plan.columns.iter().position(|column| fold(&column.name) == fold(name));
        let checks = tables
            .iter()
            .enumerate()
            .flat_map(|(at, child)| child.plan().checks.iter().map(move |check| (at, check)));
        let keys = checks.filter_map(|(at, check)| match &check.test {
            Test::ForeignKey { columns, table, referenced } if *table == plan.table => {
                Some(((at, columns.as_slice()), referenced.iter().map(position).collect::<Option<Vec<_>>>()?))
            }
            _ => None,
        });
        let (foreign_keys, referenced) = keys.unzip();
        Self { table, tables, foreign_keys, referenced }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn has_readers(&self) -> bool {
        self.tables.iter().any(|other| reads(other, self.table))
    }

    /// Adds to each dependent table's journal the rows that it must erase.
    ///
    /// # Errors
    ///
    /// Fails if a dependent table or its source cannot be read, or if a journal cannot be written.
    pub async fn write_journals(
        &self,
        table_state: &TableState,
        removed: &RemovalState,
        resources: &Arc<ExecResources>,
        config: &ExecConfig,
    ) -> Result<()> {
        for (at, table) in self.tables.iter().enumerate() {
            let reads = reads(table, self.table);
            let mut journal = Journal::default();
            if reads {
                let downstream = TableState::open(table, &table_state.storage).await?;
                journal = readers::journal(table_state, removed, &downstream, resources, config).await?;
            }
            journal.is_new = removed.journal.is_new;
            journal.targets.extend(self.references(at, table_state.plan(), removed));
            if reads || !journal.targets.is_empty() {
                journal.write(&table_state.storage.table_store(&table.location()?)?).await?;
            }
        }
        Ok(())
    }

    /// Returns matchers for the foreign key values by which a child table's rows may reference the erased rows.
    fn references(&self, child: usize, plan: &Plan, removed: &RemovalState) -> Vec<(Role, Matcher)> {
        let mut targets = Vec::new();
        let keys = self
            .foreign_keys
            .iter()
            .zip(&self.referenced)
            .enumerate()
            .filter(|(_, ((at, _), _))| *at == child);
        for (set, ((_, own), referenced)) in keys {
            let gathered = removed.matches.values.get(&set).into_iter().flatten().copied();
            let gathered =
                (referenced.clone(), Matcher::new(removed.journal.key(), plan, referenced, gathered));
            // A quarantined row may reference a value that the parent table has never had.
            let direct = removed.targets.iter().filter(|target| target.role.names_person());
            let direct =
                direct.map(|Target { bound, .. }| (bound.columns.clone(), Matcher::clone(&bound.matcher)));
            for (columns, matcher) in
                direct.chain([gathered]).filter(|(_, matcher)| !matcher.hashes.is_empty())
            {
                let pointing =
                    |column: &usize| Some(own[referenced.iter().position(|other| other == column)?]);
                let Some(pointing) = columns.iter().map(pointing).collect::<Option<Vec<_>>>() else {
                    continue;
                };
                let role = Role::Reference { table: plan.table.clone(), columns: matcher.columns };
                targets.push((
                    role,
                    Matcher::new(matcher.key, self.tables[child].plan(), &pointing, matcher.hashes),
                ));
            }
        }
        targets
    }
}
