//! Reads PostgreSQL with `COPY` in binary format.

mod binary;
mod catalog;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chrono::NaiveDateTime;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime::root_cause;
use ingestia_core::types::DataType;
use ingestia_project::connection::{Connection, DbErrorKind, Mode};
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::types::{Kind, ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::blocking::{BlockingConnection, ClassifyError, KEEPALIVE};
use super::catalog::Texts;
use super::{Block, Clock, DatabaseSession, Field, LowerBound, Order, ReadRequest, Select};

/// Makes text output independent of the server's settings, and makes each scan start at the table's first row.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = 'ISO'; \
    SET LOCAL IntervalStyle = 'postgres'; SET LOCAL extra_float_digits = 3; SET LOCAL synchronize_seqscans = off";

/// Detects a stale snapshot. A statement takes its snapshot before it gets its locks, so a table that was truncated,
/// rewritten or swapped in between would read as empty. In that case, the snapshot's catalog differs from the current
/// one.
const IS_STALE: &str = "SELECT EXISTS (SELECT FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation'
      AND (c.oid IS NULL OR c.relfilenode NOT IN (0, pg_relation_filenode(l.relation))
           OR c.relname::text <> (parse_ident(l.relation::regclass::text))[cardinality(parse_ident(l.relation::regclass::text))]))::text";

/// Lists open transactions from `pg_locks`, which any user may read, and in which each transaction holds a lock from
/// its start. For numeric versions (`$1`) only writers count, since a number is drawn under a write lock, whereas
/// `now()` is fixed before any such lock. Autovacuum has no user, and a prepared transaction has no process.
const OPEN_TRANSACTIONS: &str = "SELECT DISTINCT l.virtualtransaction FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
    WHERE (l.pid IS NULL OR a.datname = current_database() AND a.usesysid IS NOT NULL AND l.pid <> pg_backend_pid()
           AND a.application_name IS DISTINCT FROM 'ingestia')
      AND (NOT $1 OR l.locktype = 'transactionid' OR l.locktype = 'relation' AND l.mode <> 'AccessShareLock')
    ORDER BY 1";

pub(super) struct Postgres {
    client: Client,
    tls: MakeRustlsConnect,
    lacks_tls: bool,
    blocking: BlockingConnection,
}

impl Postgres {
    pub fn open(connection: &Connection) -> Result<Self> {
        let blocking = BlockingConnection::new(connection)?;
        let address = &connection.address;
        let mut config = Config::new();
        config.host(&address.host).port(address.port).application_name(&connection.application);
        config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE / 2).keepalives_retries(4);
        config.ssl_mode(match connection.tls.mode {
            _ if address.host.starts_with('/') => SslMode::Disable,
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        });
        config.channel_binding(if connection.needs_binding {
            ChannelBinding::Require
        } else {
            ChannelBinding::Disable
        });
        connection.user.iter().for_each(|user| _ = config.user(user));
        connection.password.iter().for_each(|password| _ = config.password(&password.0));
        connection.options.iter().for_each(|options| _ = config.options(options));
        address.database.iter().for_each(|name| _ = config.dbname(name));
        let has_tls = Arc::<AtomicBool>::default();
        let tls = MakeRustlsConnect::new(connection.tls.config(has_tls.clone())?);
        let (client, driver) = blocking.connect(config.connect(tls.clone()))?;
        blocking.runtime.spawn(driver);
        blocking.connect(client.batch_execute(&begin(connection)))?;
        let lacks_tls = config.get_ssl_mode() == SslMode::Prefer && !has_tls.load(Relaxed);
        Ok(Self { client, tls, lacks_tls, blocking })
    }

    fn is_stale(&self) -> Result<bool> {
        Ok(self.texts::<1>(IS_STALE, &[])?.concat() == ["true"])
    }

    /// Runs a query whose columns are all text.
    fn texts<const N: usize>(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Texts<N>>> {
        let rows = self.blocking.wait(self.client.query(sql, values))?;
        let text = |row: &tokio_postgres::Row, at| {
            row.try_get::<_, Option<String>>(at).ok().flatten().unwrap_or_default()
        };
        Ok(rows.iter().map(|row| std::array::from_fn(|at| text(row, at))).collect())
    }
}

/// With `row_security` off, the server refuses a query whose rows a policy would filter.
fn begin(connection: &Connection) -> String {
    format!("{BEGIN}; SET LOCAL row_security = {}", connection.row_security)
}

impl DatabaseSession for Postgres {
    fn lacks_tls(&self) -> bool {
        self.lacks_tls
    }

