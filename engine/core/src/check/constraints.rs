//! Plans constraints as checks. Columns with `key: true` add a primary key check.

use super::checks::{self, CheckBuilder};
use super::integrity::IntegrityRef;
use super::names;
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{Constraint, ConstraintType, Dictionary, Reference, Text, text, texts};
use crate::document::Cursor;
use crate::plan::{Check, Severity, TableRef, Test};
use crate::suggest::{code, list};

/// Reports the errors in a constraint that do not depend on the table.
pub(super) fn check_keys(constraint: &Constraint, at: Cursor, diagnostics: &mut Vec<Diagnostic>) {
    let (required, forbidden): (&[&str], &[&str]) = match constraint.kind {
        Some(ConstraintType::PrimaryKey | ConstraintType::Unique) => {
            (&["columns"], &["reference", "check_expr"])
        }
        Some(ConstraintType::ForeignKey) => (&["columns", "reference"], &["check_expr"]),
        Some(ConstraintType::Check) => (&["check_expr"], &["columns", "reference"]),
        Some(ConstraintType::Structure) => {
            (&[], &["columns", "reference", "check_expr", "where", "max_failures"])
        }
        None => return,
    };
    checks::check_keys(at, required, forbidden, diagnostics);
    let drops_rows =
        at.get("severity").scalar().is_some_and(|(_, severity)| matches!(severity, "QUARANTINE" | "SKIP"));
    if constraint.kind == Some(ConstraintType::Structure) && drops_rows {
        let diagnostic =
            at.get("severity").error(Code::InvalidConstraint, "`structure` applies to a file, not its rows");
        diagnostics.push(diagnostic.with_help("expected `ERROR` or `WARN`"));
    }
    let Some(reference) = &constraint.reference else { return };
    let at = at.get("reference");
    for (key, name) in
        [("catalog", &reference.catalog), ("schema", &reference.schema), ("table", &reference.table)]
    {
        let diagnostic = name.as_ref().and_then(|name| names::folder(key, name, &at.get(key).place()));
        diagnostics.extend(diagnostic.map(|diagnostic| {
            diagnostic.with_help("give `catalog`, `schema` and `table` each under its own key")
        }));
    }
    if let (Some(own), Some(theirs)) = (&constraint.columns, &reference.columns)
        && own.len() != theirs.len()
    {
        let message = format!(
            "the foreign key and its reference differ in their number of columns: {} and {}",
            own.len(),
            theirs.len()
        );
        diagnostics.push(
            at.get("columns")
                .error(Code::InvalidConstraint, message)
                .with_help("list one referenced column for each"),
        );
    }
}

