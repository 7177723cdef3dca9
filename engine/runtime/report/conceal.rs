//! A column may have become sensitive since a run. Its record cannot change, but what is told of it can.

use indexmap::IndexMap;
use ingestia_core::outcome::{RuleResult, Unit};
use ingestia_core::plan::{Check, MASK, Plan};
use ingestia_core::text::fold;

use crate::history::Run;

type Cells = IndexMap<String, Option<String>>;

/// Takes out of a past run the values that today's dictionary calls sensitive.
pub(crate) fn conceal(plan: &Plan, run: &mut Run) {
    let masked = plan.masked();
    let columns = plan.columns.iter().zip(&masked).filter(|(_, is_masked)| **is_masked);
    let names = columns.flat_map(|(column, _)| column.renamed_from.iter().chain([&column.name]));
    let secret = Secret(names.map(|name| fold(name)).collect());
    for key in run.reverted.iter_mut().flat_map(|reverted| &mut reverted.left_keys) {
        secret.mask(key, false);
    }
    for rule in run.rules.iter_mut().filter(|_| !secret.0.is_empty()) {
        let reads_secret = |check: &Check| check.test.columns().iter().any(|&at| masked[at]);
        let is_measure = rule.unit == Unit::Run
            && plan.checks.iter().any(|check| check.name == rule.name && reads_secret(check));
        for (told, instead) in secret.hide_in(rule, is_measure) {
            run.diagnostics
                .iter_mut()
                .for_each(|fault| fault.message = fault.message.replace(&told, &instead));
        }
    }
}

/// The names of columns, folded.
struct Secret(Vec<String>);

impl Secret {
    /// Gives each message that may have quoted a value, and what it says now.
    fn hide_in(&self, rule: &mut RuleResult, all_values: bool) -> Vec<(String, String)> {
        rule.commonest.retain_mut(|common| !self.mask(&mut common.values, false));
        let instead =
            if rule.wants.is_empty() { format!("{} failed", rule.name) } else { rule.wants.clone() };
        let mut reworded = Vec::new();
        for sample in &mut rule.samples {
            sample.row.retain(|_, _| rule.name != "malformed");
            self.mask(&mut sample.row, false);
            if self.mask(&mut sample.values, all_values) {
                reworded.push((std::mem::replace(&mut sample.message, instead.clone()), instead.clone()));
            }
        }
        reworded
    }

    /// Whether any value was still to be seen.
    fn mask(&self, cells: &mut Cells, all: bool) -> bool {
        let secret = cells.iter_mut().filter(|(name, _)| all || self.0.contains(&fold(name)));
        let shown = secret.filter_map(|(_, value)| value.as_mut()).filter(|value| *value != MASK);
        let mut was_shown = false;
        for value in shown {
            (*value, was_shown) = (MASK.to_owned(), true);
        }
        was_shown
    }
}
