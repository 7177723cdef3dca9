//! Reads PostgreSQL, MySQL and SQLite.
//!
//! Each engine implements [`DatabaseSession`] for rows and `Catalog` for metadata. An [`Extraction`] reads a table or
//! query as a source, and an [`IncrementStart`] limits that read to the rows after the watermark.
//!
//! Sessions block, and network sessions have their own runtime. So a session must be used on a plain thread, outside
//! any runtime.

mod blocking;
mod catalog;
mod column;
mod extraction;
mod mysql;
mod postgres;
mod sql;
mod sqlite;
mod start;
mod unconverted;

use chrono::NaiveDateTime;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::Extract;
use ingestia_core::types::DataType;
use ingestia_core::url::Engine;
use ingestia_project::connection::Connection;

use self::catalog::Catalog;
pub use self::catalog::{Relation, look_up};
use self::column::Column;
pub use self::extraction::Extraction;
pub use self::sql::{attached_paths, attachments, exact_name, table_name, written_name};
pub use self::start::{DatabaseState, IncrementStart};

/// One read-only connection to a database.
pub trait DatabaseSession: Catalog {
    /// Whether TLS was preferred but the server does not offer it.
    fn lacks_tls(&self) -> bool {
        false
    }

    fn clock(&mut self) -> Result<Clock>;

    /// Lists the ids of the transactions that could still commit a version with this sort order. None if the server
    /// does not expose them.
    fn open_transactions(&mut self, order: Order) -> Result<Option<Vec<String>>>;

    /// Returns the fields of the result of `select`.
    fn fields(&mut self, select: &Select) -> Result<Vec<Field>>;

    /// Takes the snapshot that `read` will use. Returns false if the tables changed since the call to `fields`, or
    /// after the snapshot.
    fn take_snapshot(&mut self, _select: &Select, _fields: &[Field]) -> Result<bool> {
        Ok(true)
    }

    /// Sends the rows of one snapshot in blocks, until they end or `send` fails.
    fn read(&mut self, request: &ReadRequest, send: &mut dyn FnMut(Block) -> Result<()>) -> Result<()>;

    /// Closes the session cleanly. After a failure, it cancels any query that the server may still be running.
    fn close(self: Box<Self>, _has_failed: bool) {}
}

/// The database's time at the start of the transaction.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub utc: NaiveDateTime,
    /// In the server's own zone.
    pub local: NaiveDateTime,
}

/// The table or query to read.
pub enum Select {
    /// The table's quoted name.
    Table(String),
    /// One statement, without its semicolon.
    Query(String),
}

/// A column of a table or of a query's result.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    /// The type in which its values are read. Types with no Spark equivalent are read as text.
    pub data_type: DataType,
    pub order: Order,
    /// For PostgreSQL: a SQL expression that casts `{}` to `data_type`.
    cast: &'static str,
    /// For PostgreSQL: whether the field's text form depends on the session's time zone.
    shows_zone: bool,
}

/// How the database sorts a field. It decides whether the watermark filter can be pushed down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Number,
    /// A date, or a time with no zone.
    Time,
    Instant,
    Text,
    /// In SQLite, each value has its own type.
    ByValue,
    Unknown,
}

/// The inclusive lower bound on the version column. Rows whose version is NULL or invalid are read too.
#[derive(Debug, Clone, PartialEq)]
pub enum LowerBound {
    Number(i128),
    /// In UTC, for a field of instants.
    Time(NaiveDateTime),
    Text(String),
}

/// The projection and filter for one read.
pub struct ReadRequest<'a> {
    pub select: &'a Select,
    pub fields: &'a [Field],
    /// The indices of the fields to read, in order.
    pub projected: &'a [usize],
    /// The index of the version field, and its lower bound.
    pub since: Option<(usize, LowerBound)>,
    pub block_bytes: usize,
}

/// A block of rows. `decode` may be called on any thread.
pub struct Block {
    pub rows: usize,
    pub decode: Box<dyn FnOnce() -> Result<Vec<Column>> + Send>,
}

impl Field {
    fn new(name: &str, data_type: DataType) -> Self {
        let order = match data_type {
            DataType::Date | DataType::TimestampNtz => Order::Time,
            DataType::Timestamp => Order::Instant,
            DataType::String => Order::Text,
            _ if data_type.is_number() && !data_type.is_float() => Order::Number,
            _ => Order::Unknown,
        };
        Self { name: name.to_owned(), data_type, order, cast: "{}", shows_zone: false }
    }
}

impl ReadRequest<'_> {
    fn projected(&self) -> impl Iterator<Item = &Field> {
        self.projected.iter().map(|&at| &self.fields[at])
    }
}

pub fn connect(connection: &Connection) -> Result<Box<dyn DatabaseSession>> {
    Ok(match connection.address.engine {
        Engine::Postgres => Box::new(postgres::Postgres::open(connection)?),
        Engine::Mysql => Box::new(mysql::Mysql::open(connection)?),
        Engine::Sqlite => Box::new(sqlite::Sqlite::open(connection, &[])?),
    })
}

/// Opens a session in which the extract can be read, and resolves what to select.
pub fn connect_for(connection: &Connection, extract: &Extract) -> Result<(Box<dyn DatabaseSession>, Select)> {
    let engine = connection.address.engine;
    match extract {
        Extract::Table(written) => {
            let diagnostic =
                || Diagnostic::error(Code::InvalidSource, format!("`{written}` is not a table name"));
            let help = "write `table` or `schema.table`, with a name that holds a dot in double quotes";
            let parts =
                table_name(engine, written).ok_or_else(|| Error::usage(diagnostic().with_help(help)))?;
            let mut session = connect(connection)?;
            // The name is first resolved by SQL's case rules, and then exactly as it is written.
            let exact = sql::exact_name(written).filter(|exact| *exact != parts);
            let parts = match exact {
                Some(exact) if session.resolve(&parts)?.is_none() => exact,
                _ => parts,
            };
            Ok((session, Select::Table(sql::quoted_name(engine, &parts))))
        }
        Extract::Query(query) => {
            let (files, select) = attachments(&connection.address, query)?;
            let session = if files.is_empty() {
                connect(connection)?
            } else {
                Box::new(sqlite::Sqlite::open(connection, &files)?)
            };
            Ok((session, Select::Query(select.to_owned())))
        }
    }
}

/// Runs `work` once on each of `count` new threads. Sessions can be used there even if the caller is inside a runtime.
pub fn on_plain_threads<T: Send>(count: usize, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..count).map(|_| std::thread::Builder::new().spawn_scoped(scope, &work)).collect();
        let join = |thread: std::io::Result<std::thread::ScopedJoinHandle<_>>| {
            thread
                .map_err(Error::no_thread)?
                .join()
                .unwrap_or_else(|_| Err(Error::internal("a session stopped unexpectedly")))
        };
        // Join all threads before reporting the first error.
        Vec::from_iter(threads.into_iter().map(join)).into_iter().collect()
    })
}

impl Select {
    /// Returns the text of the `FROM` clause, with the alias `q`.
    fn source(&self) -> String {
        match self {
            Self::Table(name) => format!("{name} AS q"),
            Self::Query(query) => format!("(\n{query}\n) AS q"),
        }
    }
}