impl CheckBuilder<'_> {
    pub fn add_constraints(&mut self, dictionary: &Dictionary, at: Cursor, shared: &IntegrityRef) {
        self.key_is_known &= !at.is_invalid() && at.entries().all(|(_, at)| !at.is_invalid());
        for (name, constraint) in dictionary.constraints.iter().flatten() {
            let at = at.get(name);
            if constraint.tables.is_some() {
                let diagnostic = at
                    .get("tables")
                    .name()
                    .error(Code::UnknownKey, "`tables` is for an integrity dictionary");
                self.diagnostics
                    .push(diagnostic.with_help("remove it; here a constraint applies to this table alone"));
            }
            self.add(name, at, |checks| {
                check_keys(constraint, at, checks.diagnostics);
                checks.constraint(constraint, at)
            });
        }
        if let IntegrityRef::Some(integrity) = shared {
            let earlier = self.diagnostics.len();
            for (name, constraint) in integrity.written.constraints.iter().flatten() {
                let at = integrity.at().get("constraints").get(name);
                let listed = |tables: &Vec<Text>| tables.iter().any(|name| self.table.is_called(name));
                if constraint.tables.as_ref().is_none_or(listed) && !at.get("tables").is_invalid() {
                    self.add(name, at, |checks| checks.constraint(constraint, at));
                }
            }
            for diagnostic in
                self.diagnostics[earlier..].iter_mut().filter(|diagnostic| diagnostic.is(Code::UnknownColumn))
            {
                diagnostic.message += &format!(" in the table {}", code(&self.table.name));
                diagnostic
                    .help
                    .iter_mut()
                    .for_each(|help| *help += " (`tables` narrows a constraint to some tables)");
            }
        }
        self.add_key();
    }

    fn constraint(&mut self, constraint: &Constraint, at: Cursor) -> Option<Test> {
        let columns =
            constraint.columns.as_ref().and_then(|names| self.column_list(names, at.get("columns")));
        self.key_is_known &=
            columns.is_some() || constraint.kind.is_some_and(|kind| kind != ConstraintType::PrimaryKey);
        Some(match constraint.kind? {
            // Sort into table order, so that listing the columns in another order does not change the key.
            ConstraintType::PrimaryKey => Test::PrimaryKey { columns: sorted(columns?) },
            ConstraintType::Unique => Test::Unique { columns: columns? },
            ConstraintType::ForeignKey => self.foreign_key(columns?, constraint.reference.as_ref()?)?,
            ConstraintType::Structure => Test::Structure,
            ConstraintType::Check => Test::Constraint {
                expr: self.condition(constraint.check_expr.as_ref()?, at.get("check_expr"))?,
            },
        })
    }

    fn column_list(&mut self, names: &[Text], at: Cursor) -> Option<Vec<usize>> {
        let mut columns = Vec::new();
        for (position, name) in names.iter().enumerate() {
            let place = at.item(position).place();
            let Some(index) = self.columns.find(name, &place, self.diagnostics) else { continue };
            if columns.contains(&index) {
                self.diagnostics.push(
                    place
                        .error(Code::DuplicateColumn, format!("{} is listed twice", code(name)))
                        .with_help("remove one"),
                );
            }
            self.diagnostics.extend(self.uncomparable(index).map(|diagnostic| place.locate(diagnostic)));
            columns.push(index);
        }
        (columns.len() == names.len()).then_some(columns)
    }

    fn uncomparable(&self, index: usize) -> Option<Diagnostic> {
        let column = &self.columns.all[index];
        let data_type = column.data_type.as_ref().filter(|data_type| data_type.is_nested())?;
        let message =
            format!("{} is of type {data_type}, which cannot be part of a key", code(&column.planned.name));
        Some(Diagnostic::error(Code::InvalidColumn, message).with_help("use columns of plain types"))
    }

    fn foreign_key(&self, columns: Vec<usize>, reference: &Reference) -> Option<Test> {
        let table = TableRef {
            catalog: text(&reference.catalog).unwrap_or_else(|| self.table.catalog.clone()),
            schema: text(&reference.schema).unwrap_or_else(|| self.table.schema.clone()),
            name: text(&reference.table)?,
        };
        Some(Test::ForeignKey { columns, table, referenced: texts(&reference.columns) })
    }

    /// Derives one primary key from the columns with `key: true` and the `primary_key` constraints, which must agree.
    fn add_key(&mut self) {
        let marked: Vec<_> =
            (0..self.columns.all.len()).filter(|index| self.columns.all[*index].key).collect();
        let mut declared = self.planned.iter().filter_map(|(check, place)| match &check.test {
            Test::PrimaryKey { columns } => Some((columns, place)),
            _ => None,
        });
        let Some((columns, place)) = declared.next() else { return self.add_marked_key(marked) };
        if !marked.is_empty() && marked != *columns {
            let names = list(marked.iter().map(|index| code(&self.columns.all[*index].planned.name)), "and");
            let diagnostic = place.error(
                Code::InvalidConstraint,
                format!("this primary key differs from the columns with `key: true`: {names}"),
            );
            self.diagnostics
                .push(diagnostic.with_help("list the same columns, or make this constraint `unique`"));
        }
        for (_, second) in declared {
            let diagnostic = second.error(
                Code::InvalidConstraint,
                format!("{} has a primary key already, at {place}", code(&self.table.name)),
            );
            self.diagnostics.push(diagnostic.with_help("make this constraint `unique`"));
        }
    }

    fn add_marked_key(&mut self, columns: Vec<usize>) {
        let place = |index: usize| self.columns.all[index].at.get("key").name();
        let Some(first) = columns.first().map(|index| place(*index)) else { return };
        for index in &columns {
            self.diagnostics
                .extend(self.uncomparable(*index).map(|diagnostic| place(*index).locate(diagnostic)));
        }
        let name = "key".to_owned();
        let test = Test::PrimaryKey { columns };
        let check = Check {
            name,
            severity: Severity::Error,
            description: None,
            filter: None,
            max_failures: None,
            test,
        };
        let rules = self
            .planned
            .partition_point(|(check, _)| matches!(check.test, Test::Rule { .. } | Test::Whole { .. }));
        self.planned.insert(rules, (check, first));
    }
}

fn sorted(mut columns: Vec<usize>) -> Vec<usize> {
    columns.sort_unstable();
    columns
}