    fn clock(&mut self) -> Result<Clock> {
        let rows = self.texts::<2>("SELECT (now() AT TIME ZONE 'UTC')::text, localtimestamp::text", &[])?;
        let time = |at: usize| NaiveDateTime::parse_from_str(&rows.first()?[at], "%F %T%.f").ok();
        time(0)
            .zip(time(1))
            .map(|(utc, local)| Clock { utc, local })
            .ok_or_else(|| Error::internal("the database did not return its time"))
    }

    fn open_transactions(&mut self, order: Order) -> Result<Option<Vec<String>>> {
        if self.texts::<1>("SELECT pg_is_in_recovery()::text", &[])?.concat() == ["true"] {
            return Ok(None);
        }
        Ok(Some(self.texts::<1>(OPEN_TRANSACTIONS, &[&(order == Order::Number)])?.concat()))
    }

    fn fields(&mut self, select: &Select) -> Result<Vec<Field>> {
        let statement =
            self.blocking.wait(self.client.prepare(&format!("SELECT * FROM {}", select.source())))?;
        Ok(statement
            .columns()
            .iter()
            .map(|column| field(column.name(), column.type_(), column.type_modifier()))
            .collect())
    }

    fn take_snapshot(&mut self, select: &Select, fields: &[Field]) -> Result<bool> {
        // Planning the statement locks every table, view and partition that it reads. For a table it selects no
        // columns, since grants may be per column.
        let columns = if matches!(select, Select::Query(_)) { "*" } else { "" };
        let begin = begin(&self.blocking.connection);
        let lock = format!("COMMIT; {begin}; SELECT {columns} FROM {} LIMIT 0", select.source());
        self.blocking.wait(self.client.batch_execute(&lock))?;
        Ok(!self.is_stale()? && self.fields(select)? == fields)
    }

    fn read(&mut self, request: &ReadRequest, send: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let fields: Arc<[Field]> = request.projected().cloned().collect();
        if fields.iter().any(|field| field.shows_zone) {
            self.blocking.wait(self.client.batch_execute("SET LOCAL TimeZone = 'UTC'"))?;
        }
        let copy = format!("COPY ({}) TO STDOUT (FORMAT binary)", statement(request));
        let mut messages = pin!(self.blocking.wait(self.client.copy_out(&copy))?);
        let mut is_first = true;
        let mut has_ended = false;
        while !has_ended {
            // The server sends one message for each row. The first message starts with the format's header.
            let mut bytes = Vec::with_capacity(request.block_bytes / 8 * 9);
            let mut rows = 0;
            has_ended = self.blocking.wait(async {
                while bytes.len() < request.block_bytes {
                    let Some(message) = messages.try_next().await? else { return Ok(true) };
                    let row =
                        if std::mem::take(&mut is_first) { binary::after_header(&message) } else { &message };
                    if !row.is_empty() && row != binary::TRAILER {
                        bytes.extend_from_slice(row);
                        rows += 1;
                    }
                }
                Ok::<_, tokio_postgres::Error>(false)
            })?;
            let fields = fields.clone();
            send(Block { rows, decode: Box::new(move || binary::decode(&bytes, rows, &fields)) })?;
        }
        // Check again, because the tables that a function reads are locked only when it runs.
        if self.is_stale()? { Err(self.blocking.connection.altered()) } else { Ok(()) }
    }

    fn close(self: Box<Self>, has_failed: bool) {
        if has_failed {
            self.blocking.run_final(self.client.cancel_token().cancel_query(self.tls));
        } else {
            self.blocking.run_final(self.client.batch_execute("COMMIT"));
        }
    }
}

/// Builds the `SELECT`. Fields get positional aliases, so the statement contains no column name from the database.
fn statement(request: &ReadRequest) -> String {
    let names: Vec<_> = (0..request.fields.len()).map(|at| format!("c{at}")).collect();
    let projected: Vec<_> =
        request.projected.iter().map(|&at| request.fields[at].cast.replace("{}", &names[at])).collect();
    // COPY takes no parameters.
    let condition = request.since.as_ref().map(|(at, lower_bound)| {
        let name = &names[*at];
        let zone = if request.fields[*at].order == Order::Instant { ("+00", "tz") } else { ("", "") };
        let time = |text: &dyn std::fmt::Display| format!("'{text}{}'::timestamp{}", zone.0, zone.1);
        let test = match lower_bound {
            LowerBound::Number(lower_bound) => format!("{name} >= {lower_bound}"),
            LowerBound::Time(lower_bound) => {
                format!("{name} >= {} OR {name} < {}", time(lower_bound), time(&"0001-01-01 00:00:00"))
            }
            LowerBound::Text(lower_bound) => format!(
                r#"{name}::text COLLATE "C" >= E'{}'"#,
                lower_bound.replace('\\', "\\\\").replace('\'', "''")
            ),
        };
        format!(" WHERE {test} OR {name} IS NULL")
    });
    let source = request.select.source();
    let condition = condition.unwrap_or_default();
    format!("SELECT {} FROM {source}({}){condition}", projected.join(", "), names.join(", "))
}

