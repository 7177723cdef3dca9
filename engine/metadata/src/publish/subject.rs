//! The input of a publish: the lineage graph, each table's latest runs, and the tables that are no longer declared.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::lineage::{Dataset, Field, Flow, Graph, Id};
use ingestia_core::plan::{Severity, WriteMode};
use ingestia_core::redact;
use ingestia_core::words::listed;
use ingestia_project::project::{Lake, Project, Table};

use super::options::PublishOptions;
use super::state::EntityRecord;
use crate::history::{self, Run};
use crate::lineage::{self, Reach};

/// Everything read from the project and the lake for one publish.
pub struct PublishInput {
    pub graph: Graph,
    pub lake: Lake,
    /// The tables that can be published, by name.
    tables: BTreeMap<String, TableFacts>,
    /// The tables that cannot be published, each with its error.
    pub failures: Vec<(String, Error)>,
    pub warnings: Vec<Diagnostic>,
    /// The folder that dictionary paths in the publish state are relative to.
    anchor: PathBuf,
    /// The command's paths, absolute.
    paths: Vec<PathBuf>,
}

struct TableFacts {
    dictionary: PathBuf,
    runs: Vec<Run>,
}

/// One declared table.
#[derive(Clone, Copy)]
pub(super) struct DeclaredTable<'a> {
    pub name: &'a str,
    pub flow: &'a Flow,
    pub dataset: &'a Dataset,
    /// The latest runs, oldest first.
    pub runs: &'a [Run],
}

impl PublishInput {
    pub async fn read(project: &Project, options: &PublishOptions, runs: usize) -> Result<Self> {
        if options.prune && options.offline {
            return Err(usage("offline lineage may be partial, so nothing can be pruned by it"));
        }
        let first = project.tables().first().ok_or_else(|| usage("there is no dictionary to publish"))?;
        let owned = project.clone();
        let reach = if options.offline { Reach::Offline } else { Reach::Databases };
        let graph = off_runtime(async move || match reach {
            Reach::Offline => lineage::graph(&owned, reach),
            Reach::Databases => lineage::graph(&owned.with_stored_marks().await, reach),
        });
        let graph = options.stop.cut_short(graph).await??;
        let mut tables = BTreeMap::new();
        let mut failures = Vec::new();
        for (table, flow) in project.tables().iter().zip(&graph.flows) {
            match options.stop.cut_short(TableFacts::read(table, flow, runs)).await? {
                Ok(facts) => _ = tables.insert(table.name(), facts),
                Err(error) => failures.push((table.name(), error)),
            }
        }
        let warnings =
            graph.flows.iter().filter(|flow| flow.unreachable.is_none()).flat_map(Flow::warnings).collect();
        let lake = first.lake().clone();
        let anchor = canonical(lake.project_folder().unwrap_or(Path::new(".")));
        let paths = project.paths().iter().map(|path| canonical(path)).collect();
        Ok(Self { graph, lake, tables, failures, warnings, anchor, paths })
    }

    /// Returns the publishable tables, in run order.
    pub fn tables(&self) -> impl Iterator<Item = DeclaredTable<'_>> {
        self.graph.flows.iter().filter_map(|flow| {
            let (name, facts) = self.tables.get_key_value(&flow.plan.table.to_string())?;
            Some(DeclaredTable { name, flow, dataset: self.dataset(&flow.output), runs: &facts.runs })
        })
    }

    pub fn dataset(&self, id: &Id) -> &Dataset {
        &self.graph.datasets[id]
    }

    /// Returns the datasets that the tables read or reference, excluding the tables themselves.
    pub fn sources(&self) -> impl Iterator<Item = &Dataset> {
        let mut ids: BTreeSet<_> = self.tables().flat_map(|table| table.upstream()).collect();
        self.tables().for_each(|table| _ = ids.remove(&table.flow.output));
        ids.into_iter().map(|id| self.dataset(id))
    }

    /// Warns about each namespace in `named` that matches no source.
    pub fn check_namespaces(&mut self, named: &BTreeMap<String, String>) {
        let known =
            Vec::from_iter(BTreeSet::from_iter(self.sources().map(|source| source.id.namespace.clone())));
        for name in named.keys().filter(|name| !known.contains(name)) {
            let warning =
                Diagnostic::warning(Code::UnknownSource, format!("no source is at `{}`", redact::url(name)));
            self.warnings.push(warning.with_help(format!("the sources' namespaces are {}", listed(&known))));
        }
    }

    /// Returns the path of a table's dictionary, as the publish state stores it.
    pub fn dictionary(&self, table: &str) -> Option<String> {
        let path = &self.tables.get(table)?.dictionary;
        Some(path.strip_prefix(&self.anchor).unwrap_or(path).to_string_lossy().replace('\\', "/"))
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains_key(table)
    }

    /// Returns the recorded tables whose dictionaries were under the command's paths, and are no longer anywhere in the
    /// project.
    pub fn gone<'a>(&self, records: impl Iterator<Item = &'a EntityRecord>) -> BTreeSet<String> {
        let is_below = |record: &&EntityRecord| {
            let dictionary = self.anchor.join(&record.dictionary);
            self.paths.iter().any(|path| dictionary.starts_with(path))
        };
        let missing = records.filter(|record| !self.has(&record.table)).filter(is_below);
        let mut gone: BTreeSet<_> = missing.map(|record| record.table.clone()).collect();
        self.failures.iter().for_each(|(table, _)| _ = gone.remove(table));
        if !gone.is_empty() {
            self.lake.dictionaries().for_each(|(table, _)| _ = gone.remove(&table.to_string()));
        }
        gone
    }
}

