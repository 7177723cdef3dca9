//! How one declared table is made from its inputs.

use std::sync::Arc;

use super::{Effect, Id};
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::Plan;

/// The lineage of one declared table: its inputs, and the derivation of each column.
#[derive(Debug, Clone)]
pub struct Flow {
    pub plan: Arc<Plan>,
    pub output: Id,
    /// Its quarantine table, which is among the datasets only if some table reads it.
    pub quarantine: Id,
    /// The datasets that its source reads, in order and without repeats.
    pub inputs: Vec<Id>,
    /// One for each field of the output, in their order.
    pub columns: Vec<Derivation>,
    /// The input columns that determine the rows, through joins, filters, grouping and sorting.
    pub rows: Vec<Origin>,
    /// Every input column that the query names, even if it does not affect the result.
    pub named: Vec<Origin>,
    /// Whether it stores or reads a sensitive column.
    pub delicate: bool,
    /// Its foreign keys. No value flows along them, so their tables are not among the inputs.
    pub references: Vec<Reference>,
    pub sql: Option<Sql>,
    /// Notes on lineage that could not be traced, and is left out.
    pub notes: Vec<String>,
    /// Why the source could not be resolved or queried. If set, the flow may be less complete than on another run.
    pub unreachable: Option<String>,
}

/// Where one column's values come from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Derivation {
    pub column: String,
    /// The expression that computes the column, safe to display. `None` for a copy or a control column.
    pub expression: Option<String>,
    /// Columns of the inputs, never of the table itself. Empty for a constant or a control column.
    pub origins: Vec<Origin>,
    /// The columns of the same table that this one is computed from. Their origins are included in `origins`.
    pub siblings: Vec<Origin>,
    /// Whether the column is sensitive, or may reveal a sensitive value of this table or of an input.
    pub delicate: bool,
}

/// An input column and its effect. A column with several effects appears once for each.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub dataset: Id,
    pub column: String,
    pub effect: Effect,
    /// Whether the value passes through a hash or a mask, or is only counted.
    pub masked: bool,
}

impl Origin {
    pub fn copy_of(dataset: &Id, column: &str) -> Self {
        Self { dataset: dataset.clone(), column: column.to_owned(), effect: Effect::Identity, masked: false }
    }

    /// Returns this origin after one more operation.
    pub fn then(&self, effect: Effect, masks: bool) -> Self {
        Self { effect: self.effect.then(effect), masked: self.masked || masks, ..self.clone() }
    }
}

/// A foreign key from a declared table to another dataset.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    /// The constraint's name.
    pub name: String,
    pub columns: Vec<String>,
    pub dataset: Id,
    pub referenced: Vec<String>,
}

/// A source's query, safe to display.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sql {
    pub text: String,
    /// `datafusion`, `postgres`, `mysql` or `sqlite`.
    pub dialect: &'static str,
}

/// The part of a flow that comes from one input.
#[derive(Debug, Clone)]
pub struct Edge<'a> {
    pub input: &'a Id,
    /// Each column that has an origin in this input, with those origins.
    pub columns: Vec<(&'a Derivation, Vec<&'a Origin>)>,
    pub rows: Vec<&'a Origin>,
}

impl Flow {
    /// Its notes, as warnings.
    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        self.notes.iter().map(|note| {
            let table = self.plan.table.to_string();
            let message = format!("the lineage of {table} is incomplete: {note}");
            Diagnostic { table: Some(table), ..Diagnostic::warning(Code::LineageIncomplete, message) }
        })
    }

    /// Splits the flow into one edge for each input.
    pub fn edges(&self) -> impl Iterator<Item = Edge<'_>> {
        fn from<'a>(origins: &'a [Origin], input: &Id) -> Vec<&'a Origin> {
            origins.iter().filter(|origin| origin.dataset == *input).collect()
        }
        self.inputs.iter().map(|input| Edge {
            input,
            columns: (self.columns.iter())
                .map(|column| (column, from(&column.origins, input)))
                .filter(|(_, origins)| !origins.is_empty())
                .collect(),
            rows: from(&self.rows, input),
        })
    }
}
