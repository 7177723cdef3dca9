//! Builds the lineage graph: assigns each table a dataset, and traces its source.

use std::collections::HashMap;

use ingestia_common::error::Result;
use ingestia_core::lineage::{Dataset, Field, Flow, Graph, Id, Kind, Reference, Sql};
use ingestia_core::plan::{Check, QUARANTINE_SUFFIX, TableRef, Test};
use ingestia_core::suggest::code;
use ingestia_project::project::Table;
use ingestia_sql::lineage::{KnownTable, Language, ParsedQuery, QueryLineage};
use ingestia_storage::location::Location;
use ingestia_table::schema;

use super::{Reach, columns, database, files};

/// The namespace of a table whose location cannot be resolved, for example because a variable in it is not set.
const FALLBACK_NAMESPACE: &str = "ingestia";

/// Builds a [`Graph`] from the plans of some tables, one flow at a time.
pub struct Builder {
    reach: Reach,
    tables: Vec<Table>,
    /// The lake's tables that have a dataset, by their name in lower case.
    names: HashMap<String, Vec<(TableRef, Id)>>,
    pub(super) graph: Graph,
}

/// The traced source of one flow.
pub(super) struct Source {
    pub traced: QueryLineage,
    pub query: Option<(String, Language)>,
    pub unreachable: Option<String>,
}

impl From<QueryLineage> for Source {
    fn from(traced: QueryLineage) -> Self {
        Self { traced, query: None, unreachable: None }
    }
}

impl Builder {
    /// Creates a builder with a dataset for each table, and no flows yet.
    pub fn new(tables: &[Table], reach: Reach) -> Self {
        let mut builder =
            Self { reach, tables: tables.to_vec(), names: HashMap::new(), graph: Graph::default() };
        tables.iter().for_each(|table| _ = builder.declare(table));
        builder
    }

    /// Adds a dropped column back to a table's dataset, so that downstream tables that still read it are found.
    pub fn remember(&mut self, table: &Table, column: &str) {
        let id = self.declare(table);
        self.graph.datasets.entry(id).and_modify(|dataset| _ = dataset.spell(column, str::eq));
    }

    /// Traces every table's flow and returns the graph.
    pub fn all(mut self) -> Graph {
        for table in std::mem::take(&mut self.tables) {
            let flow = self.flow(&table, None);
            self.graph.flows.push(flow);
        }
        self.graph
    }

    /// Traces one table's flow. `source_override` is a path that replaces the declared source.
    pub(super) fn flow(&mut self, table: &Table, source_override: Option<&str>) -> Flow {
        let plan = table.plan().clone();
        let output = self.declare(table);
        let Source { mut traced, query, unreachable } = self.source(table, source_override);
        let language = query.as_ref().map(|(_, language)| *language);
        let (columns, rows) = columns::derive(&plan, &output, &mut traced, language, &mut self.graph);
        let is_sensitive = columns.iter().any(|column| column.delicate)
            || rows.iter().any(|origin| self.graph.is_sensitive(origin))
            || traced.may_read_sensitive(&self.graph)
            || (plan.inherited.reads_sensitive && self.reads_undeclared(&traced));
        let mut notes = Vec::from_iter(traced.dependencies.notes);
        notes.extend(
            table.location().err().map(|error| format!("its folder is not known: {}", error.first_message())),
        );
        Flow {
            quarantine: quarantine_of(&output),
            output,
            inputs: traced.dependencies.tables.into_iter().collect(),
            columns,
            rows,
            named: traced.named.into_iter().collect(),
            delicate: is_sensitive,
            references: self.references(table),
            sql: query.map(|(sql, language)| Sql {
                text: language.redacted(&sql, is_sensitive),
                dialect: language.name(),
            }),
            notes,
            unreachable,
            plan,
        }
    }

    /// Whether the source reads a table that has no dictionary. Only the lake knows which of its columns are sensitive.
    fn reads_undeclared(&self, traced: &QueryLineage) -> bool {
        let mut datasets = traced.dependencies.tables.iter().filter_map(|id| self.graph.datasets.get(id));
        datasets.any(|dataset| known(dataset).columns.is_none())
    }

