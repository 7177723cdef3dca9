//! One difference between a dictionary and its table: its class, old and new, and its price in stored rows.

use anstyle::Style;
use ingestia::{Change, ChangeClass, ChangeKind, Sample, Unit};

use super::text::{
    CYAN, DIM, GREEN, RED, YELLOW, clipped, clipped_values, counted, inert, number, paint, place,
};

/// How many stored rows a change shows without `--verbose`.
pub const SAMPLES: usize = 3;
const VALUE_CHARS: usize = 60;
/// Longer words are shown from a little before the point where old and new part.
const SIDE_CHARS: usize = 160;
const CONTEXT_CHARS: usize = 40;
const INDENT: &str = "               ";

pub fn class(class: ChangeClass) -> (Style, &'static str) {
    match class {
        ChangeClass::Safe => (GREEN, "safe"),
        ChangeClass::Checked => (YELLOW, "checked"),
        ChangeClass::Rewrite => (YELLOW, "rewrite"),
        _ => (RED, "refused"),
    }
}

/// A change that a run has made.
pub fn made(change: &Change) -> String {
    let (style, class) = class(change.class);
    let mark = match change.kind {
        ChangeKind::Add => '+',
        ChangeKind::Drop => '-',
        _ => '~',
    };
    format!("    {}  {}\n", paint(style, format!("{mark} {class:<7}")), inert(&change.description))
}

/// A change that is still to be made, with all that bears on approving it.
pub fn planned(change: &Change, stored_rows: Option<u64>, verbose: bool) -> String {
    let (before, after) = sides(change, verbose);
    let mut lines = Vec::new();
    lines.extend(before.map(|words| paint(RED, format!("- {}", inert(&words)))));
    lines.extend(after.map(|words| paint(GREEN, format!("+ {}", inert(&words)))));
    let style = if change.stored_violations == Some(0) { DIM } else { YELLOW };
    lines.extend(price(change, stored_rows).map(|price| paint(style, price)));
    let shown = change.samples.iter().take(if verbose { usize::MAX } else { SAMPLES });
    let examples: Vec<_> = shown.map(|sample| example(change, sample)).collect();
    let width = examples.iter().map(|(place, _)| inert(place).chars().count()).max().unwrap_or(0);
    for (place, what) in &examples {
        lines.push(format!("  {}  {}", paint(CYAN, format!("{:<width$}", inert(place))), inert(what)));
    }
    lines.extend(change.help.iter().map(|help| paint(DIM, inert(help))));
    made(change) + &lines.iter().map(|line| format!("{INDENT}{line}\n")).collect::<String>()
}

/// What it was and what it becomes, cut down to where they differ unless `whole`.
pub fn sides(change: &Change, whole: bool) -> (Option<String>, Option<String>) {
    let (before, after) = (change.before.as_deref(), change.after.as_deref());
    if whole {
        return (change.before.clone(), change.after.clone());
    }
    let shared = before
        .zip(after)
        .map_or(0, |(old, new)| old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count());
    let skipped = if shared + CONTEXT_CHARS > SIDE_CHARS { shared - CONTEXT_CHARS } else { 0 };
    let cut = |words: &str| {
        let rest: String = words.chars().skip(skipped).collect();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, clipped(&rest, SIDE_CHARS))
    };
    (before.map(cut), after.map(cut))
}

/// "2 of 30 stored rows would fail it".
pub fn price(change: &Change, stored_rows: Option<u64>) -> Option<String> {
    let (failed, rows) = (change.stored_violations?, counted(stored_rows?, "stored row"));
    Some(match failed {
        0 => "no stored row would fail it".to_owned(),
        _ if change.unit == Some(Unit::Run) => format!("taken together, the {rows} would fail it"),
        _ => format!("{} of {rows} would fail it", number(failed)),
    })
}

/// Where a stored row came from, and the values that fail.
pub fn example(change: &Change, sample: &Sample) -> (String, String) {
    let is_whole = sample.values.is_empty() || change.unit == Some(Unit::Run);
    let told = if is_whole { sample.message.clone() } else { clipped_values(sample, VALUE_CHARS) };
    (place(&sample.file, sample.line), told)
}
