//! Reads SQLite, where a column's declared type is only a hint and each value has its own type.

mod catalog;

use std::path::PathBuf;
use std::time::Duration;

use ingestia_common::error::{Error, Result};
use ingestia_core::text::{CastError, Kind};
use ingestia_core::types::DataType;
use ingestia_core::url::Engine;
use ingestia_project::connection::{Connection, DbErrorKind};
use rusqlite::types::{Value as Bound, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, params_from_iter};

use super::catalog::Texts;
use super::column::{Rows, UnconvertedValue, Value};
use super::{Block, Clock, DatabaseSession, Field, LowerBound, Order, ReadRequest, Select, sql};

/// How long to wait for a writer's lock.
const LOCK_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Sqlite {
    file: rusqlite::Connection,
    connection: Connection,
    /// Each schema's name and file, `main` first.
    files: Vec<(String, PathBuf)>,
}

impl Sqlite {
    pub fn open(connection: &Connection, attached: &[(String, PathBuf)]) -> Result<Self> {
        let main = connection.address.file.clone().unwrap_or_default();
        let open = || {
            let file = rusqlite::Connection::open_with_flags(
                &main,
                OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            )?;
            file.busy_timeout(LOCK_WAIT)?;
            for (name, path) in attached {
                file.execute("ATTACH ? AS ?", [&*path.to_string_lossy(), name])?;
            }
            // The first read takes the snapshot, and fails if the file is not a database.
            file.execute_batch("PRAGMA query_only = true; BEGIN")?;
            file.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
            Ok(file)
        };
        let file = open().map_err(|error| map_error(connection, &error))?;
        Ok(Self {
            file,
            connection: connection.clone(),
            files: [&[("main".to_owned(), main)], attached].concat(),
        })
    }

    fn texts<const N: usize>(&self, sql: &str, values: &[&str]) -> Result<Vec<Texts<N>>> {
        let text =
            |row: &rusqlite::Row, at| row.get::<_, Option<String>>(at).ok().flatten().unwrap_or_default();
        let read = self.file.prepare(sql).and_then(|mut statement| {
            statement
                .query_map(params_from_iter(values), |row| Ok(std::array::from_fn(|at| text(row, at))))?
                .collect()
        });
        read.map_err(|error| map_error(&self.connection, &error))
    }
}

impl DatabaseSession for Sqlite {
    fn clock(&mut self) -> Result<Clock> {
        let utc = chrono::Utc::now().naive_utc();
        Ok(Clock { utc, local: utc })
    }

    /// SQLite serializes writers, so versions are assigned in commit order.
    fn open_transactions(&mut self, _: Order) -> Result<Option<Vec<String>>> {
        Ok(Some(Vec::new()))
    }

    fn fields(&mut self, select: &Select) -> Result<Vec<Field>> {
        let query_text = match select {
            Select::Table(name) => format!("SELECT * FROM {name}"),
            Select::Query(query) => query.clone(),
        };
        let statement =
            self.file.prepare(&query_text).map_err(|error| map_error(&self.connection, &error))?;
        if !statement.readonly() || statement.column_count() == 0 || statement.parameter_count() > 0 {
            return Err(self
                .connection
                .error(DbErrorKind::Statement, "it would write, gives no rows, or has a parameter"));
        }
        let field = |column: rusqlite::Column| Field {
            order: Order::ByValue,
            ..Field::new(column.name(), affinity(column.decl_type().unwrap_or_default()))
        };
        Ok(statement.columns().map(field).collect())
    }

    fn read(&mut self, request: &ReadRequest, send: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let failed = |error| map_error(&self.connection, &error);
        let since = request.since.as_ref().map(|(at, lower_bound)| {
            condition(&sql::quoted(Engine::Sqlite, &request.fields[*at].name), lower_bound)
        });
        let (condition, lower_bound) = since.unzip();
        let (statement, positions) = sql::statement(Engine::Sqlite, request, condition);
        let mut statement = self.file.prepare(&statement).map_err(failed)?;
        let is_timed = |column: rusqlite::Column| {
            column.decl_type().is_some_and(|declared| catalog::guess_type(declared).is_time())
        };
        let timed: Vec<_> = statement.columns().map(is_timed).collect();
        let mut result_set = statement.query(params_from_iter(lower_bound)).map_err(failed)?;
        let fields = Vec::from_iter(request.projected());
        let mut rows = Rows::new(request.projected());
        while let Some(row) = result_set.next().map_err(failed)? {
            rows.push(|at| {
                Ok(value(
                    row.get_ref(positions[at]).map_err(failed)?,
                    &fields[at].data_type,
                    timed[positions[at]],
                ))
            })?;
            if rows.bytes() >= request.block_bytes {
                send(std::mem::replace(&mut rows, Rows::new(request.projected())).into_block())?;
            }
        }
        send(rows.into_block())
    }
}