    fn source(&mut self, table: &Table, source_override: Option<&str>) -> Source {
        let source = &table.plan().source;
        match (source_override, &source.table, &source.query, &source.database) {
            (None, Some(name), ..) => QueryLineage::table(self.in_lake(table, name)).into(),
            (None, _, Some(query), _) => {
                let mut find = |parts: &[String]| {
                    let name = TableRef::from_parts(&Vec::from_iter(parts.iter().map(String::as_str)));
                    let unnamed = || format!("{} is no table of the lake", code(&parts.join(".")));
                    name.map(|name| self.in_lake(table, &name)).ok_or_else(unnamed)
                };
                let parsed = ParsedQuery::new(&query.sql, Language::Lake);
                let traced = parsed.map_or_else(QueryLineage::untraced, |parsed| parsed.trace(&mut find));
                Source { query: Some((query.sql.clone(), Language::Lake)), ..traced.into() }
            }
            (None, .., Some(from)) => database::source(table, &from.extract, self.reach, &mut self.graph),
            _ => match files::dataset(table, source_override) {
                Ok(files) => {
                    let dataset = self.graph.datasets.entry(files.id.clone()).or_insert(files);
                    QueryLineage::table(known(dataset)).into()
                }
                Err(note) => Source {
                    unreachable: table.source_location().err().map(|error| error.first_message().to_owned()),
                    ..QueryLineage::untraced(note).into()
                },
            },
        }
    }

    fn references(&mut self, table: &Table) -> Vec<Reference> {
        let plan = table.plan();
        let reference = |check: &Check| {
            let Test::ForeignKey { columns, table: other, referenced } = &check.test else { return None };
            let dataset = self.in_lake(table, other).id;
            let target = self.graph.datasets.get_mut(&dataset)?;
            Some(Reference {
                name: check.name.clone(),
                columns: columns.iter().map(|&at| plan.columns[at].name.clone()).collect(),
                referenced: referenced
                    .iter()
                    .map(|name| target.spell(name, str::eq_ignore_ascii_case))
                    .collect(),
                dataset,
            })
        };
        plan.checks.iter().filter_map(reference).collect()
    }

    fn declare(&mut self, table: &Table) -> Id {
        let name = &table.plan().table;
        match self.named(name).filter(|(known, _)| known == name) {
            Some((_, id)) => id.clone(),
            None => self.add(name, id_of(name, table.location()), columns::fields(table.plan())),
        }
    }

    fn add(&mut self, name: &TableRef, id: Id, fields: Vec<Field>) -> Id {
        let dataset =
            Dataset { id: id.clone(), kind: Kind::Table(name.clone()), label: name.to_string(), fields };
        // A second name for the same folder must not replace the table that is declared there.
        if self.graph.datasets.get(&id).is_none_or(|known| known.kind == Kind::Files) {
            self.graph.datasets.insert(id.clone(), dataset);
        }
        self.names.entry(name.to_string().to_lowercase()).or_default().push((name.clone(), id.clone()));
        id
    }

    /// Finds a table by exact name, or else case-insensitively.
    fn named(&self, name: &TableRef) -> Option<&(TableRef, Id)> {
        let candidates = self.names.get(&name.to_string().to_lowercase())?;
        candidates.iter().find(|(known, _)| known == name).or(candidates.first())
    }

    /// Resolves the name of a lake table that `reader` refers to, adding its dataset if needed.
    fn in_lake(&mut self, reader: &Table, name: &TableRef) -> KnownTable {
        let target = name.quarantined();
        for name in [name].into_iter().chain(&target) {
            if self.named(name).is_none() && target.as_ref().is_none_or(|target| self.named(target).is_none())
            {
                reader.neighbours_called(name).iter().for_each(|table| _ = self.declare(table));
            }
        }
        let id = match (self.named(name).cloned(), target.and_then(|target| self.named(&target).cloned())) {
            (Some((_, id)), _) => id,
            (None, Some((target, id))) => {
                self.add(&target.quarantine(), quarantine_of(&id), columns::of_layout(&schema::layout()))
            }
            (None, None) => self.add(name, id_of(name, reader.locate(name)), Vec::new()),
        };
        known(&self.graph.datasets[&id])
    }
}

/// Converts a dataset for the SQL tracer. The column list is complete only if it came from a dictionary, which is the
/// case when the fields have types.
fn known(dataset: &Dataset) -> KnownTable {
    let is_declared = dataset.fields.iter().any(|field| field.data_type.is_some());
    let columns = is_declared.then(|| dataset.fields.iter().map(|field| field.name.clone()).collect());
    KnownTable { id: dataset.id.clone(), columns }
}

fn id_of(name: &TableRef, location: Result<Location>) -> Id {
    let (namespace, name) =
        location.map_or_else(|_| (FALLBACK_NAMESPACE.to_owned(), name.to_string()), |at| at.dataset());
    Id { namespace, name }
}

fn quarantine_of(table: &Id) -> Id {
    Id { name: format!("{}{QUARANTINE_SUFFIX}", table.name), ..table.clone() }
}
