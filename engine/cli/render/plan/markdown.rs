//! Renders a plan as a pull request comment. A plan that is too large loses detail first, and then its least urgent
//! tables.

use std::cmp::Reverse;

use anstream::adapter::strip_str;
use ingestia::{Action, Change, ChangeClass, Preview};
use ingestia_core::report::markup::{self, fenced};

use super::{
    RenderOptions, action_style, affected, changes, count_and_size, counts, file_details, neighbours,
    pending, shows_steps, text,
};
use crate::render::change::{self, SAMPLES};
use crate::render::text::{clipped, counted, number};

/// How many of each kind of line one table shows.
#[derive(Clone, Copy)]
struct Detail {
    lines: usize,
    samples: usize,
    /// The limit for lists of files and of other tables.
    names: usize,
}

const FULL_DETAIL: Detail = Detail { lines: usize::MAX, samples: SAMPLES, names: usize::MAX };

/// The levels of detail, from most to least. The first that fits is used.
const DETAILS: [Detail; 5] = [
    Detail { lines: 500, samples: SAMPLES, names: 20 },
    Detail { lines: 100, samples: SAMPLES, names: 10 },
    Detail { lines: 30, samples: 1, names: 5 },
    Detail { lines: 10, samples: 1, names: 3 },
    Detail { lines: 3, samples: 0, names: 1 },
];

const LISTED_UNCHANGED_TABLES: usize = 5;
const TEXT_CHARS: usize = 300;
/// The bytes reserved for the truncation notes.
const NOTE_BYTES: usize = 400;

pub fn markdown(previews: &[Preview], failed: &[String], options: RenderOptions, room: usize) -> String {
    let counts = counts(previews, failed.len()).into_iter();
    let summary: Vec<_> =
        counts.map(|(count, _, words)| format!("{} {words}", number(count as u64))).collect();
    let mut comment = format!("## Plan: {}\n", summary.join(", "));
    let is_listed =
        |preview: &&Preview| preview.action != Action::Nothing || options.verbose || options.explain;
    let mut listed: Vec<_> = previews.iter().filter(is_listed).collect();
    listed.sort_by_key(|preview| urgency(preview));

    let room = room.saturating_sub(NOTE_BYTES);
    if previews.len() + failed.len() > 1 || !failed.is_empty() {
        comment += &overview(&listed, failed, room / 3);
    }
    let unchanged: Vec<_> =
        previews.iter().filter(|preview| !is_listed(preview)).map(|preview| &preview.table).collect();
    if !unchanged.is_empty() {
        comment += &format!("\n{}", tables("Nothing to do", &unchanged, LISTED_UNCHANGED_TABLES));
    }
    let room = room.saturating_sub(comment.len());
    let mut sections = Vec::new();
    for detail in DETAILS {
        sections = take_fitting(listed.iter().map(|preview| section(preview, options, detail)), room);
        if sections.len() == listed.len() {
            break;
        }
    }
    comment.extend(sections.iter().map(String::as_str));
    let is_complete =
        |(preview, section): (&&Preview, &String)| *section == self::section(preview, options, FULL_DETAIL);
    match listed.len() - sections.len() {
        0 if listed.iter().zip(&sections).all(is_complete) => comment,
        0 => comment + &note("Long lists are cut short."),
        rest => {
            comment + &note(&format!("The details of {} are left out.", counted(rest as u64, "more table")))
        }
    }
}

fn note(what: &str) -> String {
    format!("\n_{what} `ingestia plan -v` or `--format json` shows everything._\n")
}

/// The sort key that puts the actions a reviewer must not miss first.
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

/// Returns the leading parts that fit in `room` bytes.
fn take_fitting(parts: impl Iterator<Item = String>, mut room: usize) -> Vec<String> {
    parts.take_while(|part| room.checked_sub(part.len()).map(|left| room = left).is_some()).collect()
}

fn overview(listed: &[&Preview], failed: &[String], room: usize) -> String {
    let row = |preview: &&Preview| {
        let files =
            Some(pending(preview)).filter(|files| !files.is_empty()).map(count_and_size).unwrap_or_default();
        format!(
            "| {} | {} | {} | {files} |\n",
            code(&preview.table),
            action_style(preview).status_text,
            classes(changes(preview))
        )
    };
    let failed_rows = failed.iter().map(|table| format!("| {} | could not be planned | | |\n", code(table)));
    let rows = take_fitting(failed_rows.chain(listed.iter().map(row)), room);
    let rest = match failed.len() + listed.len() - rows.len() {
        0 if rows.is_empty() => return String::new(),
        0 => String::new(),
        rest => format!("| … and {} more | | | |\n", number(rest as u64)),
    };
    format!("\n| Table | Plan | Changes | Pending |\n|---|---|---|---|\n{}{rest}", rows.concat())
}

