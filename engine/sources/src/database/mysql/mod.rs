//! Reads MySQL and MariaDB. It uses prepared statements, because their binary rows keep every digit of a float.

mod catalog;
mod values;

use chrono::NaiveDateTime;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime::root_cause;
use ingestia_core::diagnostic::Code;
use ingestia_core::url::Engine;
use ingestia_project::connection::{Connection, DbErrorKind, Mode, Tls};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, Params, Row, SslOpts, Value};

use super::blocking::{BlockingConnection, ClassifyError, KEEPALIVE};
use super::catalog::Texts;
use super::column::Rows;
use super::{Block, Clock, DatabaseSession, Field, LowerBound, Order, ReadRequest, Select, sql};

/// With these settings, TIMESTAMP values arrive in UTC, and the server waits while a run is busy with earlier rows.
///
/// With autocommit, the one statement that reads all rows is its own transaction, so it locks its tables before it
/// takes its snapshot.
const SETTINGS: [&str; 2] = [
    "SET time_zone = '+00:00', net_write_timeout = 3600, autocommit = 1",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
];

/// Needs the PROCESS privilege. A transaction is identified by its thread and start time, because its id may change
/// when it first writes.
const OPEN_TRANSACTIONS: &str =
    "SELECT CONCAT(trx_mysql_thread_id, ' ', trx_started) FROM information_schema.innodb_trx
    WHERE trx_rows_modified > 0 OR trx_lock_structs > 0 ORDER BY 1";

pub(super) struct Mysql {
    client: Conn,
    blocking: BlockingConnection,
    lacks_tls: bool,
    /// The time in UTC and in the server's zone, from before the session's zone was set.
    times: Option<(String, String)>,
}

impl Mysql {
    pub fn open(connection: &Connection) -> Result<Self> {
        let blocking = BlockingConnection::new(connection)?;
        let address = &connection.address;
        let socket = Some(&address.host).filter(|host| host.starts_with('/'));
        let options = OptsBuilder::default()
            .ip_or_hostname(&address.host)
            .tcp_port(address.port)
            .socket(socket)
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE))
            .user(connection.user.as_ref())
            .pass(connection.password.as_ref().map(|password| &password.0))
            .db_name(address.database.as_ref());
        let tls = (connection.tls.mode > Mode::Disable && socket.is_none())
            .then(|| ssl(&connection.tls))
            .transpose()?;
        let mut lacks_tls = false;
        let (client, times) = blocking.connect(async {
            let mut client = match Conn::new(options.clone().ssl_opts(tls)).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if connection.tls.mode == Mode::Prefer =>
                {
                    lacks_tls = true;
                    Conn::new(options).await?
                }
                client => client?,
            };
            let times =
                client.query_first("SELECT CAST(UTC_TIMESTAMP(6) AS CHAR), CAST(NOW(6) AS CHAR)").await?;
            for statement in SETTINGS {
                client.query_drop(statement).await?;
            }
            Ok::<_, mysql_async::Error>((client, times))
        })?;
        Ok(Self { client, blocking, lacks_tls, times })
    }

    /// Builds a `SELECT` that names each readable column. `*` would omit invisible columns, and fail under column-level
    /// grants.
    fn select_all_columns(&mut self, name: &str) -> Result<String> {
        let columns = self.texts::<8>(&format!("SHOW FULL COLUMNS FROM {name}"), &[])?;
        let readable = columns.iter().filter(|[.., privileges]| privileges.contains("select"));
        let names = Vec::from_iter(readable.map(|[name, ..]| sql::quoted(Engine::Mysql, name)));
        Ok(format!("SELECT {} FROM {name}", if names.is_empty() { "*".to_owned() } else { names.join(", ") }))
    }

    /// Runs a query whose columns are all text.
    fn texts<const N: usize>(&mut self, sql: &str, values: &[&str]) -> Result<Vec<Texts<N>>> {
        let values = if values.is_empty() { Params::Empty } else { values.to_vec().into() };
        let rows: Vec<Row> = self.blocking.wait(self.client.exec(sql, values))?;
        let text = |row: &Row, at| match row.as_ref(at) {
            Some(Value::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
            _ => String::new(),
        };
        Ok(rows.iter().map(|row| std::array::from_fn(|at| text(row, at))).collect())
    }
}

fn ssl(tls: &Tls) -> Result<SslOpts> {
    // The driver uses the process's default crypto provider, and two are linked in. An existing default is kept.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let identity = tls.identity.clone().map(|(chain, key)| ClientIdentity::new(chain.into(), key.into()));
    let roots: Vec<_> = tls.roots()?.into_iter().map(|root| root.to_vec().into()).collect();
    Ok(SslOpts::default()
        .with_disable_built_in_roots(!roots.is_empty())
        .with_root_certs(roots)
        .with_client_identity(identity)
        .with_danger_accept_invalid_certs(tls.mode < Mode::VerifyCa)
        .with_danger_skip_domain_validation(tls.mode < Mode::VerifyFull)
        // The driver ignores a host name mismatch only if the error contains this word, and rustls prints it only if
        // it is the host name.
        .with_danger_tls_hostname_override((tls.mode == Mode::VerifyCa).then_some("NotValidForName")))
}

impl DatabaseSession for Mysql {
    fn lacks_tls(&self) -> bool {
        self.lacks_tls
    }

    fn clock(&mut self) -> Result<Clock> {
        let time = |text: &str| NaiveDateTime::parse_from_str(text, "%F %T%.f").ok();
        let clock =
            self.times.as_ref().and_then(|(utc, local)| Some(Clock { utc: time(utc)?, local: time(local)? }));
        clock.ok_or_else(|| Error::internal("the database did not return its time"))
    }

