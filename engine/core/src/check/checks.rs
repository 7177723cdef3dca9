//! What rules and constraints share: a name, a severity, `where`, `max_failures` and `active`.

use std::collections::HashMap;

use super::columns::Columns;
use super::names;
use super::{bind_condition, explained, parse};
use crate::diagnostic::{Code, Diagnostic, Level};
use crate::dictionary::{Common, text};
use crate::document::{At, Place};
use crate::expr::{self, Ast, Expr, Span};
use crate::plan::{Check, Limit, Severity, TableRef, Test};
use crate::suggest::code;
use crate::text::fold;

/// Collects a table's checks.
pub(super) struct Checks<'a> {
    pub columns: &'a Columns<'a>,
    pub table: &'a TableRef,
    pub faults: &'a mut Vec<Diagnostic>,
    pub planned: Vec<(Check, Place)>,
    /// False when a constraint that may have been meant as the key is faulty.
    pub key_is_known: bool,
    names: HashMap<String, Place>,
}

impl<'a> Checks<'a> {
    pub fn new(columns: &'a Columns<'a>, table: &'a TableRef, faults: &'a mut Vec<Diagnostic>) -> Self {
        Self { columns, table, faults, planned: Vec::new(), key_is_known: true, names: HashMap::new() }
    }

    /// Plans the rule or constraint at `at`. One that is switched off is checked too, but can only warn.
    pub fn add(&mut self, name: &str, at: At, test: impl FnOnce(&mut Self) -> Option<Test>) {
        let (common, earlier): (Common, _) = (at.read(), self.faults.len());
        let test = test(self);
        let filter = common.filter.as_ref().and_then(|text| self.condition(text, at.get("where")));
        let severity = common.severity.unwrap_or(Severity::Error);
        let counts_rows = !matches!(test, Some(Test::Whole { .. }));
        let max_failures = common.max_failures.filter(|_| counts_rows).and_then(|text| self.limit(&text, at));
        if common.active == Some(false) {
            self.faults[earlier..].iter_mut().for_each(|fault| fault.level = Level::Warning);
            return;
        }
        self.claim(name, at);
        if let Some(test) = test {
            let description = text(&common.description);
            self.planned.push((
                Check { name: name.to_owned(), severity, description, filter, max_failures, test },
                at.name(),
            ));
        }
    }

    fn claim(&mut self, name: &str, at: At) {
        let is_primary_key = at.get("type").scalar().is_some_and(|(_, kind)| kind == "primary_key");
        self.faults.extend(names::rule(name, is_primary_key, &at.name()));
        if let Some(first) = self.names.insert(fold(name), at.name()) {
            let message =
                format!("{} has another rule or constraint called {}", code(&self.table.name), code(name));
            let help = format!("rename this one, or that at {first}");
            self.faults.push(at.name().error(Code::DuplicateName, message).with_help(help));
        }
    }

    fn limit(&mut self, text: &str, rule: At) -> Option<Limit> {
        let (limit, at) = (limit(text, "max_failures", rule, self.faults), rule.get("max_failures"));
        if limit.is_some_and(|limit| limit != Limit::Rows(0))
            && rule.get("severity").scalar().is_none_or(|(_, severity)| severity == "ERROR")
        {
            let fault = at.name().warning(
                Code::NoEffect,
                "at severity ERROR one failure rejects the run, whatever `max_failures` says",
            );
            self.faults.push(fault.with_help("set `severity` to QUARANTINE, SKIP or WARN"));
        }
        limit
    }

    /// A condition that the user wrote at `at`.
    pub fn condition(&mut self, text: &str, at: At) -> Option<Expr> {
        let ast = parse(text, at, self.faults)?;
        self.knows_names(&ast, |span| at.within(span))
            .then(|| bind_condition(&ast, &self.columns.scope, at, self.faults))?
    }

    /// A condition that was written out from params, of which `blame` answers for any fault.
    pub fn generated(&mut self, sql: &str, blame: At) -> Option<Expr> {
        let refuse = |error| explained(&blame.place(), Code::InvalidRule, error);
        let ast = expr::parse(sql).map_err(|error| self.faults.push(refuse(error))).ok()?;
        let bound = self
            .knows_names(&ast, |_| blame.place())
            .then(|| expr::bind_condition(&ast, &self.columns.scope))?;
        bound.map_err(|error| self.faults.push(refuse(error))).ok()
    }

    /// Reports every unknown name, where binding would stop at the first.
    pub fn knows_names(&mut self, ast: &Ast, place: impl Fn(Span) -> Place) -> bool {
        let unknown: Vec<_> =
            ast.names().into_iter().filter(|(name, _)| self.columns.index(name).is_none()).collect();
        for (name, span) in &unknown {
            self.columns.find(name, &place(span.clone()), self.faults);
        }
        unknown.is_empty()
    }
}

/// Reports the keys that a rule or constraint of this type needs and lacks, or has no use for.
pub(super) fn check_keys(at: At, needed: &[&str], foreign: &[&str], faults: &mut Vec<Diagnostic>) {
    let kind = at.get("type").scalar().map_or("", |(_, kind)| kind);
    let missing: Vec<_> = needed.iter().filter(|key| !at.get(key).is_given()).collect();
    let mut misplaced = foreign.iter().filter(|key| at.get(key).is_given()).peekable();
    // A key that is refused or unknown was most likely meant as the missing one.
    if misplaced.peek().is_none() && !at.entries().any(|(_, at)| at.is_faulty()) {
        let lacks = |key| {
            at.name().error(Code::MissingKey, format!("type `{kind}` needs `{key}`")).with_help("add it")
        };
        faults.extend(missing.iter().map(lacks));
    }
    let help = missing.first().map_or("remove it".to_owned(), |key| format!("it takes `{key}`"));
    let refuse =
        |key: &&str| at.get(key).name().error(Code::UnknownKey, format!("type `{kind}` takes no `{key}`"));
    faults.extend(misplaced.map(|key| refuse(key).with_help(&help)));
}

/// The count or share that `parent` has under `key`.
pub(super) fn limit(text: &str, key: &str, parent: At, faults: &mut Vec<Diagnostic>) -> Option<Limit> {
    let limit = parse_limit(text.trim());
    if limit.is_none() {
        let fault = parent.get(key).error(Code::InvalidValue, format!("`{key}` cannot be {}", code(text)));
        faults.push(fault.with_help("expected a count such as `10`, or a share up to `100%` such as `0.5%`"));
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
