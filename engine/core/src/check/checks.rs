//! Checks the keys that rules and constraints share: the name, `severity`, `where`, `max_failures` and `active`.

use std::collections::HashMap;

use super::columns::Columns;
use super::names;
use super::{bind_condition, expr_error_at, parse};
use crate::diagnostic::{Code, Diagnostic, Level};
use crate::dictionary::{Common, text};
use crate::document::{Cursor, Place};
use crate::expr::{self, Ast, Expr, Span};
use crate::plan::{Check, Limit, Severity, TableRef, Test};
use crate::suggest::code;
use crate::text::fold;

/// Collects a table's checks.
pub(super) struct CheckBuilder<'a> {
    pub columns: &'a Columns<'a>,
    pub table: &'a TableRef,
    pub diagnostics: &'a mut Vec<Diagnostic>,
    pub planned: Vec<(Check, Place)>,
    /// False if an invalid constraint may have been meant as the primary key.
    pub key_is_known: bool,
    names: HashMap<String, Place>,
}

impl<'a> CheckBuilder<'a> {
    pub fn new(columns: &'a Columns<'a>, table: &'a TableRef, diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        Self { columns, table, diagnostics, planned: Vec::new(), key_is_known: true, names: HashMap::new() }
    }

    /// Plans the rule or constraint at `at`. An inactive one is still checked, but its errors become warnings.
    pub fn add(&mut self, name: &str, at: Cursor, test: impl FnOnce(&mut Self) -> Option<Test>) {
        let (common, earlier): (Common, _) = (at.read(), self.diagnostics.len());
        let test = test(self);
        let filter = common.filter.as_ref().and_then(|text| self.condition(text, at.get("where")));
        let severity = common.severity.unwrap_or(Severity::Error);
        let counts_rows = !matches!(test, Some(Test::Whole { .. }));
        let max_failures = common.max_failures.filter(|_| counts_rows).and_then(|text| self.limit(&text, at));
        if common.active == Some(false) {
            self.diagnostics[earlier..].iter_mut().for_each(|diagnostic| diagnostic.level = Level::Warning);
            return;
        }
        self.register_name(name, at);
        if let Some(test) = test {
            let description = text(&common.description);
            self.planned.push((
                Check { name: name.to_owned(), severity, description, filter, max_failures, test },
                at.name(),
            ));
        }
    }

    fn register_name(&mut self, name: &str, at: Cursor) {
        let is_primary_key = at.get("type").scalar().is_some_and(|(_, kind)| kind == "primary_key");
        self.diagnostics.extend(names::rule(name, is_primary_key, &at.name()));
        if let Some(first) = self.names.insert(fold(name), at.name()) {
            let message =
                format!("{} has another rule or constraint called {}", code(&self.table.name), code(name));
            let help = format!("rename this one, or that at {first}");
            self.diagnostics.push(at.name().error(Code::DuplicateName, message).with_help(help));
        }
    }

    fn limit(&mut self, text: &str, rule: Cursor) -> Option<Limit> {
        let limit = limit(text, "max_failures", rule, self.diagnostics);
        let at = rule.get("max_failures");
        if limit.is_some_and(|limit| limit != Limit::Rows(0))
            && rule.get("severity").scalar().is_none_or(|(_, severity)| severity == "ERROR")
        {
            let diagnostic = at.name().warning(
                Code::NoEffect,
                "at severity ERROR one failure rejects the run, whatever `max_failures` says",
            );
            self.diagnostics.push(diagnostic.with_help("set `severity` to QUARANTINE, SKIP or WARN"));
        }
        limit
    }

    /// A condition that the user wrote at `at`.
    pub fn condition(&mut self, text: &str, at: Cursor) -> Option<Expr> {
        let ast = parse(text, at, self.diagnostics)?;
        self.check_names(&ast, |span| at.within(span))
            .then(|| bind_condition(&ast, &self.columns.scope, at, self.diagnostics))?
    }

