//! A planned rule or constraint.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TableRef;
use crate::expr::{Aggregate, Expr};

/// An active rule or constraint.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Check {
    pub name: String,
    pub severity: Severity,
    pub description: Option<String>,
    /// The dictionary's `where`: the check applies to the rows for which this is true.
    pub filter: Option<Expr>,
    pub max_failures: Option<Limit>,
    pub test: Test,
}

impl Check {
    /// Returns the columns that the check reads, in its test and in its `where`.
    pub fn columns(&self) -> Vec<usize> {
        self.test.columns().into_iter().chain(self.filter.iter().flat_map(Expr::inputs)).collect()
    }

    pub(super) fn reads_clock(&self) -> bool {
        self.filter.as_ref().is_some_and(Expr::reads_clock)
            || match &self.test {
                Test::Rule { expr, .. } | Test::Constraint { expr } => expr.reads_clock(),
                Test::Whole { rule, .. } => rule.aggregate.reads_clock(),
                _ => false,
            }
    }
}

/// The condition that a [`Check`] enforces.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// Any row rule. A row fails when `expr` is false or raises an error.
    Rule {
        expr: Expr,
        /// The requirement in plain words, such as "amount must be between 0 and 10".
        wants: String,
    },
    /// An aggregate rule over all of a run's accepted rows, at ERROR or WARN. It fails at most once.
    Whole {
        rule: WholeRule,
        wants: String,
    },
    /// A `check` constraint: a rule that also applies to stored rows and to other writers.
    Constraint {
        expr: Expr,
    },
    PrimaryKey {
        columns: Vec<usize>,
    },
    Unique {
        columns: Vec<usize>,
    },
    ForeignKey {
        columns: Vec<usize>,
        table: TableRef,
        referenced: Vec<String>,
    },
    /// The source has no undeclared, unused column.
    Structure,
}

impl Test {
    /// Returns the columns that the test reads.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::Rule { expr, .. } | Self::Constraint { expr } => expr.inputs(),
            Self::Whole { rule, .. } => rule.aggregate.inputs(),
            Self::PrimaryKey { columns } | Self::Unique { columns } | Self::ForeignKey { columns, .. } => {
                columns.clone()
            }
            Self::Structure => Vec::new(),
        }
    }
}

/// A rule on a whole run. Every kind compiles to a condition on aggregates; the kind affects only how a failure is
/// reported.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct WholeRule {
    pub kind: WholeKind,
    pub aggregate: Aggregate,
}

/// The rule type that a [`WholeRule`] was declared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WholeKind {
    RowCount,
    Freshness,
    Aggregate,
}

/// What happens to a row that fails, from mildest to strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Severity {
    /// The row is written and counted.
    Warn,
    /// The row is dropped and counted.
    Skip,
    /// The row goes to the quarantine table.
    Quarantine,
    /// The run is rejected, and nothing is written.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Warn => "WARN",
            Self::Skip => "SKIP",
            Self::Quarantine => "QUARANTINE",
            Self::Error => "ERROR",
        })
    }
}

/// How many rows of one file may fail a check before the run is rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Rows(u64),
    /// A fraction of the file's rows in parts per billion, so that comparisons are exact.
    Share(u64),
}

impl Limit {
    /// 100%, in parts per billion.
    pub const WHOLE: u64 = 1_000_000_000;

    pub fn allows(self, failed: u64, read: u64) -> bool {
        match self {
            Self::Rows(most) => failed <= most,
            Self::Share(parts) => {
                u128::from(failed) * u128::from(Self::WHOLE) <= u128::from(parts) * u128::from(read)
            }
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Rows(most) => write!(f, "{most}"),
            Self::Share(parts) => write!(f, "{}%", parts as f64 / (Self::WHOLE / 100) as f64),
        }
    }
}
