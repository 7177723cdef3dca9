//! Parses paths as users write them: `${NAME}` variables, URLs, and a table's location below the lake.

use crate::diagnostic::{Code, Diagnostic};
use crate::suggest::code;

type PathResult<T> = Result<T, Box<Diagnostic>>;

/// Replaces each `${NAME}` with the result of `read`. `$${` is an escape for a literal `${`.
pub fn expand(written: &str, read: impl Fn(&str) -> Option<String>) -> PathResult<String> {
    let mut done = String::new();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once("${") {
        done += before;
        if before.ends_with('$') {
            done.push('{');
            rest = after;
            continue;
        }
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            let diagnostic =
                Diagnostic::error(Code::InvalidPath, "`${` is not followed by a variable's name and `}`");
            return Err(diagnostic
                .with_help("write `${NAME}`, with letters, digits and `_`; or `$${` for the text `${`")
                .into());
        };
        // An empty value would turn `${ROOT}/sales` into a folder at the top of the disk.
        let Some(value) = read(name).filter(|value| !value.is_empty()) else {
            let message = format!("the environment variable {name} is not set, or is empty");
            return Err(Diagnostic::error(Code::UnsetVariable, message)
                .with_help(format!("set {name}"))
                .into());
        };
        done += &value;
        rest = after;
    }
    Ok(done + rest)
}

/// Checks a path as far as is possible without reading the environment.
pub fn check(written: &str) -> PathResult<()> {
    if written.trim().is_empty() {
        return Err(Diagnostic::error(Code::InvalidPath, "the path is empty")
            .with_help("give one, or remove the key")
            .into());
    }
    if written.contains(char::is_control) {
        let diagnostic = Diagnostic::error(Code::InvalidPath, "the path holds a control character");
        return Err(diagnostic
            .with_help("inside double quotes a backslash starts an escape; write folders with `/`")
            .into());
    }
    expand(written, |_| Some("name".to_owned())).map(drop)
}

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

/// Returns the kind of storage that a path names. The error quotes only the scheme, as the rest may contain
/// credentials.
pub fn service(path: &str) -> PathResult<Service> {
    Ok(match scheme(path).map(str::to_ascii_lowercase).as_deref() {
        None | Some("file") => Service::Local,
        Some("s3" | "s3a") => Service::S3,
        Some("az" | "azure" | "abfs" | "abfss" | "wasb" | "wasbs") => Service::Azure,
        Some("gs" | "gcs") => Service::Gcs,
        Some("http" | "https") => Service::Web,
        Some(other) => {
            let help = "use a local path, or `s3://`, `abfss://`, `az://`, `gs://` or `https://`; a database goes in `source.database`";
            let diagnostic = Diagnostic::error(
                Code::InvalidPath,
                format!("`{other}://` is not a supported kind of storage"),
            );
            return Err(diagnostic.with_help(help).into());
        }
    })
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
                    || host.contains('@') && !is_database(scheme)
            })
        };
        let at = rest[..end].rmatch_indices('@').map(|(at, _)| at).find(|at| !is_in_path(at));
        let (credentials, rest) = at.map_or((None, rest), |at| (Some(&rest[..at]), &rest[at + 1..]));
        let (place, parameters) =
            rest.split_once('?').map_or((rest, None), |(place, rest)| (place, Some(rest)));
        Some(Self { scheme, credentials, place, parameters })
    }
}

fn is_database(scheme: &str) -> bool {
    super::database::Engine::of(scheme).is_some()
}

/// Splits a `table.location` into folder names, and rejects one that is not strictly below the lake root.
pub fn below_lake(location: &str) -> PathResult<Vec<&str>> {
    let folders: Vec<_> = location.split(['/', '\\']).filter(|folder| !matches!(*folder, "" | ".")).collect();
    let problem = if location.starts_with(['/', '\\', '~']) || location.contains(':') {
        "is not a relative path".to_owned()
    } else if folders.contains(&"..") {
        "may not hold `..`".to_owned()
    } else if folders.is_empty() {
        "is the lake itself".to_owned()
    } else if let Some(own) = folders.iter().find(|folder| is_reserved_folder(folder)) {
        format!("passes through {}, which is a folder name reserved inside tables", code(own))
    } else {
        return Ok(folders);
    };
    let diagnostic = Diagnostic::error(Code::InvalidLocation, format!("`location` {problem}"));
    Err(diagnostic
        .with_help("name a folder below the lake, such as `sales/orders`; `--lake` moves the lake itself")
        .into())
}

/// Whether this is the name of a folder inside a Delta table.
pub fn is_reserved_folder(name: &str) -> bool {
    ["_delta_log", "_change_data", "_ingestia"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_read_once_and_must_be_set() {
        let read = |name: &str| {
            [("A", "${B}"), ("E", "")].iter().find(|set| set.0 == name).map(|set| set.1.to_owned())
        };
        assert_eq!(expand("x/${A}/$${A}/$y", read).unwrap(), "x/${B}/${A}/$y");
        for (written, code) in [
            ("${B}", "unset_variable"),
            ("${E}", "unset_variable"),
            ("${A", "invalid_path"),
            ("${A:-x}", "invalid_path"),
            ("${}", "invalid_path"),
        ] {
            assert_eq!(expand(written, read).unwrap_err().code, code, "{written}");
        }
    }

    #[test]
    fn a_location_stays_below_the_lake() {
        assert_eq!(below_lake("./a//b\\c/").unwrap(), ["a", "b", "c"]);
        for location in ["/a", "a/../..", "a\\..\\b", ".", "C:/a", "s3://b/a", "t/_delta_log", "~/a"] {
            assert!(below_lake(location).is_err(), "{location}");
        }
    }
}
