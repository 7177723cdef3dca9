//! Parses a database URL into an address and connection settings.
//!
//! Variables are expanded after the URL is split into parts, so a password needs no escaping.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_common::util::slashed;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::Secret;
use ingestia_core::paths::{expand, is_name, unknown_url};
use ingestia_core::suggest::{code, hint};
use ingestia_core::url::{Engine, UrlParts};
use percent_encoding::percent_decode_str;

use super::tls::{Mode, Tls};
use crate::paths::{resolve, written_from};
use crate::settings::Settings;

const PARAMETERS: [&str; 17] = [
    "user",
    "password",
    "host",
    "port",
    "dbname",
    "socket",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "connect_timeout",
    "read_timeout",
    "options",
    "application_name",
    "channel_binding",
    "row_security",
    "charset",
];

/// A URL as it is written, and the folder that its paths are relative to.
pub struct Url {
    text: String,
    /// Whether the variables in `text` have already been expanded.
    is_expanded: bool,
    /// The text before expansion.
    written: String,
    folder: PathBuf,
}

/// Where a database is, without credentials.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub engine: Engine,
    /// A name, an address, or the path of a socket.
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    /// The absolute path of a SQLite database.
    pub file: Option<PathBuf>,
}

/// Everything that is needed to connect to a database.
#[derive(Debug, Clone)]
pub struct Connection {
    pub address: Address,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub tls: Tls,
    pub connect_timeout: Duration,
    /// How long to wait for data from the server.
    pub read_timeout: Duration,
    /// PostgreSQL's `options` parameter.
    pub options: Option<String>,
    pub application: String,
    /// Set by `channel_binding=require`.
    pub needs_binding: bool,
    /// Whether to accept only the rows that row-level security lets this user see.
    pub row_security: bool,
    /// Cancels any wait for the server.
    pub stop: Stop,
}

impl Url {
    /// Resolves `written`, which is a URL, a variable that holds one, or a connection's name.
    pub fn find(written: &str, folder: &Path, settings: &Settings) -> Result<Self> {
        let mut text = written.trim();
        let mut folder = folder;
        if is_name(text) {
            let Some((_, url)) = settings.connections().find(|(name, _)| *name == text) else {
                let names: Vec<_> = settings.connections().map(|(name, _)| name.as_str()).collect();
                let help = if names.is_empty() {
                    "declare it under `connections` in ingestia.yaml, or give a URL".to_owned()
                } else {
                    hint(text, names)
                };
                return Err(Error::usage(
                    Diagnostic::error(Code::UnknownConnection, format!("unknown connection {}", code(text)))
                        .with_help(help),
                ));
            };
            (text, folder) = (url.0.trim(), &settings.folder);
        }
        let is_expanded = text.starts_with("${");
        Ok(Self {
            text: if is_expanded { read(text)? } else { text.to_owned() },
            is_expanded,
            written: text.to_owned(),
            folder: folder.to_owned(),
        })
    }

    fn parts(&self) -> Result<(Engine, UrlParts<'_>)> {
        let parts = UrlParts::of(&self.text).and_then(|parts| Some((Engine::of(parts.scheme)?, parts)));
        parts.ok_or_else(|| Error::usage(unknown_url()))
    }

    /// Percent-decodes one part of the URL, and expands its variables.
    fn value(&self, written: &str) -> Result<String> {
        let text = percent_decode_str(written).decode_utf8_lossy();
        if self.is_expanded { Ok(text.into_owned()) } else { read(&text) }
    }

    /// Returns the query parameters with normalized names. MySQL's `ssl-mode` and `ssl-ca` are accepted too.
    fn parameters(&self) -> Result<Vec<(String, &str)>> {
        let pairs = self
            .parts()?
            .1
            .parameters
            .into_iter()
            .flat_map(|all| all.split('&'))
            .filter(|pair| !pair.is_empty());
        let pair = |pair| {
            let (name, value) = str::split_once(pair, '=').unwrap_or(("", pair));
            let name = name
                .to_ascii_lowercase()
                .replace('-', "_")
                .replace("ssl_", "ssl")
                .replace("sslca", "sslrootcert");
            // Do not quote the name: it may be the rest of a password.
            let help = format!(
                "the known parameters are: {}; escape a password's `&` and `?`",
                PARAMETERS.join(", ")
            );
            let diagnostic =
                || Diagnostic::error(Code::InvalidSource, "the database's URL has an unknown parameter");
            if PARAMETERS.contains(&name.as_str()) {
                Ok((name, value))
            } else {
                Err(Error::usage(diagnostic().with_help(help)))
            }
        };
        pairs.map(pair).collect()
    }

