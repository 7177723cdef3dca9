//! Which values may not be shown.

use std::collections::BTreeSet;

use super::{Column, Formula, Plan, Test, Value};
use crate::text::{below, fold};

/// What is shown in place of such a value.
pub const MASK: &str = "***";

impl Plan {
    /// For each column, whether it is sensitive or may give away a sensitive value or a secret.
    pub fn masked(&self) -> Vec<bool> {
        let mut masked: Vec<_> = (self.columns.iter())
            .map(|column| {
                formula(column).is_some_and(|formula| formula.ast.reads_secret())
                    || sources(column).any(|name| self.hides_source(name))
            })
            .collect();
        // A sensitive value that is made of plain columns alone is somewhere in them.
        for made in self.columns.iter().filter(|column| column.sensitive).filter_map(formula) {
            if made.columns.iter().all(|&input| !self.columns[input].sensitive) {
                made.columns.iter().for_each(|&input| masked[input] = true);
            }
        }
        let derives = |masked: &[bool], at: usize| {
            formula(&self.columns[at])
                .is_some_and(|formula| formula.columns.iter().any(|&input| masked[input]))
        };
        while let Some(at) = (0..masked.len()).find(|&at| !masked[at] && derives(&masked, at)) {
            masked[at] = true;
        }
        masked
    }

    /// Puts each secret's name in place of its value, so that a run needs no credentials. Gives the names.
    pub fn forgo_secrets(&mut self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let names = &mut found;
        for column in &mut self.columns {
            if let Value::Computed(formula) = &mut column.value {
                formula.ast.forgo_secrets(names);
            }
        }
        self.delete_when.iter_mut().for_each(|formula| formula.ast.forgo_secrets(names));
        self.snapshot_time.iter_mut().for_each(|time| time.formula.ast.forgo_secrets(names));
        for check in &mut self.checks {
            check.filter.iter_mut().for_each(|filter| filter.forgo_secrets(names));
            match &mut check.test {
                Test::Rule { expr, .. } | Test::Constraint { expr } => expr.forgo_secrets(names),
                Test::Whole { rule, .. } => rule.aggregate.forgo_secrets(names),
                _ => {}
            }
        }
        found
    }

    /// Whether a source column may hold all or part of a sensitive value.
    pub fn hides_source(&self, name: &str) -> bool {
        let mut secrets = self.columns.iter().filter(|column| column.sensitive).flat_map(sources);
        secrets.any(|secret| overlap(name, secret))
    }
}

fn formula(column: &Column) -> Option<&Formula> {
    if let Value::Computed(formula) = &column.value { Some(formula) } else { None }
}

fn sources(column: &Column) -> impl Iterator<Item = &String> {
    column.source.all().chain(formula(column).into_iter().flat_map(|formula| &formula.source_columns))
}

/// Whether the names are one, or one reaches into the other, as `customer.phone` does into `customer`.
fn overlap(one: &str, other: &str) -> bool {
    let (one, other) = (fold(one), fold(other));
    one == other || below(&one, &other).is_some() || below(&other, &one).is_some()
}
