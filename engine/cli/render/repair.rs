//! The summary of a revert: the rows removed and restored, and the keys left alone because later runs changed them.

use ingestia::{Outcome, Reverted};

use super::text::{CYAN, DIM, GREEN, YELLOW, clipped, inert, number, paint};
use super::{headline, run};

/// How many keys are shown without `--verbose`.
const LISTED_KEYS: usize = 20;
const VALUE_CHARS: usize = 60;

pub fn reverted(outcome: &Outcome, verbose: bool) -> String {
    let Some(reverted) = &outcome.reverted else { return run::summary(outcome, verbose) };
    let (status_text, detail) = if outcome.dry_run {
        ("would be reverted", "nothing was written".to_owned())
    } else {
        ("reverted", format!("version {}", outcome.version.unwrap_or_default()))
    };
    let mut text = headline(
        GREEN,
        "✓",
        &outcome.table,
        status_text,
        &[format!("run {}", inert(&reverted.run_id)), detail],
    );
    let counts = [
        (outcome.rows.removed, "removed", "rows that the run wrote"),
        (reverted.restored, "restored", "rows that it replaced or deleted"),
        (reverted.reopened, "reopened", "quarantined rows that it closed or took out"),
        (reverted.left, "left", "changed by later runs, and so not undone"),
    ];
    let width = counts.iter().map(|(count, ..)| number(*count).len()).max().unwrap_or(0);
    for (count, name, meaning) in
        counts.into_iter().filter(|(count, name, _)| *count > 0 || *name == "removed")
    {
        text += &format!("    {name:<11}  {:>width$}  {}\n", number(count), paint(DIM, meaning));
    }
    text + &left_keys(reverted, verbose)
}

fn left_keys(reverted: &Reverted, verbose: bool) -> String {
    let shown = reverted.left_keys.iter().take(if verbose { usize::MAX } else { LISTED_KEYS });
    let hidden = reverted.left.saturating_sub(shown.len() as u64);
    let pair = |(name, value): (&String, &Option<String>)| {
        let value = value
            .as_ref()
            .map_or("NULL".to_owned(), |value| format!("\"{}\"", inert(&clipped(value, VALUE_CHARS))));
        format!("{} = {}", inert(name), paint(CYAN, value))
    };
    let lines = shown.map(|key| {
        format!("      {} {}\n", paint(YELLOW, "!"), key.iter().map(pair).collect::<Vec<_>>().join(", "))
    });
    let mut text: String = lines.collect();
    if hidden > 0 && !text.is_empty() {
        text += &format!("      {}\n", paint(DIM, format!("… and {} more", number(hidden))));
    }
    text
}
