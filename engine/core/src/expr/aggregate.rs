//! Bound aggregate conditions, and the table of aggregate functions.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::interval::Interval;
use super::tree::Expr;
use crate::types::DataType;

/// A condition over aggregates, split into the measures to accumulate and an expression on their results. It is
/// serialized as its canonical SQL.
#[derive(Debug, Clone, PartialEq)]
pub struct Aggregate {
    pub measures: Vec<Measure>,
    /// The distinct aggregate calls, as written.
    pub calls: Vec<AggregateCall>,
    /// The condition, whose input slots are indices into `measures`.
    pub condition: Expr,
}

/// One primitive aggregate over many rows. Rows with a NULL argument are skipped.
#[derive(Debug, Clone, PartialEq)]
pub struct Measure {
    pub fold: Fold,
    /// Exactly one, except for a count.
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub data_type: DataType,
}

/// The primitive aggregate functions. No result depends on row order. All except `Count` are NULL for no rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fold {
    Count,
    /// The sum of bigints, decimals or doubles.
    Sum,
    Min,
    Max,
    /// The sum of the squared deviations of doubles from their mean.
    Spread,
    /// The percentile of doubles at a fraction from 0 to 1.
    Percentile(f64),
}

/// One aggregate call, kept so that its value can be reported when the condition fails.
#[derive(Debug, Clone, PartialEq)]
pub struct AggregateCall {
    /// The call's value. Its input slots are the measures, and it prints as the call.
    pub value: Expr,
    /// The slots of the columns whose values the result can reveal. Empty for a count.
    pub reveals: Vec<usize>,
    pub(super) interval: Option<Interval>,
}

impl AggregateCall {
    /// Formats the call's value for display. An interval is computed as a bare count, so this adds its unit.
    pub fn format_value(&self, value: String) -> String {
        self.interval.zip(value.parse().ok()).map_or(value, |(kind, count)| kind.literal(count))
    }
}

impl Aggregate {
    /// Returns the input slots that the measures read, sorted and distinct.
    pub fn inputs(&self) -> Vec<usize> {
        let mut slots: Vec<_> = self.row_expressions().flat_map(Expr::inputs).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    pub fn reads_clock(&self) -> bool {
        self.row_expressions().chain([&self.condition]).any(Expr::reads_clock)
    }

    /// Replaces each secret with its name as a literal, and adds the name to `names`.
    pub fn replace_secrets_with_names(&mut self, names: &mut BTreeSet<String>) {
        let row_expressions =
            self.measures.iter_mut().flat_map(|measure| measure.args.iter_mut().chain(&mut measure.filter));
        row_expressions.chain([&mut self.condition]).for_each(|expr| expr.replace_secrets_with_names(names));
    }

    fn row_expressions(&self) -> impl Iterator<Item = &Expr> {
        self.measures.iter().flat_map(|measure| measure.args.iter().chain(&measure.filter))
    }
}

impl Serialize for Aggregate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.condition.serialize(serializer)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Function {
    Count,
    CountIf,
    Sum,
    Average,
    /// `min` or `max` of any ordered type or, with `of_conditions`, of booleans only.
    Extreme {
        fold: Fold,
        of_conditions: bool,
    },
    /// A SQL definition in terms of `spread`, the sum of squared deviations, and the count `n`.
    Spread(&'static str),
    Median,
    Percentile,
}

/// Each function's names, parameters, implementation and description for the reference.
#[rustfmt::skip]
const FUNCTIONS: [(&str, &str, Function, &str); 14] = [
    ("count", "value, ...", Function::Count, "The rows in which no value is NULL. `count(*)` counts all."),
    ("count_if", "condition", Function::CountIf, "The rows for which it is true."),
    ("sum", "number", Function::Sum,
     "A bigint, a double, or a decimal with ten more digits. A total that does not fit fails the rule."),
    ("avg mean", "number", Function::Average, "A double, or a decimal with four more digits after the point."),
    ("min", "value", Function::Extreme { fold: Fold::Min, of_conditions: false }, "The least."),
    ("max", "value", Function::Extreme { fold: Fold::Max, of_conditions: false },
     "The greatest. NaN is greater than any number."),
    ("bool_and every", "condition", Function::Extreme { fold: Fold::Min, of_conditions: true },
     "Whether it is true for every row."),
    ("bool_or any some", "condition", Function::Extreme { fold: Fold::Max, of_conditions: true },
     "Whether it is true for some row."),
    ("stddev stddev_samp std", "number", Function::Spread("sqrt(spread / nullif(n - 1, 0))"),
     "The sample standard deviation; NULL for one row."),
    ("stddev_pop", "number", Function::Spread("sqrt(spread / nullif(n, 0))"), "The population standard deviation."),
    ("variance var_samp", "number", Function::Spread("spread / nullif(n - 1, 0)"),
     "The sample variance; NULL for one row."),
    ("var_pop", "number", Function::Spread("spread / nullif(n, 0)"), "The population variance."),
    ("median", "number", Function::Median, "The same as `percentile(number, 0.5)`."),
    ("percentile", "number, share", Function::Percentile,
     "The exact percentile as a double, interpolated. The share is a number from 0 to 1."),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.into_iter().flat_map(|(names, ..)| names.split(' '))
}

/// Looks up a function's parameters and implementation.
pub(super) fn function(name: &str) -> Option<(&'static str, Function)> {
    let found = FUNCTIONS.into_iter().find(|(names, ..)| names.split(' ').any(|known| known == name));
    found.map(|(_, parameters, function, _)| (parameters, function))
}

pub(super) fn is_function(name: &str) -> bool {
    function(name).is_some()
}

/// Returns the rows of the aggregate table in the function reference.
pub(super) fn reference() -> impl Iterator<Item = String> {
    FUNCTIONS.into_iter().map(|(names, parameters, _, description)| match names.split_once(' ') {
        Some((name, others)) => {
            format!("| `{name}({parameters})` | {description} Also `{}`. |\n", others.replace(' ', "`, `"))
        }
        None => format!("| `{names}({parameters})` | {description} |\n"),
    })
}