    /// Returns a parameter's value. For PostgreSQL, falls back to the environment variable `variable`.
    fn parameter(&self, name: &str, variable: &str) -> Result<Option<String>> {
        let given = self.parameters()?.into_iter().rfind(|(known, _)| known == name);
        let fallback = std::env::var(variable).ok().filter(|value| !value.is_empty());
        let fallback = fallback.filter(|_| self.parts().is_ok_and(|(engine, _)| engine == Engine::Postgres));
        Ok(given.map(|(_, value)| self.value(value)).transpose()?.or(fallback))
    }

    pub fn address(&self) -> Result<Address> {
        let (engine, parts) = self.parts()?;
        if engine == Engine::Sqlite {
            let path = self.value(self.text.split_once("://").map_or("", |(_, path)| path))?;
            let file = Some(resolve(&path.replace("${", "$${"), &self.folder)?);
            return Ok(Address { engine, host: String::new(), port: 0, database: None, file });
        }
        let (server, database) = parts.place.split_once('/').unwrap_or((parts.place, ""));
        let server = self.value(server)?;
        let database = self.value(database)?;
        let (host, port) = match server.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port.to_owned())),
            _ => (server.as_str(), None),
        };
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let host = (self.parameter("socket", "")?.or(given(host.trim_matches(['[', ']']))))
            .map_or_else(|| self.parameter("host", "PGHOST"), |host| Ok(Some(host)))?
            .unwrap_or_else(|| "localhost".to_owned());
        let port = port.or(self.parameter("port", "PGPORT")?);
        let port =
            port.map_or(Some(if engine == Engine::Postgres { 5432 } else { 3306 }), |port| port.parse().ok());
        let Some(port) = port.filter(|_| !host.contains(['@', ',']) && !database.contains('@')) else {
            let diagnostic = Diagnostic::error(
                Code::InvalidSource,
                "the database's URL does not name one host and a port",
            );
            return Err(Error::usage(diagnostic.with_help(
                "write `user:${PASSWORD}@host:port/name`; a variable may hold one part, or the whole URL",
            )));
        };
        Ok(Address {
            engine,
            host,
            port,
            database: given(&database).or(self.parameter("dbname", "PGDATABASE")?),
            file: None,
        })
    }

    pub fn connection(&self) -> Result<Connection> {
        let address = self.address()?;
        let is_file = address.engine == Engine::Sqlite;
        let parameter = |name, variable| if is_file { Ok(None) } else { self.parameter(name, variable) };
        let credentials = self.parts()?.1.credentials.filter(|_| !is_file).unwrap_or_default();
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let part = |written| self.value(written).map(|value| Some(value).filter(|value| !value.is_empty()));
        let fallback = std::env::var("MYSQL_PWD").ok().filter(|_| address.engine == Engine::Mysql);
        let invalid = |name: &str, expected: &str| {
            let diagnostic = Diagnostic::error(
                Code::InvalidSource,
                format!("`{name}` in the database's URL cannot be read"),
            );
            Error::usage(diagnostic.with_help(format!("expected {expected}")))
        };
        let seconds = |name, variable, fallback| {
            let seconds = parameter(name, variable)?.map_or(Some(fallback), |text| text.parse::<u32>().ok());
            let seconds = seconds.ok_or_else(|| invalid(name, "a number of seconds, or 0 for no limit"))?;
            Result::<_>::Ok(Duration::from_secs(if seconds == 0 { 365 * 86_400 } else { seconds.into() }))
        };
        let mode = parameter("sslmode", "PGSSLMODE")?.map_or(Some(Mode::Prefer), |text| Mode::of(&text));
        let file =
            |name, variable| Result::<_>::Ok(parameter(name, variable)?.map(|path| self.folder.join(path)));
        let identity = match (file("sslcert", "PGSSLCERT")?, file("sslkey", "PGSSLKEY")?) {
            (Some(_), None) | (None, Some(_)) => return Err(invalid("sslcert", "it together with `sslkey`")),
            (certificate, key) => certificate.zip(key),
        };
        let needs_binding = match parameter("channel_binding", "PGCHANNELBINDING")?.as_deref() {
            Some("require") => true,
            None | Some("prefer" | "disable") => false,
            Some(_) => return Err(invalid("channel_binding", "disable, prefer or require")),
        };
        let row_security = match parameter("row_security", "")?.as_deref() {
            Some("on") => true,
            None | Some("off") => false,
            Some(_) => return Err(invalid("row_security", "on or off")),
        };
        if parameter("charset", "")?.is_some_and(|name| !name.to_ascii_lowercase().starts_with("utf8")) {
            return Err(invalid("charset", "utf8mb4, to which the server converts all text"));
        }
        let tls = Tls::new(
            mode.ok_or_else(|| invalid("sslmode", "disable, prefer, require, verify-ca or verify-full"))?,
            file("sslrootcert", "PGSSLROOTCERT")?,
            identity,
        );
        Ok(Connection {
            user: part(user)?.or(parameter("user", "PGUSER")?),
            password: part(password)?.or(parameter("password", "PGPASSWORD")?).or(fallback).map(Secret),
            tls,
            connect_timeout: seconds("connect_timeout", "PGCONNECT_TIMEOUT", 10)?,
            read_timeout: seconds("read_timeout", "", 300)?,
            options: parameter("options", "PGOPTIONS")?,
            application: parameter("application_name", "PGAPPNAME")?.unwrap_or_else(|| "ingestia".to_owned()),
            needs_binding,
            row_security,
            stop: Stop::default(),
            address,
        })
    }

    /// Returns the URL without a password, and with paths relative to `folder`. The executor expands variables itself.
    pub fn for_executor(&self, folder: &Path) -> Result<String> {
        match self.written.strip_prefix("${").and_then(|rest| rest.split_once('}')) {
            Some((_, "")) => Ok(self.written.clone()),
            _ => Ok(self.for_dictionary(None, folder)?.0),
        }
    }

    /// Returns the URL to write in a dictionary in `folder` that reads `database`. Also returns the variable that
    /// replaces a literal password, if there was one.
    pub fn for_dictionary(
        &self,
        database: Option<&str>,
        folder: &Path,
    ) -> Result<(String, Option<&'static str>)> {
        let (engine, parts) = self.parts()?;
        let relative = |written: &str| -> Result<String> {
            // Only the folders before the first variable can be rewritten.
            let variable = written.find("${").filter(|_| !self.is_expanded);
            let end =
                variable.map_or(written.len(), |at| written[..at].rfind('/').map_or(0, |slash| slash + 1));
            let path = Path::new(&written[..end]);
            let rest = &written[end..];
            let path = written_from(&self.folder.join(path), Some(folder).filter(|_| path.is_relative()))?;
            Ok(if rest.is_empty() { path } else { format!("{path}/{rest}") })
        };
        if engine == Engine::Sqlite {
            let path = self.text.split_once("://").map_or("", |(_, path)| path);
            let is_portable = path.starts_with(['/', '~', '$']);
            return Ok((
                format!("sqlite://{}", if is_portable { path.to_owned() } else { relative(path)? }),
                None,
            ));
        }
        let variable = if engine == Engine::Postgres { "PGPASSWORD" } else { "MYSQL_PWD" };
        let mut is_needed = false;
        let mut hidden = |password: &str| {
            let is_variable = !self.is_expanded
                && password
                    .strip_prefix("${")
                    .is_some_and(|rest| rest.find('}') == rest.len().checked_sub(1));
            is_needed |= !is_variable;
            if is_variable { password.to_owned() } else { format!("${{{variable}}}") }
        };
        let credentials = parts.credentials.map(|both| {
            match both.split_once(':').filter(|(_, password)| !password.is_empty()) {
                Some((user, password)) => format!("{user}:{}@", hidden(password)),
                None => format!("{both}@"),
            }
        });
        let mut parameters = Vec::new();
        for (name, value) in self.parameters()? {
            let value = match name.as_str() {
                "password" => hidden(value),
                "sslrootcert" | "sslcert" | "sslkey" if !value.starts_with('$') && value != "system" => {
                    relative(value)?
                }
                _ => value.to_owned(),
            };
            parameters.push(format!("{}{name}={value}", if parameters.is_empty() { '?' } else { '&' }));
        }
        let escaped = |name| percent_encoding::utf8_percent_encode(name, NAME).to_string();
        let place = database.map_or(parts.place.to_owned(), |name| {
            format!("{}/{}", parts.place.split('/').next().unwrap_or_default(), escaped(name))
        });
        let url =
            format!("{}://{}{place}{}", parts.scheme, credentials.unwrap_or_default(), parameters.concat());
        Ok((url, is_needed.then_some(variable)))
    }
}