impl TableFacts {
    async fn read(table: &Table, flow: &Flow, runs: usize) -> Result<Self> {
        // Fail, because partial lineage would replace the complete lineage in the catalog.
        if let Some(cause) = &flow.unreachable {
            let help = "fix that and run again; for a database, --offline publishes the partial lineage from the dictionary alone";
            let code = if flow.plan.source.database.is_some() { Code::Database } else { Code::UnknownSource };
            let message = format!("its lineage cannot be traced: {cause}");
            return Err(Error::environment(Diagnostic::error(code, message).with_help(help)));
        }
        let runs = if runs == 0 { Vec::new() } else { history::latest(table, runs, |_| true).await? };
        Ok(Self { dictionary: canonical(table.dictionary()), runs })
    }
}

/// Sets of columns that no two stored rows share.
pub(super) struct Keys {
    pub primary: Vec<String>,
    pub unique: Vec<Vec<String>>,
}

impl<'a> DeclaredTable<'a> {
    /// Its inputs, and the tables that its foreign keys refer to.
    pub fn upstream(self) -> impl Iterator<Item = &'a Id> {
        self.flow.inputs.iter().chain(self.flow.references.iter().map(|reference| &reference.dataset))
    }

    /// Returns the table's enforced keys. A constraint that only warns, or has a filter, guarantees nothing about the
    /// table.
    pub fn keys(&self) -> Keys {
        let has_versions = self.flow.plan.write_mode == WriteMode::Scd2;
        let mut keys = Keys { primary: Vec::new(), unique: Vec::new() };
        let rules = self.flow.rules().into_iter();
        for rule in rules.filter(|rule| rule.severity != Severity::Warn && rule.filter.is_none()) {
            match rule.kind {
                "primary_key" => keys.primary = rule.columns,
                "unique" if !has_versions && !keys.unique.contains(&rule.columns) => {
                    keys.unique.push(rule.columns)
                }
                _ => {}
            }
        }
        keys.primary.extend(has_versions.then(|| "_valid_from".to_owned()));
        keys
    }

    /// Returns the names of the table's partition fields.
    pub fn partitions(&self) -> Vec<String> {
        let columns = self.flow.plan.columns.iter().filter(|column| column.partition.is_some());
        columns.map(|column| column.helper_name()).collect()
    }
}

/// A dataset's address as one URL.
pub(super) fn url_of(id: &Id) -> String {
    let store = if id.namespace == "file" { "file://" } else { &id.namespace };
    format!("{store}/{}", id.name.trim_start_matches('/'))
}

pub(super) fn usage(message: impl Into<String>) -> Error {
    Error::usage(Diagnostic::error(Code::Usage, message))
}

fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// A column's tags, with `sensitive` among them if it is.
pub(super) fn tags_of(field: &Field) -> Vec<String> {
    let sensitive = field.sensitive.then(|| "sensitive".to_owned());
    BTreeSet::from_iter(field.tags.iter().cloned().chain(sensitive)).into_iter().collect()
}
