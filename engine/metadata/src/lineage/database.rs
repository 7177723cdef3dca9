//! Resolves the tables that a database source reads, from their names alone or by querying the database.

use std::collections::HashMap;
use std::path::PathBuf;

use ingestia_core::lineage::{Dataset, Field, Graph, Id, Kind};
use ingestia_core::plan::Extract;
use ingestia_core::suggest::code;
use ingestia_core::url::Engine;
use ingestia_project::connection::Address;
use ingestia_project::project::Table;
use ingestia_sources::database::{self, Relation};
use ingestia_sql::lineage::{KnownTable, Language, ParsedQuery, QueryLineage};

use super::Reach;
use super::builder::Source;

pub(super) fn source(table: &Table, extract: &Extract, reach: Reach, graph: &mut Graph) -> Source {
    let address = match table.database_address() {
        Ok(Some(address)) => address,
        Ok(None) => return QueryLineage::untraced("it has no source".to_owned()).into(),
        Err(error) => {
            let note = format!("its database is not known: {}", error.first_message());
            return Source {
                unreachable: Some(error.first_message().to_owned()),
                ..QueryLineage::untraced(note).into()
            };
        }
    };
    let mut names =
        TableResolver { address, attached: Vec::new(), lookups: HashMap::new(), unreachable: None, graph };
    let (traced, query) = match extract {
        Extract::Table(written) => (names.table(table, written, reach), None),
        Extract::Query(sql) => (names.query(table, sql, reach), Some((sql.clone(), names.language()))),
    };
    let mut traced = traced.unwrap_or_else(QueryLineage::untraced);
    let unasked = names.unreachable.iter().map(|cause| format!("the database could not be asked: {cause}"));
    traced.dependencies.notes.extend(unasked);
    Source { traced, query, unreachable: names.unreachable }
}

/// Resolves table names in one database. Its errors become lineage notes.
struct TableResolver<'a> {
    address: Address,
    /// The alias and path of each attached SQLite file.
    attached: Vec<(String, PathBuf)>,
    /// The results of looking names up in the database. `None` means that there is no such table.
    lookups: HashMap<Vec<String>, Option<Relation>>,
    unreachable: Option<String>,
    graph: &'a mut Graph,
}

impl TableResolver<'_> {
    fn language(&self) -> Language {
        Language::of(self.address.engine)
    }

    fn table(&mut self, table: &Table, written: &str, reach: Reach) -> Result<QueryLineage, String> {
        let name = database::table_name(self.address.engine, written);
        let name = name.ok_or_else(|| format!("{} is not the name of a table", code(written)))?;
        // As in a run, if the case-folded name matches no table, use the name exactly as written.
        let exact = database::exact_name(written).filter(|exact| *exact != name);
        self.look_up_names(table, [name.clone()].into_iter().chain(exact.clone()).collect(), reach);
        let exact = exact.filter(|_| matches!(self.lookups.get(&name), Some(None)));
        self.find(&exact.unwrap_or(name)).map(QueryLineage::table)
    }

    fn query(&mut self, table: &Table, sql: &str, reach: Reach) -> Result<QueryLineage, String> {
        let select;
        (self.attached, select) = database::attachments(&self.address, sql)
            .map_err(|error| format!("the query is not traced: {}", error.first_message()))?;
        let parsed = ParsedQuery::new(select, self.language())?;
        self.look_up_names(table, parsed.names(), reach);
        Ok(parsed.trace(&mut |name| self.find(name)))
    }

    fn look_up_names(&mut self, table: &Table, names: Vec<Vec<String>>, reach: Reach) {
        if reach == Reach::Databases && !names.is_empty() {
            match database::look_up(table, &names) {
                Ok(answers) => self.lookups.extend(names.into_iter().zip(answers)),
                Err(error) => self.unreachable = Some(error.first_message().to_owned()),
            }
        }
    }

    fn find(&mut self, name: &[String]) -> Result<KnownTable, String> {
        let (namespace, parts, columns) = match self.lookups.get(name) {
            Some(Some(found)) => (
                found.namespace.clone(),
                found.name.clone(),
                Some(found.columns.clone()).filter(|all| !all.is_empty()),
            ),
            Some(None) => return Err(format!("the database has no table {}", code(&name.join(".")))),
            None => self.resolve_offline(name).map(|(namespace, parts)| (namespace, parts, None))?,
        };
        let platform = self.language().name();
        let mut id = Id { namespace, name: parts.join(".") };
        if self.address.engine == Engine::Sqlite && columns.is_none() {
            let is_alike =
                |known: &&Id| known.namespace == id.namespace && known.name.eq_ignore_ascii_case(&id.name);
            id = self.graph.datasets.keys().find(is_alike).cloned().unwrap_or(id);
        }
        let kind = Kind::Database { platform, parts };
        let new = Dataset { id: id.clone(), kind, label: id.name.clone(), fields: Vec::new() };
        let dataset = self.graph.datasets.entry(id.clone()).or_insert(new);
        let Some(columns) = columns else { return Ok(KnownTable { id, columns: None }) };
        for (name, data_type) in &columns {
            dataset.fields.retain(|field| field.name != *name);
            dataset.fields.push(Field { data_type: Some(data_type.clone()), ..Field::named(name) });
        }
        Ok(KnownTable { id, columns: Some(columns.into_iter().map(|(name, _)| name).collect()) })
    }

    /// Resolves a name offline to its namespace and full name. Fails if the result could depend on state that only the
    /// database knows, such as the search path.
    fn resolve_offline(&self, name: &[String]) -> Result<(String, Vec<String>), String> {
        let address = &self.address;
        let in_database =
            || Some([address.database.as_slice(), name].concat()).filter(|all| all.len() > name.len());
        let (parts, lacks) = match (address.engine, name) {
            (Engine::Postgres, [_]) => (None, "its schema"),
            (Engine::Postgres, [_, _]) | (Engine::Mysql, [_]) => (in_database(), "its database"),
            (Engine::Postgres | Engine::Mysql, _) => (Some(name.to_vec()), ""),
            (Engine::Sqlite, [table]) if self.attached.is_empty() => (Some(vec![table.clone()]), ""),
            (Engine::Sqlite, [file, table]) if file.eq_ignore_ascii_case("main") => {
                (Some(vec![table.clone()]), "")
            }
            (Engine::Sqlite, [file, table])
                if let Some((_, path)) =
                    self.attached.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(file)) =>
            {
                let attached = Address { file: Some(path.clone()), ..address.clone() };
                return Ok((attached.namespace(), vec![table.clone()]));
            }
            (Engine::Sqlite, _) => (None, "its file"),
        };
        let unsure = || {
            format!(
                "only the database can tell which table {} is; name {lacks} too, or pass `--connect`",
                code(&name.join("."))
            )
        };
        parts.map(|parts| (address.namespace(), parts)).ok_or_else(unsure)
    }
}
