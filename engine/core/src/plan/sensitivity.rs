//! Column sensitivity: which columns are sensitive, and which values must be masked.
//!
//! A *mark* records that a column is sensitive, and why. Marks propagate to computed columns, along foreign keys, and
//! to downstream tables.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Column, Formula, Plan, Test, Value};
use crate::text::{below, fold};

/// The name that stands for every column of a source.
pub const ANY_COLUMN: &str = "*";

/// The marks that a table inherits from the tables that it reads. Each map value names the column that the mark comes
/// from, as `catalog.schema.table.column`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    /// The source's sensitive columns, whether or not the table has them.
    pub sources: BTreeMap<String, String>,
    /// The table's own columns that refer to a sensitive one, or whose stored values came from one.
    pub columns: BTreeMap<String, String>,
    /// Whether some table that the source reads has a sensitive column, which a query may compare with a literal.
    pub reads_sensitive: bool,
}

impl Inherited {
    pub fn and(mut self, other: &Self) -> Self {
        self.sources.extend(other.sources.clone());
        self.columns.extend(other.columns.clone());
        self.reads_sensitive |= other.reads_sensitive;
        self
    }
}

/// Why a column is sensitive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mark {
    Declared,
    /// The column is copied or computed from the named column, or has a foreign key to it.
    From(String),
}

impl Plan {
    /// Returns, for each column, why it is sensitive, or `None` if it is not.
    pub fn marks(&self) -> Vec<Option<Mark>> {
        let hidden = self.hidden_sources();
        let own = |column: &Column| {
            let is_read = |(name, _): &&(&String, _)| sources(column).any(|source| overlap(source, name));
            let origin =
                || self.inherited.columns.get(&column.name).or(Some(&hidden.iter().find(is_read)?.1));
            match column {
                Column { sensitive: true, .. } => Some(Mark::Declared),
                Column { declassified: true, .. } => None,
                _ => origin().cloned().map(Mark::From),
            }
        };
        let mut marks: Vec<_> = self.columns.iter().map(own).collect();
        loop {
            let unmarked =
                (0..marks.len()).filter(|&at| marks[at].is_none() && !self.columns[at].declassified);
            let found = unmarked
                .filter_map(|at| Some((at, self.inputs_of(at).find(|&input| marks[input].is_some())?)));
            let found: Vec<_> = found.collect();
            if found.is_empty() {
                return marks;
            }
            for (at, input) in found {
                marks[at] = Some(Mark::From(self.origin_name(&self.columns[input])));
            }
        }
    }

    /// Returns, for each column, whether to mask it: it is sensitive, or may reveal a sensitive value or a secret.
    pub fn masked(&self) -> Vec<bool> {
        let marks = self.marks();
        let calls_secret =
            |column: &Column| column.formula().is_some_and(|formula| formula.ast.reads_secret());
        let mut masked: Vec<_> = self
            .columns
            .iter()
            .zip(&marks)
            .map(|(column, mark)| mark.is_some() || calls_secret(column))
            .collect();
        // If a sensitive column is computed only from unmarked columns, those must contain the sensitive value.
        for made in self.columns.iter().filter(|column| column.sensitive).filter_map(Column::formula) {
            if made.columns.iter().all(|&input| marks[input].is_none()) {
                made.columns.iter().for_each(|&input| masked[input] |= !self.columns[input].declassified);
            }
        }
        let derives = |masked: &[bool], at: usize| {
            !self.columns[at].declassified && self.inputs_of(at).any(|input| masked[input])
        };
        while let Some(at) = (0..masked.len()).find(|&at| !masked[at] && derives(&masked, at)) {
            masked[at] = true;
        }
        masked
    }

    /// Returns, for each column, whether downstream tables inherit a mark from it.
    pub fn bequeathed(&self) -> Vec<bool> {
        self.columns
            .iter()
            .zip(self.masked())
            .map(|(column, masked)| masked && !column.declassified)
            .collect()
    }

    /// Whether a row or a source record may hold a value that is not to be shown.
    pub fn has_sensitive(&self) -> bool {
        !self.inherited.sources.is_empty() || self.masked().contains(&true)
    }

