//! A table's rules and constraints in a form that is safe to publish, without values of sensitive columns.

use super::Flow;
use crate::expr::parse_aggregate;
use crate::plan::{Check, Severity, Test, WholeKind};
use crate::redact::MASK;

/// A rule or constraint, described for catalogs and events.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    pub name: String,
    /// `not_null`, `expression`, `row_count`, `freshness` or `aggregate` for a rule; `primary_key`,
    /// `unique`, `foreign_key`, `check` or `structure` for a constraint.
    pub kind: &'static str,
    pub is_constraint: bool,
    /// The columns that it tests.
    pub columns: Vec<String>,
    /// Its column, if it has just one.
    pub column: Option<String>,
    pub severity: Severity,
    /// What it requires, in plain words.
    pub wants: String,
    /// Its condition in Spark SQL, if it has one.
    pub logic: Option<String>,
    /// Its `where`.
    pub filter: Option<String>,
    pub description: Option<String>,
}

impl Flow {
    /// The active rules, then the active constraints.
    pub fn rules(&self) -> Vec<Rule> {
        self.plan.checks.iter().map(|check| self.rule(check)).collect()
    }

    fn rule(&self, check: &Check) -> Rule {
        let plan = &self.plan;
        let is_delicate = check.columns().iter().any(|&column| self.columns[column].delicate);
        let shown = |sql: String| {
            if is_delicate {
                parse_aggregate(&sql).map_or(MASK.to_owned(), |ast| ast.without_literals().to_string())
            } else {
                sql
            }
        };
        let (kind, logic) = match &check.test {
            Test::Rule { expr, wants } if wants.ends_with(" must not be NULL") => {
                ("not_null", Some(expr.to_string()))
            }
            Test::Rule { expr, .. } => ("expression", Some(expr.to_string())),
            Test::Whole { rule, .. } => {
                let kind = match rule.kind {
                    WholeKind::RowCount => "row_count",
                    WholeKind::Freshness => "freshness",
                    WholeKind::Aggregate => "aggregate",
                };
                (kind, Some(rule.aggregate.condition.to_string()))
            }
            Test::Constraint { expr } => ("check", Some(expr.to_string())),
            Test::PrimaryKey { .. } => ("primary_key", None),
            Test::Unique { .. } => ("unique", None),
            Test::ForeignKey { .. } => ("foreign_key", None),
            Test::Structure => ("structure", None),
        };
        let logic = logic.map(shown);
        let columns: Vec<_> = check.test.columns().iter().map(|&at| plan.columns[at].name.clone()).collect();
        Rule {
            name: check.name.clone(),
            kind,
            is_constraint: !matches!(check.test, Test::Rule { .. } | Test::Whole { .. }),
            column: columns.first().filter(|_| columns.len() == 1).cloned(),
            columns,
            severity: check.severity,
            wants: match &logic {
                Some(logic) if is_delicate => format!("{logic} must be true"),
                _ => plan.wants(check),
            },
            logic,
            filter: check.filter.as_ref().map(|filter| shown(filter.to_string())),
            description: check.description.clone(),
        }
    }
}