/// Counts the changes by class, as in "1 rewrite, 2 safe".
fn classes(changes: &[Change]) -> String {
    let classes = [ChangeClass::Refused, ChangeClass::Rewrite, ChangeClass::Checked, ChangeClass::Safe];
    let counts = classes.into_iter().filter_map(|class| {
        let count = changes.iter().filter(|change| change.class == class).count() as u64;
        (count > 0).then(|| format!("{} {}", number(count), change::class(class).1))
    });
    counts.collect::<Vec<_>>().join(", ")
}

fn section(preview: &Preview, options: RenderOptions, detail: Detail) -> String {
    let mut parts = vec![format!("### {} {}\n", code(&preview.table), action_style(preview).status_text)];
    let mut changes: Vec<_> = changes(preview).iter().collect();
    if changes.len() > detail.lines {
        changes.sort_by_key(|change| Reverse((change.class, change.stored_violations)));
    }
    parts.push(list(&changes, detail.lines, |change| item(change, preview.stored_rows, detail)));
    if shows_steps(preview, options) {
        let steps = strip_str(&text::steps(&shortened(&preview.steps, detail.lines))).to_string();
        let lines: Vec<_> = steps.lines().map(|line| line.strip_prefix("    ").unwrap_or(line)).collect();
        parts.push(block(&lines, usize::MAX));
    }
    let files = pending(preview);
    if !files.is_empty() {
        let file = |file: &ingestia::PendingFile| {
            format!("{} {}", code(&file.file), file_details(file)).trim_end().to_owned()
        };
        parts.push(format!("**Pending:** {}\n\n{}", count_and_size(files), list(files, detail.names, file)));
    }
    parts.extend(neighbours(preview).map(|(title, names)| tables(title, names, detail.names)));
    for (title, entries) in affected(preview, options).into_iter().filter(|(_, entries)| !entries.is_empty())
    {
        let entry = |(name, words): &(String, String)| format!("{} {}", code(name), prose(words));
        parts.push(format!("**{title}:**\n\n{}", list(&entries, detail.names, entry)));
    }
    if options.explain {
        parts.push(block(&preview.explain.lines().collect::<Vec<_>>(), detail.lines));
    }
    parts.iter().filter(|part| !part.is_empty()).map(|part| format!("\n{part}")).collect()
}

fn tables(title: &str, tables: &[impl AsRef<str>], limit: usize) -> String {
    let names = tables.iter().take(limit).map(|table| code(table.as_ref()));
    format!("**{title}:** {}\n", names.chain(more(tables.len(), limit)).collect::<Vec<_>>().join(", "))
}

fn item(change: &Change, stored_rows: Option<u64>, detail: Detail) -> String {
    let mut lines = vec![format!("**{}**: {}", change::class(change.class).1, prose(&change.description))];
    let (before, after) = change::before_and_after(change, false);
    lines.extend(before.map(|words| format!("  - was {}", code(&words))));
    lines.extend(after.map(|words| format!("  - now {}", code(&words))));
    if let Some(violation_summary) = change::violation_summary(change, stored_rows) {
        let stress = if change.stored_violations == Some(0) { "" } else { "**" };
        lines.push(format!("  - {stress}{violation_summary}{stress}"));
        let examples =
            change.samples.iter().take(detail.samples).map(|sample| change::example(change, sample));
        lines.extend(examples.map(|(place, what)| format!("    - {} {}", code(&place), code(&what))));
    }
    lines.extend(change.help.iter().map(|help| format!("  - {}", prose(help))));
    lines.join("\n")
}

fn list<T>(items: &[T], limit: usize, item: impl Fn(&T) -> String) -> String {
    items
        .iter()
        .take(limit)
        .map(item)
        .chain(more(items.len(), limit))
        .map(|line| format!("- {line}\n"))
        .collect()
}

/// Truncates the longest steps to about `limit` lines in total, so that a long list of columns does not push out rules
/// or keys.
fn shortened(steps: &[(String, Vec<String>)], limit: usize) -> Vec<(String, Vec<String>)> {
    let fits = |each: &usize| steps.iter().map(|(_, lines)| lines.len().min(*each)).sum::<usize>() <= limit;
    let each = (1..=limit).rev().find(fits).unwrap_or(1);
    let cut = |lines: &[String]| lines.iter().take(each).cloned().chain(more(lines.len(), each)).collect();
    steps.iter().map(|(verb, lines)| (verb.clone(), cut(lines))).collect()
}

fn block(lines: &[&str], limit: usize) -> String {
    let shown = lines.iter().take(limit).map(|line| clipped(line, TEXT_CHARS).into_owned());
    fenced("text", &shown.chain(more(lines.len(), limit)).collect::<Vec<_>>().join("\n"))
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
