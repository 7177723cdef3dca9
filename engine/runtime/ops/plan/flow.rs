//! How the tables of a plan bear on each other: upstream, and downstream.

use std::collections::{BTreeSet, HashMap};

use ingestia_core::plan::{Plan, TableRef};
use ingestia_project::project::{self, Table};

use super::preview::Preview;

/// What a run does to a table, as its readers see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Loads,
    /// It makes the table or may change its columns, so what is stored now is no guide.
    Defines,
    Stops,
}

/// A name as a query may write it, in any letter case. A quarantine table goes with its target.
fn names(table: &TableRef) -> impl Iterator<Item = String> {
    [Some(table.clone()), table.quarantined()].into_iter().flatten().map(|table| key(&table))
}

fn key(table: &TableRef) -> String {
    table.to_string().to_lowercase()
}

/// The tables that the same run comes to first, and does something to.
#[derive(Default)]
pub struct Upstream(HashMap<String, (String, Effect)>);

impl Upstream {
    pub(super) fn note(&mut self, table: &Table, effect: Option<Effect>) {
        self.0.extend(effect.map(|effect| (key(&table.plan().table), (table.name(), effect))));
    }

    /// Those that one table reads.
    pub(super) fn read_by(&self, plan: &Plan) -> Self {
        let names = plan.references().into_iter().flat_map(names);
        Self(names.filter_map(|name| Some((name.clone(), self.0.get(&name)?.clone()))).collect())
    }

    pub fn effect_on(&self, table: &TableRef) -> Option<Effect> {
        names(table).find_map(|name| Some(self.0.get(&name)?.1))
    }

    /// Whether the table, as it is stored now, is no guide to what its reader will find.
    pub fn is_unsettled(&self, table: &TableRef) -> bool {
        matches!(self.effect_on(table), Some(Effect::Defines | Effect::Stops))
    }

    /// The names of those with such an effect, in order.
    pub fn tables(&self, wanted: impl Fn(Effect) -> bool) -> Vec<String> {
        let tables = self.0.values().filter(|(_, effect)| wanted(*effect));
        tables.map(|(name, _)| name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The tables that read each table.
pub(super) struct Readers {
    /// Some tables, and then the other dictionaries of their projects.
    pub tables: Vec<Table>,
    by_name: HashMap<String, Vec<TableRef>>,
}

impl Readers {
    pub fn around(tables: &[Table]) -> Self {
        let (tables, mut by_name) =
            ([tables, &project::neighbours(tables)].concat(), HashMap::<_, Vec<_>>::new());
        for plan in tables.iter().map(Table::plan) {
            for name in plan.references().into_iter().flat_map(names) {
                by_name.entry(name).or_default().push(plan.table.clone());
            }
        }
        Self { tables, by_name }
    }

    pub fn add_to(&self, preview: Preview, table: &Table) -> Preview {
        let start = &table.plan().table;
        let (mut found, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(table) = open.pop() {
            let readers = self.by_name.get(&key(table)).into_iter().flatten();
            open.extend(readers.filter(|reader| *reader != start && found.insert(*reader)));
        }
        Preview { downstream: found.into_iter().map(TableRef::to_string).collect(), ..preview }
    }
}