    /// Whether a source column may hold all or part of a sensitive value.
    pub fn hides_source(&self, name: &str) -> bool {
        self.hidden_sources().iter().any(|(hidden, _)| overlap(name, hidden))
    }

    /// Whether an expression reads a value that may not be shown.
    pub fn reads_hidden(&self, formula: &Formula) -> bool {
        let masked = if formula.columns.is_empty() { Vec::new() } else { self.masked() };
        formula.columns.iter().any(|&column| masked[column])
            || formula.source_columns.iter().any(|name| self.hides_source(name))
    }

    /// Returns the marked columns whose source columns must be masked too.
    pub fn marked_at_source(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| {
            column.sensitive || (!column.declassified && self.inherited.columns.contains_key(&column.name))
        })
    }

    /// Returns the source columns that are sensitive upstream, each with its origin, except those that a `sensitive:
    /// false` column copies.
    pub fn inherited_sources(&self) -> impl Iterator<Item = (&String, &String)> {
        let copies = |column: &Column, name: &str| {
            column.declassified
                && column.value == Value::Read
                && column.source.all().any(|own| fold(own) == fold(name))
        };
        self.inherited
            .sources
            .iter()
            .filter(move |(name, _)| !self.columns.iter().any(|column| copies(column, name)))
    }

    /// Returns the qualified name that marks use to refer to this column.
    pub fn origin_name(&self, column: &Column) -> String {
        format!("{}.{}", self.table, column.name)
    }

    /// Returns the source columns to mask, each with the origin of its mark.
    fn hidden_sources(&self) -> Vec<(&String, String)> {
        let own = self
            .marked_at_source()
            .flat_map(|(_, column)| sources(column).map(move |name| (name, self.origin_name(column))));
        self.inherited_sources().map(|(name, origin)| (name, origin.clone())).chain(own).collect()
    }

    /// The table's own columns that a column is computed from or refers to.
    fn inputs_of(&self, column: usize) -> impl Iterator<Item = usize> {
        let referenced = self.checks.iter().filter_map(move |check| match &check.test {
            Test::ForeignKey { columns, table, referenced } if *table == self.table => {
                let name = referenced.get(columns.iter().position(|&own| own == column)?)?;
                self.columns.iter().position(|other| fold(&other.name) == fold(name))
            }
            _ => None,
        });
        self.columns[column]
            .formula()
            .into_iter()
            .flat_map(|formula| formula.columns.iter().copied())
            .chain(referenced)
    }

    /// Replaces each `secret()` value with its name, so that a run needs no credentials. Returns the names.
    pub fn forgo_secrets(&mut self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let names = &mut found;
        for column in &mut self.columns {
            if let Value::Computed(formula) = &mut column.value {
                formula.ast.replace_secrets_with_names(names);
            }
        }
        self.filter
            .iter_mut()
            .chain(&mut self.delete_when)
            .for_each(|formula| formula.ast.replace_secrets_with_names(names));
        self.snapshot_time.iter_mut().for_each(|time| time.formula.ast.replace_secrets_with_names(names));
        for check in &mut self.checks {
            check.filter.iter_mut().for_each(|filter| filter.replace_secrets_with_names(names));
            match &mut check.test {
                Test::Rule { expr, .. } | Test::Constraint { expr } => expr.replace_secrets_with_names(names),
                Test::Whole { rule, .. } => rule.aggregate.replace_secrets_with_names(names),
                _ => {}
            }
        }
        found
    }
}

fn sources(column: &Column) -> impl Iterator<Item = &String> {
    column.source.all().chain(column.formula().into_iter().flat_map(|formula| &formula.source_columns))
}

/// Whether two names are equal, or one is a field of the other, as `customer.phone` is of `customer`.
fn overlap(one: &str, other: &str) -> bool {
    let one = fold(one);
    let other = fold(other);
    other == ANY_COLUMN || one == other || below(&one, &other).is_some() || below(&other, &one).is_some()
}