const NAME: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'_').remove(b'-');

fn read(text: &str) -> Result<String> {
    Ok(expand(text, |name| std::env::var(name).ok())?)
}

impl Address {
    /// Returns the database's OpenLineage namespace.
    pub fn namespace(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        match (self.engine, &self.file) {
            (_, Some(file)) => format!("sqlite://{}", slashed(file)),
            (Engine::Postgres, _) => format!("postgres://{host}:{}", self.port),
            _ => format!("mysql://{host}:{}", self.port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.namespace())?;
        self.database.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::find(text, Path::new("/d"), &Settings::default()).unwrap()
    }

    #[test]
    fn a_url_is_taken_apart_whatever_its_password_holds() {
        let connection = url("postgresql+psycopg://me%40corp:p@s/s?#@[::1]:6432/my%20shop?sslmode=require")
            .connection()
            .unwrap();
        assert_eq!(connection.address.to_string(), "postgres://[::1]:6432/my shop");
        assert_eq!(
            (connection.user.as_deref(), connection.password.as_ref().map(|it| &*it.0)),
            (Some("me@corp"), Some("p@s/s?#"))
        );
        assert!(!format!("{connection:?}").contains("p@s"));
        assert_eq!(url("mariadb://db/shop").address().unwrap().to_string(), "mysql://db:3306/shop");
        assert_eq!(url("sqlite://../a.db").address().unwrap().namespace(), "sqlite:///a.db");
    }

    #[test]
    fn a_url_that_cannot_be_read_is_never_quoted() {
        for text in [
            "mysql://me:12/hunter2@db/shop",
            "mysql://me:hunter2/shop",
            "mysql://db/shop?password=a&hunter2=b",
        ] {
            assert!(!url(text).connection().unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn a_variable_inside_a_path_is_left_to_the_executor() {
        let sent = |text| url(text).for_executor(Path::new("/d/out")).unwrap();
        assert_eq!(sent("sqlite://data/shop-${STAGE}.db"), "sqlite://../data/shop-${STAGE}.db");
        assert_eq!(sent("sqlite://data/$${x}.db"), "sqlite://../data/$${x}.db");
        assert_eq!(
            sent("postgres://db/x?sslrootcert=ca-${STAGE}.pem"),
            "postgres://db/x?sslrootcert=../ca-${STAGE}.pem"
        );
    }

    #[test]
    fn a_dictionary_gets_no_password() {
        let written = |text| url(text).for_dictionary(Some("a b"), Path::new("/d/out")).unwrap();
        assert_eq!(
            written("mysql://me:hunter2@db"),
            ("mysql://me:${MYSQL_PWD}@db/a%20b".to_owned(), Some("MYSQL_PWD"))
        );
        assert_eq!(
            written("postgres://me:${PW}@db/x?sslmode=require").0,
            "postgres://me:${PW}@db/a%20b?sslmode=require"
        );
        assert_eq!(
            written("postgres://db/x?password=hunter2").0,
            "postgres://db/a%20b?password=${PGPASSWORD}"
        );
    }
}