    fn open_transactions(&mut self, _: Order) -> Result<Option<Vec<String>>> {
        // A replica knows nothing of its source's transactions.
        if self.texts::<1>("SELECT IF(@@read_only IN ('0', 'OFF'), 'no', 'yes')", &[])?.concat() == ["yes"] {
            return Ok(None);
        }
        match self.texts::<1>(OPEN_TRANSACTIONS, &[]) {
            Err(error) if error.has_code(Code::DatabaseDenied) => Ok(None),
            listed => Ok(Some(listed?.concat())),
        }
    }

    fn fields(&mut self, select: &Select) -> Result<Vec<Field>> {
        let query_text = match select {
            Select::Table(name) => self.select_all_columns(name)?,
            Select::Query(query) => query.clone(),
        };
        let statement = self.blocking.wait(self.client.prep(query_text))?;
        if statement.num_columns() == 0 || statement.num_params() > 0 {
            return Err(self
                .blocking
                .connection
                .error(DbErrorKind::Statement, "it gives no rows, or has a parameter"));
        }
        Ok(statement.columns().iter().map(values::field).collect())
    }

    fn read(&mut self, request: &ReadRequest, send: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let since = request.since.as_ref().map(|(at, lower_bound)| {
            condition(&sql::quoted(Engine::Mysql, &request.fields[*at].name), lower_bound)
        });
        let values =
            since.as_ref().map_or(Params::Empty, |(_, lower_bound)| vec![lower_bound.clone()].into());
        let (statement, positions) =
            sql::statement(Engine::Mysql, request, since.map(|(condition, _)| condition));
        let mut result_set = self.blocking.wait(self.client.exec_iter(statement, values))?;
        let fields: Vec<_> = request.projected().collect();
        let is_in_place = |(field, &at): (&&Field, &usize)| {
            result_set
                .columns_ref()
                .get(at)
                .is_some_and(|column| column.name_str().eq_ignore_ascii_case(&field.name))
        };
        if !fields.iter().zip(&positions).all(is_in_place) {
            return Err(self.blocking.connection.altered());
        }
        let mut has_ended = false;
        while !has_ended {
            let mut rows = Rows::new(request.projected());
            has_ended = self.blocking.wait(async {
                while rows.bytes() < request.block_bytes {
                    let Some(row) = result_set.next().await? else { return Ok(Ok(true)) };
                    if let Err(error) =
                        rows.push(|at| Ok(values::value(row.as_ref(positions[at]), fields[at])))
                    {
                        return Ok(Err(error));
                    }
                }
                Ok::<_, mysql_async::Error>(Ok(false))
            })??;
            send(rows.into_block())?;
        }
        Ok(())
    }

    fn close(self: Box<Self>, has_failed: bool) {
        let Self { client, blocking, .. } = *self;
        if has_failed {
            blocking.run_final(async {
                let mut other = Conn::new(client.opts().clone()).await?;
                other.query_drop(format!("KILL {}", client.id())).await?;
                other.disconnect().await
            });
        } else {
            blocking.run_final(client.disconnect());
        }
    }
}

/// Returns the filter on the version column, and the value of its one parameter. The casts keep the comparison exact.
fn condition(name: &str, lower_bound: &LowerBound) -> (String, String) {
    let (test, value) = match lower_bound {
        LowerBound::Number(lower_bound) => {
            (format!("{name} >= CAST(? AS DECIMAL(65))"), lower_bound.to_string())
        }
        LowerBound::Time(lower_bound) => {
            (format!("{name} >= CAST(? AS DATETIME(6)) OR {name} < '1000-01-01'"), lower_bound.to_string())
        }
        LowerBound::Text(lower_bound) => (
            format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) >= CAST(? AS BINARY)"),
            lower_bound.clone(),
        ),
    };
    (format!("{test} OR {name} IS NULL"), value)
}

impl ClassifyError for mysql_async::Error {
    fn classify(&self, network_kind: DbErrorKind) -> (DbErrorKind, String) {
        let Self::Server(error) = self else {
            let cause = root_cause(self);
            if matches!(
                self,
                Self::Driver(DriverError::UnknownAuthPlugin { .. } | DriverError::CleartextPluginDisabled)
            ) {
                return (DbErrorKind::LoginMethod, cause);
            }
            // An unexpected packet may contain row data, so it is not quoted.
            let cause = if matches!(self, Self::Driver(DriverError::UnexpectedPacket { .. })) {
                "an unexpected packet".to_owned()
            } else {
                cause
            };
            return (DbErrorKind::from_network(&cause, network_kind), cause);
        };
        let kind = match (error.code, error.state.get(..2).unwrap_or_default()) {
            (1045 | 1130 | 1698, _) => DbErrorKind::Login,
            (3159, _) => DbErrorKind::Tls,
            (1046 | 1049, _) => DbErrorKind::NoDatabase,
            (1044 | 1142 | 1143 | 1227 | 1370, _) => DbErrorKind::NoGrant,
            (1146, _) => DbErrorKind::NoTable,
            (1114 | 1205 | 1213 | 1412 | 1615 | 1969 | 3024, _) => DbErrorKind::Conflict,
            (1053 | 1317 | 1927, _) | (_, "08") => network_kind,
            // The server's message may quote a sensitive value.
            (code, "21" | "22") => return (DbErrorKind::Value, format!("error {code}")),
            (1052 | 1792, _) | (_, "42") => DbErrorKind::Statement,
            _ => DbErrorKind::Other,
        };
        (kind, error.message.clone())
    }
}
