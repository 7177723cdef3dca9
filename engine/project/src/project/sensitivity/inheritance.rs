//! Derives the sensitivity marks that a table inherits from the tables that it reads or has a foreign key to.

use std::collections::{BTreeMap, HashMap};

use ingestia_core::plan::{ANY_COLUMN, Inherited, Plan, TableRef, Test};
use ingestia_core::text::fold;
use ingestia_sql::lineage::LakeSource;
use ingestia_table::schema::{self, Layout};

use crate::project::table::Table;

/// A table's stored columns, each with whether its readers inherit a mark.
pub(super) type Columns = Vec<(String, bool)>;

/// The tables whose columns are known, under the names that a plan gives them.
pub(super) type Inputs = BTreeMap<TableRef, Columns>;

/// Returns the tables with the marks that they inherit from the project's dictionaries, loaded or not.
pub fn inherit(tables: &[Table]) -> Vec<Table> {
    let loaded = tables.iter().map(|table| (fold(&table.name()), table)).collect();
    let mut project = Dictionaries { loaded, done: HashMap::new() };
    tables.iter().map(|table| project.inheriting(table)).collect()
}

struct Dictionaries<'a> {
    loaded: HashMap<String, &'a Table>,
    /// Memoized results. `None` for a table without a valid dictionary, and for one in progress, which breaks cycles.
    done: HashMap<String, Option<Table>>,
}

impl Dictionaries<'_> {
    fn inheriting(&mut self, table: &Table) -> Table {
        let names = table.plan().references().into_iter();
        let inputs = names.filter_map(|name| Some((name.clone(), self.columns(table, name)?))).collect();
        table.inheriting(&marks_from(table.plan(), &inputs))
    }

    fn columns(&mut self, reader: &Table, name: &TableRef) -> Option<Columns> {
        match self.find(reader, name) {
            Some(table) => Some(declared_columns(table.plan())),
            None => Some(quarantine_columns(self.find(reader, &name.quarantined()?)?.plan().has_sensitive())),
        }
    }

    fn find(&mut self, reader: &Table, name: &TableRef) -> Option<Table> {
        let key = fold(&name.to_string());
        if !self.done.contains_key(&key) {
            self.done.insert(key.clone(), None);
            let found = self.loaded.get(&key).map(|&table| table.clone());
            let found = found.or_else(|| reader.neighbours_called(name).pop());
            let found = found.map(|table| self.inheriting(&table));
            self.done.insert(key.clone(), found);
        }
        self.done[&key].clone()
    }
}

fn declared_columns(plan: &Plan) -> Columns {
    let layout = Layout::of(plan);
    let names = layout.fields.iter().map(|field| field.name.clone()).chain(layout.partition_names());
    names.zip(plan.bequeathed().into_iter().chain(std::iter::repeat(false))).collect()
}

pub(super) fn quarantine_columns(has_sensitive: bool) -> Columns {
    let names = schema::layout().fields.into_iter().map(|field| field.name);
    // A message quotes the value of a column that was marked only later.
    names
        .map(|name| (name.clone(), has_sensitive && [schema::ROW, schema::MESSAGES].contains(&&*name)))
        .collect()
}

pub(super) fn marks_from(plan: &Plan, inputs: &Inputs) -> Inherited {
    let marked = |table: &TableRef, name: &str| {
        let (name, _) =
            inputs.get(table)?.iter().find(|(own, is_marked)| *is_marked && fold(own) == fold(name))?;
        Some(format!("{table}.{name}"))
    };
    let mut marks = Inherited::default();
    for check in &plan.checks {
        let Test::ForeignKey { columns, table, referenced } = &check.test else { continue };
        let pairs = columns.iter().zip(referenced);
        marks.columns.extend(
            pairs.filter_map(|(&own, name)| Some((plan.columns[own].name.clone(), marked(table, name)?))),
        );
    }
    let first_marked = |table: &TableRef| inputs.get(table)?.iter().find_map(|(name, _)| marked(table, name));
    let Some(any) = plan.source.tables().find_map(first_marked) else { return marks };
    marks.reads_sensitive = true;
    let names = |table: &TableRef| Some(inputs.get(table)?.iter().map(|(name, _)| name.clone()).collect());
    match LakeSource::trace(&plan.source, names) {
        Some(source) => marks.sources.extend(source.columns.into_iter().filter_map(|column| {
            let origin = column.origins.iter().find_map(|origin| marked(&origin.table, &origin.column))?;
            Some((column.name.unwrap_or_else(|| ANY_COLUMN.to_owned()), origin))
        })),
        // Some input's columns are unknown. A run knows them all, and may be able to trace the query then.
        None if !plan.source.tables().all(|table| inputs.contains_key(table)) => {}
        None => _ = marks.sources.insert(ANY_COLUMN.to_owned(), any),
    }
    marks
}
