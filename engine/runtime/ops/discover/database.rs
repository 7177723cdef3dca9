//! Discovers the databases, schemas and tables of a server. Several connections describe the tables in parallel.

use std::path::Path;

use ingestia_common::error::Result;
use ingestia_common::workers::Cursor;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::discover::{Heading, Shape};
use ingestia_core::plan::TableRef;
use ingestia_core::url::Engine;
use ingestia_project::connection::{Connection, Url};
use ingestia_sources::database::{DatabaseSession, on_plain_threads, written_name};

use super::filters::Filters;
use super::{Origin, Service, SourceTable, TableListing, folder_name};
use crate::options::Options;

/// The default number of connections. They mostly wait, but a server allows only a few.
const CONNECTIONS: usize = 4;

/// The settings of a new dictionary: a full copy, which is always correct. The YAML comment shows a cheaper way.
const SETTINGS: [(&str, &str); 4] = [
    ("write_mode", "overwrite  # or merge, with a key and a `delta_column`, to read only what has changed"),
    ("allow_empty", "true"),
    ("merge_schema", "true"),
    ("on_invalid_row", "QUARANTINE"),
];

/// A database server or a SQLite file, as a [`Service`].
pub(super) struct Server {
    url: Url,
    connection: Connection,
    /// A connection name or a variable, which dictionaries can use unchanged.
    portable: Option<String>,
}

impl Server {
    /// Resolves the connection's settings, without connecting.
    ///
    /// # Errors
    ///
    /// Fails if `url` does not describe a valid connection.
    pub fn new(url: Url, portable: Option<String>) -> Result<Self> {
        Ok(Self { connection: url.connection()?, url, portable })
    }

    fn engine(&self) -> Engine {
        self.connection.address.engine
    }

    fn connect(&self, database: &str) -> Result<Box<dyn DatabaseSession>> {
        let mut connection = self.connection.clone();
        connection.address.database =
            Some(database.to_owned()).filter(|name| !name.is_empty() && self.engine() != Engine::Sqlite);
        ingestia_sources::database::connect(&connection)
    }

    fn walk(&self, database: &str, filters: &Filters, options: &Options) -> Result<Vec<SourceTable>> {
        let mut tables = on_plain_threads(1, || self.connect(database)?.tables())?.concat();
        tables.sort();
        let origin = |(schema, table): &(String, String)| Origin {
            service: self.name().to_owned(),
            database: database.to_owned(),
            schema: if self.engine() == Engine::Postgres { schema.clone() } else { String::new() },
            table: table.clone(),
        };
        tables.retain(|table| filters.takes(&origin(table)));
        let cursor = Cursor::default();
        let connections = options.threads.map_or(CONNECTIONS, usize::from).min(tables.len());
        let described = on_plain_threads(connections, || {
            let mut found = Vec::new();
            let mut session = None;
            while let Some(at) = cursor.next_below(tables.len()) {
                options.stop.check()?;
                // An error aborts the transaction, so the next table gets a new connection. Failing to connect fails
                // the whole database.
                let mut open = session.take().map_or_else(|| self.connect(database), Ok)?;
                let shape = open.describe(&tables[at].0, &tables[at].1);
                session = shape.is_ok().then_some(open);
                found.push(self.found(origin(&tables[at]), shape));
            }
            Ok(found)
        })?;
        Ok(described.into_iter().flatten().collect())
    }

    fn found(&self, origin: Origin, mut shape: Result<Shape>) -> SourceTable {
        let table = match self.engine() {
            Engine::Postgres => TableRef {
                catalog: folder_name(&origin.database),
                schema: folder_name(&origin.schema),
                name: folder_name(&origin.table),
            },
            _ => TableRef {
                catalog: TableRef::DEFAULT_CATALOG.to_owned(),
                schema: folder_name(&origin.database),
                name: folder_name(&origin.table),
            },
        };
        for key in shape.iter_mut().flat_map(|shape| &mut shape.foreign_keys) {
            key.schema = match self.engine() {
                Engine::Postgres => format!("{}.{}", origin.database, key.schema),
                Engine::Mysql => key.schema.clone(),
                Engine::Sqlite => origin.database.clone(),
            };
        }
        let settings = SETTINGS.map(|(key, value)| (key, value.to_owned())).into();
        SourceTable { origin, shape, heading: Heading { table, settings, source: Vec::new() } }
    }
}

impl Service for Server {
    fn name(&self) -> &'static str {
        match self.engine() {
            Engine::Postgres => "postgres",
            Engine::Mysql => "mysql",
            Engine::Sqlite => "sqlite",
        }
    }

    fn survey(&self, filters: &Filters, options: &Options) -> Result<TableListing> {
        let first = if self.engine() == Engine::Postgres { "postgres" } else { "" };
        let (databases, is_complete) = match &self.connection.address.database {
            Some(named) => (vec![named.clone()], false),
            None => (
                on_plain_threads(1, || self.connect(first)?.databases())?.concat(),
                self.engine() != Engine::Sqlite,
            ),
        };
        let mut survey = TableListing { is_complete, ..TableListing::default() };
        for database in databases.into_iter().filter(|database| filters.databases.takes(database)) {
            match self.walk(&database, filters, options) {
                Ok(tables) => {
                    survey.tables.extend(tables);
                    survey.listed.push(database);
                }
                Err(error) if !is_complete || options.stop.is_requested() => return Err(error),
                Err(error) => survey.failures.push(error),
            }
        }
        survey.is_complete &= survey.failures.is_empty();
        Ok(survey)
    }

    fn source(&self, origin: &Origin, folder: &Path) -> Result<(super::SourceKeys, Option<Diagnostic>)> {
        let is_named = self.connection.address.database.is_some() || self.engine() == Engine::Sqlite;
        let (url, variable) = match self.portable.clone().filter(|_| is_named) {
            Some(portable) => (portable, None),
            None => self.url.for_dictionary(Some(origin.database.as_str()).filter(|_| !is_named), folder)?,
        };
        let parts: Vec<_> =
            [origin.schema.as_str(), &origin.table].into_iter().filter(|part| !part.is_empty()).collect();
        let warning = variable.map(|variable| {
            Diagnostic::warning(Code::PasswordLeftOut, "the password is not written into the dictionaries")
                .with_help(format!("set {variable} to it before `ingestia apply`"))
        });
        Ok((vec![("database", url), ("table", written_name(self.engine(), &parts))], warning))
    }
}
