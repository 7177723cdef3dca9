//! Splits URLs, and tells which kind of storage or database a scheme names.

/// The scheme of a URL, such as `s3`. None for a plain path.
pub fn scheme(path: &str) -> Option<&str> {
    let (scheme, _) = path.split_once("://")?;
    let fits = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    (scheme.len() > 1 && scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && scheme.chars().all(fits))
        .then_some(scheme)
}

/// The kinds of storage that a path or URL can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Local,
    S3,
    Azure,
    Gcs,
    Web,
}

impl Service {
    /// The storage that a path or URL names, or None for an unsupported scheme.
    pub fn of(path: &str) -> Option<Self> {
        match scheme(path).map(str::to_ascii_lowercase).as_deref() {
            None | Some("file") => Some(Self::Local),
            Some("s3" | "s3a") => Some(Self::S3),
            Some("az" | "azure" | "abfs" | "abfss" | "wasb" | "wasbs") => Some(Self::Azure),
            Some("gs" | "gcs") => Some(Self::Gcs),
            Some("http" | "https") => Some(Self::Web),
            Some(_) => None,
        }
    }
}

/// A supported database system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MySQL or MariaDB.
    Mysql,
    Sqlite,
}

impl Engine {
    /// Parses a URL scheme. JDBC and SQLAlchemy schemes, such as `postgresql+psycopg`, are accepted too.
    pub fn of(scheme: &str) -> Option<Self> {
        match scheme.to_ascii_lowercase().trim_start_matches("jdbc:").split('+').next()? {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::Mysql),
            "sqlite" | "sqlite3" => Some(Self::Sqlite),
            _ => None,
        }
    }
}

/// A URL split into its scheme, its user and password, its host and path (`place`), and its query parameters.
#[derive(Clone, Copy)]
pub struct UrlParts<'a> {
    pub scheme: &'a str,
    pub credentials: Option<&'a str>,
    pub place: &'a str,
    pub parameters: Option<&'a str>,
}

impl<'a> UrlParts<'a> {
    /// Splits a URL. A password may contain an unescaped `@`, `/` or `?`, so it ends at the last `@` before the
    /// parameters.
    pub fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let starts_parameter = |at: &usize| {
            let name = rest[at + 1..].split_once('=').map(|(name, _)| name);
            name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)))
        };
        let end = rest.match_indices('?').map(|(at, _)| at).find(starts_parameter).unwrap_or(rest.len());
        // Without a password before it, an `@` after the host is part of the path.
        let is_in_path = |at: &usize| {
            rest[..*at].split_once('/').is_some_and(|(host, _)| {
                host.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
                    || host.contains('@') && Engine::of(scheme).is_none()
            })
        };
        let at = rest[..end].rmatch_indices('@').map(|(at, _)| at).find(|at| !is_in_path(at));
        let (credentials, rest) = at.map_or((None, rest), |at| (Some(&rest[..at]), &rest[at + 1..]));
        let (place, parameters) =
            rest.split_once('?').map_or((rest, None), |(place, rest)| (place, Some(rest)));
        Some(Self { scheme, credentials, place, parameters })
    }
}
