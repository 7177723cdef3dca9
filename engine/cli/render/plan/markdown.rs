//! A plan as a comment on a pull request. A large one loses detail first, and then its quietest tables.

use std::cmp::Reverse;

use anstream::adapter::strip_str;
use ingestia::{Action, Change, ChangeClass, Preview};
use ingestia_core::report::markup::{self, fenced};

use super::{Shown, about, affected, amount, changes, counts, look, neighbours, pending, shows_steps, text};
use crate::render::change::{self, SAMPLES};
use crate::render::text::{clipped, counted, number};

/// How many of each kind of line one table shows.
#[derive(Clone, Copy)]
struct Detail {
    lines: usize,
    samples: usize,
    /// Files, and other tables.
    names: usize,
}

const WHOLE: Detail = Detail { lines: usize::MAX, samples: SAMPLES, names: usize::MAX };

/// From the most to the least. The first that fits is used.
const DETAILS: [Detail; 5] = [
    Detail { lines: 500, samples: SAMPLES, names: 20 },
    Detail { lines: 100, samples: SAMPLES, names: 10 },
    Detail { lines: 30, samples: 1, names: 5 },
    Detail { lines: 10, samples: 1, names: 3 },
    Detail { lines: 3, samples: 0, names: 1 },
];

const QUIET_TABLES: usize = 5;
const TEXT_CHARS: usize = 300;
/// Kept for the notes that tell what was left out.
const NOTE_BYTES: usize = 400;

pub fn markdown(previews: &[Preview], failed: &[String], shown: Shown, room: usize) -> String {
    let counts = counts(previews, failed.len()).into_iter();
    let summary: Vec<_> =
        counts.map(|(count, _, words)| format!("{} {words}", number(count as u64))).collect();
    let mut comment = format!("## Plan: {}\n", summary.join(", "));
    let is_told = |preview: &&Preview| preview.action != Action::Nothing || shown.verbose || shown.explain;
    let mut told: Vec<_> = previews.iter().filter(is_told).collect();
    told.sort_by_key(|preview| urgency(preview));

    let room = room.saturating_sub(NOTE_BYTES);
    if previews.len() + failed.len() > 1 || !failed.is_empty() {
        comment += &overview(&told, failed, room / 3);
    }
    let quiet: Vec<_> =
        previews.iter().filter(|preview| !is_told(preview)).map(|preview| &preview.table).collect();
    if !quiet.is_empty() {
        comment += &format!("\n{}", tables("Nothing to do", &quiet, QUIET_TABLES));
    }
    let room = room.saturating_sub(comment.len());
    let mut sections = Vec::new();
    for detail in DETAILS {
        sections = fitting(told.iter().map(|preview| section(preview, shown, detail)), room);
        if sections.len() == told.len() {
            break;
        }
    }
    comment.extend(sections.iter().map(String::as_str));
    let is_whole =
        |(preview, section): (&&Preview, &String)| *section == self::section(preview, shown, WHOLE);
    match told.len() - sections.len() {
        0 if told.iter().zip(&sections).all(is_whole) => comment,
        0 => comment + &note("Long lists are cut short."),
        rest => {
            comment + &note(&format!("The details of {} are left out.", counted(rest as u64, "more table")))
        }
    }
}

fn note(what: &str) -> String {
    format!("\n_{what} `ingestia plan -v` or `--format json` shows everything._\n")
}

/// What a reviewer must not miss comes first.
fn urgency(preview: &Preview) -> u8 {
    match preview.action {
        Action::Stop => 0,
        Action::Migrate | Action::Rebuild => 1,
        Action::Remove => 2,
        Action::Change => 3,
        Action::Create | Action::Unknown => 4,
        Action::Blocked => 5,
        Action::Load => 6,
        _ => 7,
    }
}

/// The first parts, as many as there is room for.
fn fitting(parts: impl Iterator<Item = String>, mut room: usize) -> Vec<String> {
    parts.take_while(|part| room.checked_sub(part.len()).map(|left| room = left).is_some()).collect()
}

fn overview(told: &[&Preview], failed: &[String], room: usize) -> String {
    let row = |preview: &&Preview| {
        let files = Some(pending(preview)).filter(|files| !files.is_empty()).map(amount).unwrap_or_default();
        format!(
            "| {} | {} | {} | {files} |\n",
            code(&preview.table),
            look(preview).verdict,
            classes(changes(preview))
        )
    };
    let failed_rows = failed.iter().map(|table| format!("| {} | could not be planned | | |\n", code(table)));
    let rows = fitting(failed_rows.chain(told.iter().map(row)), room);
    let rest = match failed.len() + told.len() - rows.len() {
        0 if rows.is_empty() => return String::new(),
        0 => String::new(),
        rest => format!("| … and {} more | | | |\n", number(rest as u64)),
    };
    format!("\n| Table | Plan | Changes | Pending |\n|---|---|---|---|\n{}{rest}", rows.concat())
}

