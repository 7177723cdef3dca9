//! The dependencies between the tables of a plan: [`Upstream`] effects, and downstream [`Readers`].

use std::collections::{BTreeSet, HashMap};

use ingestia_core::plan::{Plan, TableRef};
use ingestia_project::project::{self, Table};

use super::preview::Preview;

/// The effect of a table's run on its downstream tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// The run loads rows.
    Loads,
    /// The run creates the table or may change its columns, so the stored table is no guide to the result.
    Defines,
    /// The run cannot commit, or is blocked.
    Stops,
}

/// Returns the lookup keys of a table, in lower case because a query may use any case. A quarantine table also has the
/// key of its target table.
fn names(table: &TableRef) -> impl Iterator<Item = String> {
    [Some(table.clone()), table.quarantined()].into_iter().flatten().map(|table| key(&table))
}

fn key(table: &TableRef) -> String {
    table.to_string().to_lowercase()
}

/// The tables that the same `apply` runs earlier, each with its [`Effect`]. Tables without one are left out.
#[derive(Default)]
pub struct Upstream(HashMap<String, (String, Effect)>);

impl Upstream {
    pub(super) fn note(&mut self, table: &Table, effect: Option<Effect>) {
        self.0.extend(effect.map(|effect| (key(&table.plan().table), (table.name(), effect))));
    }

    /// Returns only the tables that `plan` reads.
    pub(super) fn read_by(&self, plan: &Plan) -> Self {
        let names = plan.references().into_iter().flat_map(names);
        Self(names.filter_map(|name| Some((name.clone(), self.0.get(&name)?.clone()))).collect())
    }

    pub fn effect_on(&self, table: &TableRef) -> Option<Effect> {
        names(table).find_map(|name| Some(self.0.get(&name)?.1))
    }

    /// Whether the table's stored state is no guide to what a downstream table will read.
    pub fn is_unsettled(&self, table: &TableRef) -> bool {
        matches!(self.effect_on(table), Some(Effect::Defines | Effect::Stops))
    }

    /// Returns the sorted names of the tables whose effect matches.
    pub fn tables(&self, predicate: impl Fn(Effect) -> bool) -> Vec<String> {
        let tables = self.0.values().filter(|(_, effect)| predicate(*effect));
        tables.map(|(name, _)| name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The tables that read each table.
pub(super) struct Readers {
    /// The given tables, followed by the other tables of their projects.
    pub tables: Vec<Table>,
    by_name: HashMap<String, Vec<TableRef>>,
}

impl Readers {
    pub fn around(tables: &[Table]) -> Self {
        let tables = [tables, &project::neighbours(tables)].concat();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for plan in tables.iter().map(Table::plan) {
            for name in plan.references().into_iter().flat_map(names) {
                by_name.entry(name).or_default().push(plan.table.clone());
            }
        }
        Self { tables, by_name }
    }

    /// Sets `downstream` to all the tables that read `table`, directly or indirectly.
    pub fn add_to(&self, preview: Preview, table: &Table) -> Preview {
        let start = &table.plan().table;
        let mut found = BTreeSet::new();
        let mut open = vec![start];
        while let Some(table) = open.pop() {
            let readers = self.by_name.get(&key(table)).into_iter().flatten();
            open.extend(readers.filter(|reader| *reader != start && found.insert(*reader)));
        }
        Preview { downstream: found.into_iter().map(TableRef::to_string).collect(), ..preview }
    }
}