fn holds_instants(kind: &Type) -> bool {
    match kind.kind() {
        Kind::Domain(inner) | Kind::Array(inner) | Kind::Range(inner) | Kind::Multirange(inner) => {
            holds_instants(inner)
        }
        Kind::Composite(members) => members.iter().any(|member| holds_instants(member.type_())),
        _ => *kind == Type::TIMESTAMPTZ,
    }
}

fn field(name: &str, kind: &Type, modifier: i32) -> Field {
    let plain = |data_type| Field::new(name, data_type);
    let cast = |data_type, cast| Field {
        cast,
        order: Order::Unknown,
        shows_zone: holds_instants(kind),
        ..plain(data_type)
    };
    match (kind, kind.kind()) {
        (_, Kind::Domain(base)) => field(name, base, modifier),
        (_, Kind::Array(item)) if !matches!(*kind, Type::INT2_VECTOR | Type::OID_VECTOR) => {
            match field(name, item, modifier) {
                Field { data_type, cast: "{}", order, .. } if !data_type.is_nested() => {
                    Field { order, ..plain(DataType::Array(Box::new(data_type))) }
                }
                // Casting each address separately would append `/32`.
                Field { cast: "abbrev({})", .. } => {
                    cast(DataType::Array(Box::new(DataType::String)), "{}::text::text[]")
                }
                _ => cast(DataType::Array(Box::new(DataType::String)), "{}::text[]"),
            }
        }
        (&Type::BOOL, _) => plain(DataType::Boolean),
        (&Type::INT2, _) => plain(DataType::SmallInt),
        (&Type::INT4, _) => plain(DataType::Int),
        (&Type::INT8, _) => plain(DataType::BigInt),
        (&Type::OID, _) => cast(DataType::BigInt, "{}::int8"),
        (&Type::FLOAT4, _) => plain(DataType::Float),
        (&Type::FLOAT8, _) => plain(DataType::Double),
        (&Type::NUMERIC, _) => Field { order: Order::Number, ..plain(binary::numeric_type(modifier)) },
        (&Type::MONEY, _) => Field { order: Order::Number, ..cast(DataType::String, "{}::numeric") },
        (&Type::DATE, _) => plain(DataType::Date),
        (&Type::TIMESTAMP, _) => plain(DataType::TimestampNtz),
        (&Type::TIMESTAMPTZ, _) => plain(DataType::Timestamp),
        (&Type::BYTEA, _) => plain(DataType::Binary),
        (&Type::TEXT | &Type::VARCHAR | &Type::BPCHAR | &Type::NAME, _) => plain(DataType::String),
        // The cast would add `/32` to an address.
        (&Type::INET, _) => cast(DataType::String, "abbrev({})"),
        _ => Field { order: Order::Text, ..cast(DataType::String, "{}::text") },
    }
}

impl ClassifyError for tokio_postgres::Error {
    fn classify(&self, network_kind: DbErrorKind) -> (DbErrorKind, String) {
        let Some(error) = self.as_db_error() else {
            let cause = root_cause(self);
            let lacks_password = cause.contains("password missing");
            return (
                if lacks_password {
                    DbErrorKind::Login
                } else {
                    DbErrorKind::from_network(&format!("{self} {cause}"), network_kind)
                },
                cause,
            );
        };
        let kind = match error.code().code() {
            "42501" if error.routine() == Some("check_enable_rls") => DbErrorKind::RowSecurity,
            "42501" => DbErrorKind::NoGrant,
            "55P03" => DbErrorKind::Conflict,
            "42P01" | "3F000" => DbErrorKind::NoTable,
            "3D000" => DbErrorKind::NoDatabase,
            "25006" => DbErrorKind::Statement,
            code => match code.get(..2).unwrap_or_default() {
                "28" => DbErrorKind::Login,
                "42" | "0A" => DbErrorKind::Statement,
                // The server's message may quote a sensitive value.
                "21" | "22" | "P0" => return (DbErrorKind::Value, format!("SQLSTATE {code}")),
                "08" | "57" => network_kind,
                "40" | "53" | "58" => DbErrorKind::Conflict,
                _ => DbErrorKind::Other,
            },
        };
        (kind, error.message().to_owned())
    }
}
