//! Database errors, grouped by how the user fixes them. Every message names the host, and none contains a password.

use ingestia_common::error::{Error, ErrorKind};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::redact;

use super::url::Connection;

/// The cause of a database error, which determines its diagnostic code and help text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DbErrorKind {
    Unreachable,
    Tls,
    Login,
    /// The user's authentication method is not supported by the driver.
    LoginMethod,
    NoDatabase,
    NoTable,
    NoGrant,
    RowSecurity,
    /// The server cancelled the read, because of other work or a lack of resources.
    Conflict,
    /// The SQL is wrong, or would write.
    Statement,
    /// The query failed on a value that it read.
    Value,
    /// The connection broke.
    Lost,
    /// The server did not answer in time.
    Silent,
    Other,
}

impl DbErrorKind {
    /// Classifies a network or TLS error from its text. `default` is what a network error means at this stage.
    pub fn from_network(cause: &str, default: Self) -> Self {
        let cause = cause.to_lowercase();
        if ["certificate", "tls", "ssl"].iter().any(|word| cause.contains(word))
            && default == Self::Unreachable
        {
            Self::Tls
        } else {
            default
        }
    }
}

impl Connection {
    /// Removes the server's message from an error raised while rows were being read. The query was accepted by then, so
    /// the cause is a value, which the message may quote.
    pub fn without_values(&self, error: Error) -> Error {
        let codes = [Code::InvalidQuery, Code::NoDatabaseTable, Code::Database];
        if codes.iter().any(|&code| error.has_code(code)) {
            self.error(DbErrorKind::Value, "the server's message is left out, as it may be sensitive")
        } else {
            error
        }
    }

    pub fn altered(&self) -> Error {
        self.error(DbErrorKind::Conflict, "a table was altered while it was being read")
    }

    pub fn unencrypted(&self) -> Diagnostic {
        let message = format!("{} offers no TLS, so the rows are sent as plain text", self.address);
        Diagnostic::warning(Code::DatabaseUnencrypted, message)
            .with_help("add `sslmode=require` to the URL to refuse that, or `sslmode=disable` to accept it")
    }

    /// Builds the error for a failure on this connection, with the password masked in `cause`.
    pub fn error(&self, db_kind: DbErrorKind, cause: &str) -> Error {
        use ErrorKind::{Environment, Rejected, Usage};
        let cause = redact::secrets(cause, self.password.iter().map(|password| &password.0));
        let (kind, code, what, help) = match db_kind {
            DbErrorKind::Unreachable => (
                Environment,
                Code::DatabaseUnreachable,
                "cannot connect to",
                "check the host, the port, and that the server is running",
            ),
            DbErrorKind::Tls => (
                Environment,
                Code::DatabaseTls,
                "cannot set up TLS with",
                "check the URL's `sslmode` and `sslrootcert`, and that the server's certificate names this host",
            ),
            DbErrorKind::Login => (
                Environment,
                Code::DatabaseLogin,
                "cannot log in to",
                "check the user and password, and that the server admits them from here",
            ),
            DbErrorKind::LoginMethod => (
                Environment,
                Code::DatabaseLogin,
                "cannot log in to",
                "run `ALTER USER … IDENTIFIED WITH caching_sha2_password BY …`, or in MariaDB `IDENTIFIED BY …`",
            ),
            DbErrorKind::RowSecurity => (
                Environment,
                Code::RowSecurity,
                "may not see every row in",
                "give this user BYPASSRLS, or add `row_security=on` to the URL to copy only the rows that it sees",
            ),
            DbErrorKind::Conflict => (
                Environment,
                Code::DatabaseConflict,
                "the read was ended by",
                "nothing was written; run again, and on a replica turn on `hot_standby_feedback`",
            ),
            DbErrorKind::NoDatabase => {
                (Environment, Code::NoDatabase, "cannot open", "check the database's name or path in the URL")
            }
            DbErrorKind::NoTable => (
                Environment,
                Code::NoDatabaseTable,
                "cannot read from",
                "check the table's name, schema and letter case",
            ),
            DbErrorKind::NoGrant => (
                Environment,
                Code::DatabaseDenied,
                "may not read from",
                "grant this user SELECT on the table, and the use of its schema",
            ),
            DbErrorKind::Statement => (
                Usage,
                Code::InvalidQuery,
                "the query cannot run on",
                "`source.query` is one SELECT in the database's own SQL",
            ),
            DbErrorKind::Value => (
                Rejected,
                Code::QueryFailed,
                "the query failed on a value in",
                "running it in the database's own client shows the value",
            ),
            DbErrorKind::Lost => {
                (Environment, Code::DatabaseLost, "lost the connection to", "nothing was written; run again")
            }
            DbErrorKind::Silent => (
                Environment,
                Code::DatabaseLost,
                "gave up waiting for",
                "run again; for a slow query, raise `read_timeout` in the URL",
            ),
            DbErrorKind::Other => {
                (Environment, Code::Database, "cannot read from", "check the server's log, then run again")
            }
        };
        Error::new(
            kind,
            vec![Diagnostic::error(code, format!("{what} {}: {cause}", self.address)).with_help(help)],
        )
    }
}
