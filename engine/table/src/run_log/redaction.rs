//! Redacts data values in stored run summaries: those of columns that became sensitive later, or all values after an
//! erasure.

use std::collections::HashSet;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{RuleResult, Unit};
use ingestia_core::plan::Plan;
use ingestia_core::redact;
use ingestia_core::text::fold;

use super::record::RunSummary;
use super::renames::Renames;
use crate::delta::TableStore;

/// The values that run records must not contain.
pub enum Concealment<'a> {
    Sensitive {
        plan: &'a Plan,
        /// The case-folded current and former names of the masked columns.
        names: HashSet<String>,
    },
    /// Every value. A sample shows only part of its row, so an erasure cannot determine whose data the sample is.
    All,
}

/// Rewrites the records in a table's folder that contain values to conceal. Returns the errors of the unreadable
/// records.
pub async fn scrub(store: &TableStore, concealment: &Concealment<'_>) -> Result<Vec<Error>> {
    match concealment {
        Concealment::Sensitive { names, .. } if names.is_empty() => Ok(Vec::new()),
        _ => super::rewrite(store, |summary| concealment.apply(summary)).await,
    }
}

impl<'a> Concealment<'a> {
    pub fn of(plan: &'a Plan, renames: &Renames) -> Self {
        let masked = plan.columns.iter().zip(plan.masked()).filter(|(_, is_masked)| *is_masked);
        let names = masked.flat_map(|(column, _)| renames.names_of(column));
        Self::Sensitive { plan, names: names.map(|name| fold(&name)).collect() }
    }

    /// Redacts a summary in place. Returns whether anything changed.
    pub fn apply(&self, summary: &mut RunSummary) -> bool {
        if matches!(self, Self::Sensitive { names, .. } if names.is_empty()) {
            return false;
        }
        let before = (summary.rules.clone(), summary.diagnostics.clone(), summary.reverted.clone());
        for key in summary.reverted.iter_mut().flat_map(|reverted| &mut reverted.left_keys) {
            redact::cells(key, |name| self.hides(name));
        }
        for rule in &mut summary.rules {
            self.hide_in(rule, &mut summary.diagnostics);
        }
        for diagnostic in summary.diagnostics.iter_mut().filter(|diagnostic| self.may_quote(diagnostic)) {
            for text in diagnostic.help.iter_mut().chain([&mut diagnostic.message]) {
                *text = redact::quotations(text).into_owned();
            }
        }
        (&before.0, &before.1, &before.2) != (&summary.rules, &summary.diagnostics, &summary.reverted)
    }

    fn hides(&self, column: &str) -> bool {
        match self {
            Self::Sensitive { names, .. } => names.contains(&fold(column)),
            Self::All => true,
        }
    }

    /// Whether a diagnostic may quote data. A message about a file's header may quote a data record that was mistaken
    /// for the header, or a key that is itself data.
    fn may_quote(&self, diagnostic: &Diagnostic) -> bool {
        matches!(self, Self::All) && diagnostic.file.is_some() && !diagnostic.is(Code::RuleFailed)
    }

    /// Whether an aggregate rule measures a hidden column. The rule's sample values are then not labelled with that
    /// column's name.
    fn measures_hidden(&self, rule: &RuleResult) -> bool {
        let Self::Sensitive { plan, names } = self else { return true };
        match plan.check_named(&rule.name) {
            _ if rule.unit != Unit::Run => false,
            Some(check) => {
                plan.checks[check].test.columns().iter().any(|&at| self.hides(&plan.columns[at].name))
            }
            None => names.iter().any(|name| fold(&rule.wants).contains(name)),
        }
    }

    fn hide_in(&self, rule: &mut RuleResult, diagnostics: &mut [Diagnostic]) {
        let hides_all = self.measures_hidden(rule);
        rule.commonest.retain_mut(|common| !redact::cells(&mut common.values, |name| self.hides(name)));
        let instead =
            if rule.wants.is_empty() { format!("{} failed", rule.name) } else { rule.wants.clone() };
        for sample in &mut rule.samples {
            // The fields of a malformed record may have shifted.
            sample.row.retain(|_, _| rule.name != "malformed" && !matches!(self, Self::All));
            redact::cells(&mut sample.row, |name| self.hides(name));
            let was_shown = redact::cells(&mut sample.values, |name| hides_all || self.hides(name));
            if was_shown || (matches!(self, Self::All) && !sample.message.is_empty()) {
                let quoting = std::mem::replace(&mut sample.message, instead.clone());
                diagnostics.iter_mut().for_each(|diagnostic| {
                    diagnostic.message = diagnostic.message.replace(&quoting, &instead)
                });
            }
        }
    }
}