/// Maps a declared type by SQLite's affinity rules. A column that accepts both numbers and text is read as text.
fn affinity(declared: &str) -> DataType {
    let has = |words: &[&str]| words.iter().any(|word| declared.to_ascii_uppercase().contains(word));
    match () {
        () if has(&["INT"]) => DataType::BigInt,
        () if has(&["CHAR", "CLOB", "TEXT"]) => DataType::String,
        () if has(&["BLOB"]) => DataType::Binary,
        () if has(&["REAL", "FLOA", "DOUB"]) => DataType::Double,
        () => DataType::String,
    }
}

fn value<'a>(source_value: ValueRef<'a>, data_type: &DataType, is_timed: bool) -> Value<'a> {
    match (source_value, data_type) {
        (ValueRef::Null, _) => Value::Null,
        (ValueRef::Integer(number), DataType::BigInt) => Value::Integer(number),
        (ValueRef::Real(number), DataType::Double) => Value::Float(number),
        (ValueRef::Blob(bytes) | ValueRef::Text(bytes), DataType::Binary) => Value::Bytes(bytes),
        (ValueRef::Text([]), _) if is_timed => Value::invalid(CastError::NotDate, ""),
        (ValueRef::Text(text), DataType::String) => Value::text(text),
        (ValueRef::Integer(number), _) => Value::cell(Kind::Number, number.to_string()),
        (ValueRef::Real(number), _) => Value::cell(Kind::Float, ingestia_common::cast::float(number)),
        // If the text were a number, SQLite would have stored it as one.
        (ValueRef::Text(text), _) => Value::invalid(CastError::NotNumber, String::from_utf8_lossy(text)),
        (ValueRef::Blob(bytes), _) => {
            Value::Unconverted(UnconvertedValue::Bytes(CastError::WrongKind, bytes.to_vec()))
        }
    }
}

/// Returns the filter on the version column, and the value of its one parameter. Values that SQLite cannot compare are
/// read on every run.
fn condition(name: &str, lower_bound: &LowerBound) -> (String, Bound) {
    match lower_bound {
        LowerBound::Number(lower_bound) => {
            let lower_bound = (*lower_bound).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            (format!("typeof({name}) NOT IN ('integer', 'real') OR {name} >= ?"), lower_bound.into())
        }
        // `julianday` rounds to milliseconds, which preserves the order.
        LowerBound::Time(lower_bound) => (
            format!("typeof({name}) <> 'text' OR IFNULL(julianday({name}) >= julianday(?), 1)"),
            lower_bound.to_string().into(),
        ),
        LowerBound::Text(lower_bound) => (
            format!("typeof({name}) <> 'text' OR CAST({name} AS TEXT) COLLATE BINARY >= ?"),
            lower_bound.clone().into(),
        ),
    }
}

fn map_error(connection: &Connection, error: &rusqlite::Error) -> Error {
    let (code, cause) = match error {
        rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg.clone()),
        other => (other.sqlite_error_code(), other.to_string()),
    };
    let kind = match code {
        Some(ErrorCode::CannotOpen | ErrorCode::NotADatabase) => DbErrorKind::NoDatabase,
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => DbErrorKind::Lost,
        _ if cause.starts_with("no such table") => DbErrorKind::NoTable,
        _ if cause.contains("overflow") || cause.contains("malformed JSON") => DbErrorKind::Value,
        Some(ErrorCode::Unknown) | None => DbErrorKind::Statement,
        Some(_) => DbErrorKind::Other,
    };
    connection.error(kind, &cause)
}