    /// Binds a condition that was generated from params. Any error points at `blame`.
    pub fn generated(&mut self, sql: &str, blame: Cursor) -> Option<Expr> {
        let refuse = |error| expr_error_at(&blame.place(), Code::InvalidRule, error);
        let ast = expr::parse(sql).map_err(|error| self.diagnostics.push(refuse(error))).ok()?;
        let bound = self
            .check_names(&ast, |_| blame.place())
            .then(|| expr::bind_condition(&ast, &self.columns.scope))?;
        bound.map_err(|error| self.diagnostics.push(refuse(error))).ok()
    }

    /// Returns whether all names are known. Reports every unknown one, whereas binding stops at the first.
    pub fn check_names(&mut self, ast: &Ast, place: impl Fn(Span) -> Place) -> bool {
        let unknown: Vec<_> =
            ast.names().into_iter().filter(|(name, _)| self.columns.index(name).is_none()).collect();
        for (name, span) in &unknown {
            self.columns.find(name, &place(span.clone()), self.diagnostics);
        }
        unknown.is_empty()
    }
}

/// Reports the `required` keys that a rule or constraint lacks, and the `forbidden` keys that it has.
pub(super) fn check_keys(
    at: Cursor,
    required: &[&str],
    forbidden: &[&str],
    diagnostics: &mut Vec<Diagnostic>,
) {
    let kind = at.get("type").scalar().map_or("", |(_, kind)| kind);
    let missing: Vec<_> = required.iter().filter(|key| !at.get(key).is_given()).collect();
    let mut misplaced = forbidden.iter().filter(|key| at.get(key).is_given()).peekable();
    // A key that is refused or unknown was most likely meant as the missing one.
    if misplaced.peek().is_none() && !at.entries().any(|(_, at)| at.is_invalid()) {
        let lacks = |key| {
            at.name().error(Code::MissingKey, format!("type `{kind}` needs `{key}`")).with_help("add it")
        };
        diagnostics.extend(missing.iter().map(lacks));
    }
    let help = missing.first().map_or("remove it".to_owned(), |key| format!("it takes `{key}`"));
    let refuse =
        |key: &&str| at.get(key).name().error(Code::UnknownKey, format!("type `{kind}` takes no `{key}`"));
    diagnostics.extend(misplaced.map(|key| refuse(key).with_help(&help)));
}

/// Parses the count or percentage that `parent` has under `key`.
pub(super) fn limit(
    text: &str,
    key: &str,
    parent: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Limit> {
    let limit = parse_limit(text.trim());
    if limit.is_none() {
        let diagnostic =
            parent.get(key).error(Code::InvalidValue, format!("`{key}` cannot be {}", code(text)));
        diagnostics.push(
            diagnostic.with_help("expected a count such as `10`, or a share up to `100%` such as `0.5%`"),
        );
    }
    limit
}

fn parse_limit(text: &str) -> Option<Limit> {
    const DECIMALS: usize = 7;
    let Some(share) = text.strip_suffix('%').map(str::trim_end) else {
        return text.parse().ok().map(Limit::Rows);
    };
    let (whole, fraction) = share.split_once('.').unwrap_or((share, ""));
    let exact = fraction.len() <= DECIMALS && share.contains(|c: char| c.is_ascii_digit());
    let parts: u64 = format!("{whole}{fraction:0<DECIMALS$}").parse().ok()?;
    (exact && parts <= Limit::WHOLE).then_some(Limit::Share(parts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_exact() {
        assert_eq!(parse_limit("12"), Some(Limit::Rows(12)));
        for (text, parts) in [("0.1%", 1_000_000), (".5 %", 5_000_000), ("100%", Limit::WHOLE), ("0%", 0)] {
            assert_eq!(parse_limit(text), Some(Limit::Share(parts)), "{text}");
        }
        for text in ["0.5", "-1", "101%", "%", ".%", "-1%", "0,5%", "0.00000001%", "1e2%"] {
            assert_eq!(parse_limit(text), None, "{text}");
        }
    }
}
