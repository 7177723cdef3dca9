//! A condition on many rows, as what to measure of them and what to ask of the measures.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::interval::Interval;
use super::tree::Expr;
use crate::types::DataType;

/// It is known by its canonical SQL.
#[derive(Debug, Clone, PartialEq)]
pub struct Aggregate {
    pub measures: Vec<Measure>,
    /// The calls as written, each once.
    pub calls: Vec<AggregateCall>,
    /// Its slots are the measures.
    pub condition: Expr,
}

/// One value that many rows fold into. A row with a NULL argument is passed over.
#[derive(Debug, Clone, PartialEq)]
pub struct Measure {
    pub fold: Fold,
    /// Exactly one, except for a count.
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub data_type: DataType,
}

/// No result depends on the order of the rows. All but a count are NULL for no rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fold {
    Count,
    /// Of bigints, decimals or doubles.
    Sum,
    Min,
    Max,
    /// The sum of the squared distances of doubles from their mean.
    Spread,
    /// Of doubles, at a share from 0 to 1.
    Percentile(f64),
}

/// A call of an aggregate function, for telling what was measured.
#[derive(Debug, Clone, PartialEq)]
pub struct AggregateCall {
    /// Its slots are the measures, and it prints as the call.
    pub value: Expr,
    /// The columns whose values its result can give away. A count has none.
    pub reveals: Vec<usize>,
    pub(super) interval: Option<Interval>,
}

impl AggregateCall {
    /// Gives the text of an interval, which is computed as a bare count, its unit.
    pub fn spelt(&self, value: String) -> String {
        self.interval.zip(value.parse().ok()).map_or(value, |(kind, count)| kind.literal(count))
    }
}

impl Aggregate {
    /// The slots that its measures read, in order, each once.
    pub fn inputs(&self) -> Vec<usize> {
        let mut slots: Vec<_> = self.of_rows().flat_map(Expr::inputs).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    pub fn reads_clock(&self) -> bool {
        self.of_rows().chain([&self.condition]).any(Expr::reads_clock)
    }

    /// Puts each secret's name in place of its value, and adds it to `names`.
    pub fn forgo_secrets(&mut self, names: &mut BTreeSet<String>) {
        let of_rows =
            self.measures.iter_mut().flat_map(|measure| measure.args.iter_mut().chain(&mut measure.filter));
        of_rows.chain([&mut self.condition]).for_each(|expr| expr.forgo_secrets(names));
    }

    fn of_rows(&self) -> impl Iterator<Item = &Expr> {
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
    /// The least or greatest, of any ordered type or of conditions alone.
    Extreme {
        fold: Fold,
        of_conditions: bool,
    },
    /// A definition in SQL from `spread` and the count `n`.
    Spread(&'static str),
    Median,
    Percentile,
}

/// Names, parameters, meaning, and what the reference says.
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

/// A function's parameters and meaning.
pub(super) fn function(name: &str) -> Option<(&'static str, Function)> {
    let found = FUNCTIONS.into_iter().find(|(names, ..)| names.split(' ').any(|known| known == name));
    found.map(|(_, parameters, function, _)| (parameters, function))
}

pub(super) fn is_function(name: &str) -> bool {
    function(name).is_some()
}

/// The rows of the reference's table.
pub(super) fn reference() -> impl Iterator<Item = String> {
    FUNCTIONS.into_iter().map(|(names, parameters, _, description)| match names.split_once(' ') {
        Some((name, others)) => {
            format!("| `{name}({parameters})` | {description} Also `{}`. |\n", others.replace(' ', "`, `"))
        }
        None => format!("| `{names}({parameters})` | {description} |\n"),
    })
}
