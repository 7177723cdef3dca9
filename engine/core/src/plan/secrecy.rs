//! Which values may not be shown.

use super::{Column, Formula, Plan, Value};
use crate::text::fold;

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
    let within =
        |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'));
    one == other || within(&one, &other) || within(&other, &one)
}