/// "1 rewrite, 2 safe".
fn classes(changes: &[Change]) -> String {
    let classes = [ChangeClass::Refused, ChangeClass::Rewrite, ChangeClass::Checked, ChangeClass::Safe];
    let counts = classes.into_iter().filter_map(|class| {
        let count = changes.iter().filter(|change| change.class == class).count() as u64;
        (count > 0).then(|| format!("{} {}", number(count), change::class(class).1))
    });
    counts.collect::<Vec<_>>().join(", ")
}

fn section(preview: &Preview, shown: Shown, detail: Detail) -> String {
    let mut parts = vec![format!("### {} {}\n", code(&preview.table), look(preview).verdict)];
    let mut changes: Vec<_> = changes(preview).iter().collect();
    if changes.len() > detail.lines {
        changes.sort_by_key(|change| Reverse((change.class, change.stored_violations)));
    }
    parts.push(list(&changes, detail.lines, |change| item(change, preview.stored_rows, detail)));
    if shows_steps(preview, shown) {
        let steps = strip_str(&text::steps(&shortened(&preview.steps, detail.lines))).to_string();
        let lines: Vec<_> = steps.lines().map(|line| line.strip_prefix("    ").unwrap_or(line)).collect();
        parts.push(block(&lines, usize::MAX));
    }
    let files = pending(preview);
    if !files.is_empty() {
        let file = |file: &ingestia::PendingFile| {
            format!("{} {}", code(&file.file), about(file)).trim_end().to_owned()
        };
        parts.push(format!("**Pending:** {}\n\n{}", amount(files), list(files, detail.names, file)));
    }
    parts.extend(neighbours(preview).map(|(title, names)| tables(title, names, detail.names)));
    for (title, entries) in affected(preview, shown).into_iter().filter(|(_, entries)| !entries.is_empty()) {
        let entry = |(name, words): &(String, String)| format!("{} {}", code(name), prose(words));
        parts.push(format!("**{title}:**\n\n{}", list(&entries, detail.names, entry)));
    }
    if shown.explain {
        parts.push(block(&preview.explain.lines().collect::<Vec<_>>(), detail.lines));
    }
    parts.iter().filter(|part| !part.is_empty()).map(|part| format!("\n{part}")).collect()
}

fn tables(title: &str, tables: &[impl AsRef<str>], most: usize) -> String {
    let names = tables.iter().take(most).map(|table| code(table.as_ref()));
    format!("**{title}:** {}\n", names.chain(more(tables.len(), most)).collect::<Vec<_>>().join(", "))
}

fn item(change: &Change, stored_rows: Option<u64>, detail: Detail) -> String {
    let mut lines = vec![format!("**{}**: {}", change::class(change.class).1, prose(&change.description))];
    let (before, after) = change::sides(change, false);
    lines.extend(before.map(|words| format!("  - was {}", code(&words))));
    lines.extend(after.map(|words| format!("  - now {}", code(&words))));
    if let Some(price) = change::price(change, stored_rows) {
        let stress = if change.stored_violations == Some(0) { "" } else { "**" };
        lines.push(format!("  - {stress}{price}{stress}"));
        let examples =
            change.samples.iter().take(detail.samples).map(|sample| change::example(change, sample));
        lines.extend(examples.map(|(place, what)| format!("    - {} {}", code(&place), code(&what))));
    }
    lines.extend(change.help.iter().map(|help| format!("  - {}", prose(help))));
    lines.join("\n")
}

fn list<T>(items: &[T], most: usize, item: impl Fn(&T) -> String) -> String {
    items
        .iter()
        .take(most)
        .map(item)
        .chain(more(items.len(), most))
        .map(|line| format!("- {line}\n"))
        .collect()
}

/// Cuts the longest steps down to about `most` lines in all, so that many columns push out no rule or key.
fn shortened(steps: &[(String, Vec<String>)], most: usize) -> Vec<(String, Vec<String>)> {
    let fits = |each: &usize| steps.iter().map(|(_, lines)| lines.len().min(*each)).sum::<usize>() <= most;
    let each = (1..=most).rev().find(fits).unwrap_or(1);
    let cut = |lines: &[String]| lines.iter().take(each).cloned().chain(more(lines.len(), each)).collect();
    steps.iter().map(|(verb, lines)| (verb.clone(), cut(lines))).collect()
}

fn block(lines: &[&str], most: usize) -> String {
    let shown = lines.iter().take(most).map(|line| clipped(line, TEXT_CHARS).into_owned());
    fenced("text", &shown.chain(more(lines.len(), most)).collect::<Vec<_>>().join("\n"))
}

fn more(all: usize, shown: usize) -> Option<String> {
    (all > shown).then(|| format!("… and {} more", number((all - shown) as u64)))
}

fn code(text: &str) -> String {
    markup::code(&clipped(text, TEXT_CHARS))
}

fn prose(words: &str) -> String {
    markup::prose(&clipped(words, TEXT_CHARS))
}
