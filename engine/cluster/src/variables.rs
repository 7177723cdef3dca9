//! Finds the environment variables that a job would make an executor read, and checks them against `--allow-env`.

use std::cell::RefCell;

use globset::{Glob, GlobSet};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::paths::expand;
use ingestia_core::plan::{Extract, Plan};
use ingestia_core::suggest::code;
use ingestia_core::url::{Engine, UrlParts};
use ingestia_project::project::Table;
use ingestia_sources::database::attached_paths;
use percent_encoding::percent_decode_str;

/// The names and globs that an executor was given with `--allow-env`.
pub(super) struct AllowedVariables(GlobSet);

impl AllowedVariables {
    /// The error never quotes a pattern, which may be a `NAME=value` by mistake.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let glob = |pattern: &String| {
            Glob::new(pattern).ok().filter(|_| !pattern.is_empty() && !pattern.contains('='))
        };
        let globs: Option<Vec<_>> = patterns.iter().map(glob).collect();
        globs.and_then(|globs| GlobSet::new(globs).ok()).map(Self).ok_or_else(|| {
            let diagnostic =
                Diagnostic::error(Code::Usage, "--allow-env takes a variable's name, or a glob of names");
            Error::usage(
                diagnostic.with_help("write `--allow-env SALT` or `--allow-env 'SHOP_*'`, with no value"),
            )
        })
    }

    /// Fails if any of the names is not allowed. The result does not reveal whether a variable is set.
    pub fn check(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let refusal = |name: &str| {
            let message =
                format!("the job needs the environment variable {}, which is not allowed", code(name));
            Diagnostic::error(Code::VariableNotAllowed, message)
                .with_help(format!("start every executor with `--allow-env {name}`"))
        };
        let refused = names.into_iter().filter(|name| !self.0.is_match(name.as_ref()));
        let diagnostics = Vec::from_iter(refused.map(|name| refusal(name.as_ref())));
        if diagnostics.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, diagnostics)) }
    }

    /// Checks every variable that a table uses. The names come from the executor's own parse of the dictionary, because
    /// the driver's list is not trusted.
    pub fn check_table(&self, table: &Table) -> Result<()> {
        let url = table.checked().connection.as_ref().map(|url| url.0.trim());
        let mut names = Plan::clone(table.plan()).forgo_secrets();
        let source = &table.plan().source;
        let attached = match source.database.as_ref().map(|database| &database.extract) {
            Some(Extract::Query(query)) => attached_paths(query),
            _ => Vec::new(),
        };
        for path in source.path.iter().chain(&attached) {
            names.extend(variables_in(path)?);
        }
        names.extend(variables_in_url(url.unwrap_or_default())?);
        self.check(names)?;
        // Without this check, a job could send the default password to any host, by omitting the password from its
        // URL.
        self.check(url.and_then(default_password_variable).filter(|name| std::env::var_os(name).is_some()))
    }
}

fn variables_in(text: &str) -> Result<Vec<String>> {
    let names = RefCell::new(Vec::new());
    expand(text, |name| {
        names.borrow_mut().push(name.to_owned());
        Some(name.to_owned())
    })?;
    Ok(names.into_inner())
}

/// A URL is percent-decoded before its variables are expanded, unless it starts with a variable.
fn variables_in_url(url: &str) -> Result<Vec<String>> {
    if url.starts_with("${") {
        variables_in(url)
    } else {
        variables_in(&percent_decode_str(url).decode_utf8_lossy())
    }
}

/// Returns the variable that supplies the password if a database URL has none.
fn default_password_variable(url: &str) -> Option<&'static str> {
    let read = url.starts_with("${").then(|| expand(url, |name| std::env::var(name).ok()).ok()).flatten();
    let parts = UrlParts::of(read.as_deref().unwrap_or(url))?;
    let after_user = parts.credentials.and_then(|both| both.split_once(':')).map(|(_, password)| password);
    let has_own = after_user.is_some_and(|password| !password.is_empty())
        || parts.parameters.is_some_and(|all| all.split('&').any(|pair| pair.starts_with("password=")));
    match Engine::of(parts.scheme).filter(|_| !has_own)? {
        Engine::Postgres => Some("PGPASSWORD"),
        Engine::Mysql => Some("MYSQL_PWD"),
        Engine::Sqlite => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_are_allowed_and_a_value_is_not_quoted() {
        let allowed = AllowedVariables::new(&["SALT".to_owned(), "SHOP_*".to_owned()]).unwrap();
        assert!(allowed.check(["SALT", "SHOP_URL"]).is_ok());
        for name in ["SALTY", "salt", "MY_SHOP_URL", ""] {
            assert!(allowed.check([name]).unwrap_err().has_code(Code::VariableNotAllowed), "{name}");
        }
        for pattern in ["", "SALT=hunter2", "[hunter2"] {
            let refusal = AllowedVariables::new(&[pattern.to_owned()]).err().unwrap();
            assert!(!format!("{refusal:?}").contains("hunter2"));
        }
    }

    #[test]
    fn every_variable_of_a_url_is_found() {
        for (url, names, usual) in [
            ("postgres://${A}:${B}@h/d?options=${C}", "A B C", None),
            ("postgres://u@h/%24%7BA%7D", "A", Some("PGPASSWORD")),
            ("postgres://u@h/d?password=${A}", "A", None),
            ("mysql://u:@h/$${A}", "", Some("MYSQL_PWD")),
            ("sqlite://${A}/a.db", "A", None),
            ("${INGESTIA_UNSET}%24${B}", "INGESTIA_UNSET B", None),
        ] {
            assert_eq!(
                (&*variables_in_url(url).unwrap().join(" "), default_password_variable(url)),
                (names, usual),
                "{url}"
            );
        }
    }
}
