//! Reports where a table may still hold the person, although every matching row is gone.

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::Plan;
use ingestia_core::words::listed;

use super::forgotten::unlinked_warning;
use super::journal::{Role, Target};
use super::removal::RemovalState;

pub(super) fn of(plan: &Plan, removed: &RemovalState) -> Vec<Diagnostic> {
    let key = listed(&Vec::from_iter(plan.key().iter().map(|&column| &plan.columns[column].name)));
    let key = if plan.key().is_empty() { "their id".to_owned() } else { key };
    let lacks_key = |Target { role, bound }: &Target| {
        *role == Role::Own
            && bound.columns != plan.key()
            && bound.matcher.hashes.iter().any(|hash| !removed.matches.found.contains(hash))
    };
    let cases = [
        (
            removed.journal.keys_return,
            "has keys that also have rows upstream which did not match, and those stay",
        ),
        (
            removed.has_forgotten && removed.targets.iter().any(lacks_key),
            "has no row with one of the values. If it once had, other tables' rows are found only by that value",
        ),
        (
            removed.quarantined.has_unknown_rows,
            "has closed quarantine rows that have lost the matched values",
        ),
    ];
    let warning = |(_, what)| {
        Diagnostic::warning(Code::MayRemain, format!("{} {what}", plan.table))
            .with_help(format!("to be sure that the person is gone, erase by {key} too"))
    };
    let warnings = cases.into_iter().filter(|(applies, _)| *applies).map(warning);
    warnings.chain(unlinked_warning(plan).filter(|_| removed.journal.has_unlinked)).collect()
}
