//! Renders one difference between a dictionary and its table: its class, the old and new definitions, and the stored
//! rows that would fail.

use anstyle::Style;
use ingestia::{Change, ChangeClass, ChangeKind, Sample, Unit};

use super::text::{
    CYAN, DIM, GREEN, RED, YELLOW, clipped, clipped_values, counted, inert, number, paint, place,
};

/// How many stored rows a change shows without `--verbose`.
pub const SAMPLES: usize = 3;
const VALUE_CHARS: usize = 60;
/// A longer definition is cut to this length, starting shortly before the first difference between old and new.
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

/// Renders a change as one line, as the summary of a run shows it.
pub fn applied(change: &Change) -> String {
    let (style, class) = class(change.class);
    let mark = match change.kind {
        ChangeKind::Add => '+',
        ChangeKind::Drop => '-',
        _ => '~',
    };
    format!("    {}  {}\n", paint(style, format!("{mark} {class:<7}")), inert(&change.description))
}

/// Renders a pending change with the details that a reviewer needs to approve it.
pub fn planned(change: &Change, stored_rows: Option<u64>, verbose: bool) -> String {
    let (before, after) = before_and_after(change, verbose);
    let mut lines = Vec::new();
    lines.extend(before.map(|words| paint(RED, format!("- {}", inert(&words)))));
    lines.extend(after.map(|words| paint(GREEN, format!("+ {}", inert(&words)))));
    let style = if change.stored_violations == Some(0) { DIM } else { YELLOW };
    lines.extend(
        violation_summary(change, stored_rows).map(|violation_summary| paint(style, violation_summary)),
    );
    let shown = change.samples.iter().take(if verbose { usize::MAX } else { SAMPLES });
    let examples: Vec<_> = shown.map(|sample| example(change, sample)).collect();
    let width = examples.iter().map(|(place, _)| inert(place).chars().count()).max().unwrap_or(0);
    for (place, what) in &examples {
        lines.push(format!("  {}  {}", paint(CYAN, format!("{:<width$}", inert(place))), inert(what)));
    }
    lines.extend(change.help.iter().map(|help| paint(DIM, inert(help))));
    applied(change) + &lines.iter().map(|line| format!("{INDENT}{line}\n")).collect::<String>()
}

/// Returns the old and new definitions. Unless `in_full`, they are cut to the part that differs.
pub fn before_and_after(change: &Change, in_full: bool) -> (Option<String>, Option<String>) {
    let before = change.before.as_deref();
    let after = change.after.as_deref();
    if in_full {
        return (change.before.clone(), change.after.clone());
    }
    let common_prefix = before
        .zip(after)
        .map_or(0, |(old, new)| old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count());
    let skipped = if common_prefix + CONTEXT_CHARS > SIDE_CHARS { common_prefix - CONTEXT_CHARS } else { 0 };
    let cut = |words: &str| {
        let rest: String = words.chars().skip(skipped).collect();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, clipped(&rest, SIDE_CHARS))
    };
    (before.map(cut), after.map(cut))
}

/// Describes how many stored rows violate a change, as in "2 of 30 stored rows would fail it".
pub fn violation_summary(change: &Change, stored_rows: Option<u64>) -> Option<String> {
    let failed = change.stored_violations?;
    let rows = counted(stored_rows?, "stored row");
    Some(match failed {
        0 => "no stored row would fail it".to_owned(),
        _ if change.unit == Some(Unit::Run) => format!("taken together, the {rows} would fail it"),
        _ => format!("{} of {rows} would fail it", number(failed)),
    })
}

/// Returns the source location of a failing stored row, and its failing values.
pub fn example(change: &Change, sample: &Sample) -> (String, String) {
    let uses_message = sample.values.is_empty() || change.unit == Some(Unit::Run);
    let details = if uses_message { sample.message.clone() } else { clipped_values(sample, VALUE_CHARS) };
    (place(&sample.file, sample.line), details)
}
