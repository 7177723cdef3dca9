//! Writes the journals of the tables that read a table or refer to it, while its rows are still there to tell.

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
use super::removal::Removed;

pub(super) fn depends_on(table: &Table, other: &Table) -> bool {
    let name = &other.plan().table;
    table.plan().table != *name && (reads(table, other) || table.plan().references().contains(&name))
}

pub(super) struct Dependents<'a> {
    table: &'a Table,
    tables: Vec<&'a Table>,
    /// The foreign keys that point at the table: each one's place among `tables`, and its own columns.
    foreign_keys: Vec<(usize, &'a [usize])>,
    /// For each of those, the table's columns that it points at.
    pub referenced: Vec<Vec<usize>>,
}

impl<'a> Dependents<'a> {
    pub fn of(table: &'a Table, all: &'a [Table]) -> Self {
        let (plan, tables) =
            (table.plan(), Vec::from_iter(all.iter().filter(|other| depends_on(other, table))));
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

    pub fn has_readers(&self) -> bool {
        self.tables.iter().any(|other| reads(other, self.table))
    }

    pub async fn tell(
        &self,
        opened: &TableState,
        removed: &Removed,
        resources: &Arc<ExecResources>,
        config: &ExecConfig,
    ) -> Result<()> {
        for (at, table) in self.tables.iter().enumerate() {
            let (reads, mut journal) = (reads(table, self.table), Journal::default());
            if reads {
                let reader = TableState::open(table, &opened.storage).await?;
                journal = readers::journal(opened, removed, &reader, resources, config).await?;
            }
            journal.targets.extend(self.references(at, opened.plan(), removed));
            if reads || !journal.targets.is_empty() {
                journal.write(&opened.storage.place(&table.location()?)?).await?;
            }
        }
        Ok(())
    }

    /// The values by which one table's rows may refer to the erased ones.
    fn references(&self, child: usize, plan: &Plan, removed: &Removed) -> Vec<(Role, Matcher)> {
        let mut targets = Vec::new();
        let keys = self
            .foreign_keys
            .iter()
            .zip(&self.referenced)
            .enumerate()
            .filter(|(_, ((at, _), _))| *at == child);
        for (set, ((_, own), referenced)) in keys {
            let gathered = removed.found.values.get(&set).into_iter().flatten().copied();
            let gathered =
                (referenced.clone(), Matcher::new(removed.journal.key(), plan, referenced, gathered));
            // A row may refer to a value that the table has never had, and wait in quarantine for it.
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
