//! Constraints become checks, and the key columns one more.

use super::checks::{self, Checks};
use super::integrity::Shared;
use super::names;
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{Constraint, ConstraintType, Dictionary, Reference, Text, text, texts};
use crate::document::At;
use crate::plan::{Check, Severity, TableRef, Test};
use crate::suggest::{code, list};

/// Reports what is wrong with a constraint whatever the table.
pub(super) fn check_keys(constraint: &Constraint, at: At, faults: &mut Vec<Diagnostic>) {
    let (needed, foreign): (&[&str], &[&str]) = match constraint.kind {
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
    checks::check_keys(at, needed, foreign, faults);
    let drops_rows =
        at.get("severity").scalar().is_some_and(|(_, severity)| matches!(severity, "QUARANTINE" | "SKIP"));
    if constraint.kind == Some(ConstraintType::Structure) && drops_rows {
        let fault =
            at.get("severity").error(Code::InvalidConstraint, "`structure` judges a file, not its rows");
        faults.push(fault.with_help("expected `ERROR` or `WARN`"));
    }
    let Some(reference) = &constraint.reference else { return };
    let at = at.get("reference");
    for (key, name) in
        [("catalog", &reference.catalog), ("schema", &reference.schema), ("table", &reference.table)]
    {
        let fault = name.as_ref().and_then(|name| names::folder(key, name, &at.get(key).place()));
        faults.extend(
            fault.map(|fault| fault.with_help("give `catalog`, `schema` and `table` each under its own key")),
        );
    }
    if let (Some(own), Some(theirs)) = (&constraint.columns, &reference.columns)
        && own.len() != theirs.len()
    {
        let message = format!(
            "the foreign key and its reference differ in their number of columns: {} and {}",
            own.len(),
            theirs.len()
        );
        faults.push(
            at.get("columns")
                .error(Code::InvalidConstraint, message)
                .with_help("list one referenced column for each"),
        );
    }
}

impl Checks<'_> {
    pub fn add_constraints(&mut self, dictionary: &Dictionary, at: At, shared: &Shared) {
        self.key_is_known &= !at.is_faulty() && at.entries().all(|(_, at)| !at.is_faulty());
        for (name, constraint) in dictionary.constraints.iter().flatten() {
            let at = at.get(name);
            if constraint.tables.is_some() {
                let fault = at
                    .get("tables")
                    .name()
                    .error(Code::UnknownKey, "`tables` is for an integrity dictionary");
                self.faults.push(fault.with_help("remove it; here a constraint applies to this table alone"));
            }
            self.add(name, at, |checks| {
                check_keys(constraint, at, checks.faults);
                checks.constraint(constraint, at)
            });
        }
        if let Shared::Some(integrity) = shared {
            let earlier = self.faults.len();
            for (name, constraint) in integrity.written.constraints.iter().flatten() {
                let at = integrity.at().get("constraints").get(name);
                let listed = |tables: &Vec<Text>| tables.iter().any(|name| self.table.is_called(name));
                if constraint.tables.as_ref().is_none_or(listed) && !at.get("tables").is_faulty() {
                    self.add(name, at, |checks| checks.constraint(constraint, at));
                }
            }
            for fault in self.faults[earlier..].iter_mut().filter(|fault| fault.is(Code::UnknownColumn)) {
                fault.message += &format!(" in the table {}", code(&self.table.name));
                fault
                    .help
                    .iter_mut()
                    .for_each(|help| *help += " (`tables` narrows a constraint to some tables)");
            }
        }
        self.add_key();
    }

    fn constraint(&mut self, constraint: &Constraint, at: At) -> Option<Test> {
        let columns =
            constraint.columns.as_ref().and_then(|names| self.column_list(names, at.get("columns")));
        self.key_is_known &=
            columns.is_some() || constraint.kind.is_some_and(|kind| kind != ConstraintType::PrimaryKey);
        Some(match constraint.kind? {
            // In the table's order, so that listing the key's columns in another does not change it.
            ConstraintType::PrimaryKey => Test::PrimaryKey { columns: sorted(columns?) },
            ConstraintType::Unique => Test::Unique { columns: columns? },
            ConstraintType::ForeignKey => self.foreign_key(columns?, constraint.reference.as_ref()?)?,
            ConstraintType::Structure => Test::Structure,
            ConstraintType::Check => Test::Constraint {
                expr: self.condition(constraint.check_expr.as_ref()?, at.get("check_expr"))?,
            },
        })
    }

    fn column_list(&mut self, names: &[Text], at: At) -> Option<Vec<usize>> {
        let mut columns = Vec::new();
        for (position, name) in names.iter().enumerate() {
            let place = at.item(position).place();
            let Some(index) = self.columns.find(name, &place, self.faults) else { continue };
            if columns.contains(&index) {
                self.faults.push(
                    place
                        .error(Code::DuplicateColumn, format!("{} is listed twice", code(name)))
                        .with_help("remove one"),
                );
            }
            self.faults.extend(self.uncomparable(index).map(|fault| place.locate(fault)));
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

    /// Makes one primary key of the columns with `key: true` and the constraints that declare one.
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
            let fault = place.error(
                Code::InvalidConstraint,
                format!("this primary key differs from the columns with `key: true`: {names}"),
            );
            self.faults.push(fault.with_help("list the same columns, or make this constraint `unique`"));
        }
        for (_, second) in declared {
            let fault = second.error(
                Code::InvalidConstraint,
                format!("{} has a primary key already, at {place}", code(&self.table.name)),
            );
            self.faults.push(fault.with_help("make this constraint `unique`"));
        }
    }

    fn add_marked_key(&mut self, columns: Vec<usize>) {
        let place = |index: usize| self.columns.all[index].at.get("key").name();
        let Some(first) = columns.first().map(|index| place(*index)) else { return };
        for index in &columns {
            self.faults.extend(self.uncomparable(*index).map(|fault| place(*index).locate(fault)));
        }
        let (name, test) = ("key".to_owned(), Test::PrimaryKey { columns });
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
