//! Checks paths and database URLs as users write them, and expands their `${NAME}` variables.

use crate::diagnostic::{Code, Diagnostic};
use crate::document::Cursor;
use crate::suggest::code;
use crate::url::{Engine, Service, UrlParts, scheme};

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

/// Like [`Service::of`], with an error. It quotes only the scheme, as the rest may contain credentials.
pub fn service(path: &str) -> PathResult<Service> {
    Service::of(path).ok_or_else(|| {
        let scheme = scheme(path).unwrap_or_default().to_ascii_lowercase();
        let help = "use a local path, or `s3://`, `abfss://`, `az://`, `gs://` or `https://`; a database goes in `source.database`";
        Diagnostic::error(Code::InvalidPath, format!("`{scheme}://` is not a supported kind of storage"))
            .with_help(help)
            .into()
    })
}

pub fn unknown_url() -> Diagnostic {
    Diagnostic::error(Code::InvalidSource, "this is not the URL of a supported database").with_help(
        "write `postgres://user:${PASSWORD}@host/name`, `mysql://…`, `mariadb://…` or `sqlite://path`",
    )
}

/// Whether `source.database` names one of the project's connections.
pub fn is_name(written: &str) -> bool {
    !written.is_empty() && written.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

/// Checks a database URL as far as is possible without reading the environment.
pub(crate) fn url_diagnostic(written: &str, at: Cursor) -> Option<Diagnostic> {
    if let Err(diagnostic) = check(written) {
        return Some(at.place().locate(*diagnostic));
    }
    match UrlParts::of(written) {
        _ if written.starts_with("${") => None,
        Some(url) if Engine::of(url.scheme).is_some() => {
            let in_parameters =
                url.parameters.and_then(|all| all.split('&').find_map(|one| one.strip_prefix("password=")));
            let password = url.credentials.and_then(|both| Some(both.split_once(':')?.1)).or(in_parameters);
            password.filter(|password| !password.is_empty() && !password.contains("${")).map(|_| {
                let diagnostic =
                    at.warning(Code::PasswordInFile, "the database's password is written in this file");
                diagnostic.with_help("write `${NAME}` in its place, and set that variable")
            })
        }
        // Omit the snippet: the URL cannot be parsed, so its password cannot be masked.
        _ => Some(Diagnostic { snippet: None, length: None, ..at.place().locate(unknown_url()) }),
    }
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
