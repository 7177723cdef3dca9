//! PostgreSQL, read by `COPY` in its binary format.

mod binary;
mod catalog;

use std::pin::pin;
use std::sync::Arc;

use chrono::NaiveDateTime;
use futures::TryStreamExt;
use ingestia_core::types::DataType;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::types::{Kind, ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::catalog::Texts;
use super::faults::Trouble;
use super::line::{Failure, KEEPALIVE, Line};
use super::tls::Mode;
use super::{Block, Clock, Connection, Field, Least, Order, Reading, Select, Session};
use crate::error::{Error, Result};
use crate::net::root_cause;

/// Text forms do not depend on the server's settings, and a scan starts at a table's first row.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = 'ISO'; \
    SET LOCAL IntervalStyle = 'postgres'; SET LOCAL extra_float_digits = 3; SET LOCAL synchronize_seqscans = off";

pub(super) struct Postgres {
    client: Client,
    line: Line,
}

impl Postgres {
    pub fn open(connection: &Connection) -> Result<Self> {
        let (line, address, mut config) = (Line::new(connection)?, &connection.address, Config::new());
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
        let (client, driver) =
            line.connect(config.connect(MakeRustlsConnect::new(connection.tls.config()?)))?;
        line.runtime.spawn(driver);
        line.connect(client.batch_execute(BEGIN))?;
        Ok(Self { client, line })
    }

    /// Every column of the query is text.
    fn texts<const N: usize>(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Texts<N>>> {
        let rows = self.line.wait(self.client.query(sql, values))?;
        let text = |row: &tokio_postgres::Row, at| {
            row.try_get::<_, Option<String>>(at).ok().flatten().unwrap_or_default()
        };
        Ok(rows.iter().map(|row| std::array::from_fn(|at| text(row, at))).collect())
    }
}

impl Session for Postgres {
    fn clock(&mut self) -> Result<Clock> {
        let rows = self.texts::<2>("SELECT (now() AT TIME ZONE 'UTC')::text, localtimestamp::text", &[])?;
        let time = |at: usize| NaiveDateTime::parse_from_str(&rows.first()?[at], "%F %T%.f").ok();
        time(0)
            .zip(time(1))
            .map(|(utc, local)| Clock { utc, local })
            .ok_or_else(|| Error::internal("the database told no time"))
    }

    fn fields(&mut self, select: &Select) -> Result<Vec<Field>> {
        let statement = self.line.wait(self.client.prepare(&format!("SELECT * FROM {}", select.source())))?;
        Ok(statement
            .columns()
            .iter()
            .map(|column| field(column.name(), column.type_(), column.type_modifier()))
            .collect())
    }

    fn read(&mut self, reading: &Reading, send: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let fields: Arc<[Field]> = reading.wanted().cloned().collect();
        let mut messages = pin!(self.line.wait(self.client.copy_out(&copy(reading)))?);
        let (mut is_first, mut has_ended) = (true, false);
        while !has_ended {
            // The server sends each row as one message, and the first with the format's header before it.
            let (mut bytes, mut rows) = (Vec::with_capacity(reading.block_bytes / 8 * 9), 0);
            has_ended = self.line.wait(async {
                while bytes.len() < reading.block_bytes {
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
        Ok(())
    }
}

/// The fields get names of ours, so no name of the database's stands in the statement but the table's.
fn copy(reading: &Reading) -> String {
    let names: Vec<_> = (0..reading.fields.len()).map(|at| format!("c{at}")).collect();
    let wanted: Vec<_> =
        reading.wanted.iter().map(|&at| reading.fields[at].cast.replace("{}", &names[at])).collect();
    // COPY takes no parameters.
    let condition = reading.since.as_ref().map(|(at, least)| {
        let (name, zone) =
            (&names[*at], if reading.fields[*at].order == Order::Instant { ("+00", "tz") } else { ("", "") });
        let time = |text: &dyn std::fmt::Display| format!("'{text}{}'::timestamp{}", zone.0, zone.1);
        let test = match least {
            Least::Number(least) => format!("{name} >= {least}"),
            Least::Time(least) => {
                format!("{name} >= {} OR {name} < {}", time(least), time(&"0001-01-01 00:00:00"))
            }
            Least::Text(least) => format!(
                r#"{name}::text COLLATE "C" >= E'{}'"#,
                least.replace('\\', "\\\\").replace('\'', "''")
            ),
        };
        format!(" WHERE {test} OR {name} IS NULL")
    });
    let (source, condition) = (reading.select.source(), condition.unwrap_or_default());
    format!(
        "COPY (SELECT {} FROM {source}({}){condition}) TO STDOUT (FORMAT binary)",
        wanted.join(", "),
        names.join(", ")
    )
}

fn field(name: &str, kind: &Type, modifier: i32) -> Field {
    let plain = |held| Field::new(name, held);
    let cast = |held, cast| Field { cast, order: Order::Unknown, ..plain(held) };
    match (kind, kind.kind()) {
        (_, Kind::Domain(base)) => field(name, base, modifier),
        (_, Kind::Array(item)) if !matches!(*kind, Type::INT2_VECTOR | Type::OID_VECTOR) => {
            match field(name, item, modifier) {
                Field { held, cast: "{}", order, .. } if !held.is_nested() => {
                    Field { order, ..plain(DataType::Array(Box::new(held))) }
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

impl Failure for tokio_postgres::Error {
    fn tell(&self, usual: Trouble) -> (Trouble, String) {
        let Some(error) = self.as_db_error() else {
            let cause = root_cause(self);
            let lacks_password = cause.contains("password missing");
            return (
                if lacks_password {
                    Trouble::Login
                } else {
                    Trouble::of_line(&format!("{self} {cause}"), usual)
                },
                cause,
            );
        };
        let trouble = match error.code().code() {
            "42501" => Trouble::NoGrant,
            "42P01" | "3F000" => Trouble::NoTable,
            "3D000" => Trouble::NoDatabase,
            "25006" => Trouble::Statement,
            code => match code.get(..2).unwrap_or_default() {
                "28" => Trouble::Login,
                "42" | "0A" => Trouble::Statement,
                // Its message may quote a sensitive value.
                "21" | "22" | "P0" => return (Trouble::Value, format!("SQLSTATE {code}")),
                "08" | "57" => usual,
                _ => Trouble::Other,
            },
        };
        (trouble, error.message().to_owned())
    }
}
