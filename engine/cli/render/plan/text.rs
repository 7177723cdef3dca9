//! A plan on a terminal.

use std::path::Path;

use ingestia::{Action, PendingFile, Preview};

use super::{
    ActionStyle, RenderOptions, action_style, affected, changes, count_and_size, counts, file_details,
    neighbours, pending, shows_steps,
};
use crate::render::text::{BOLD, CYAN, DIM, GREEN, YELLOW, inert, paint};
use crate::render::{change, headline, join_counts, listed};

pub fn table(preview: &Preview, options: RenderOptions) -> String {
    let ActionStyle { style, mark, status_text, .. } = action_style(preview);
    let version = preview.version.map(|version| format!("version {version}"));
    let has_work = !matches!(preview.action, Action::Nothing | Action::Remove);
    let fingerprint = (has_work || options.verbose).then(|| format!("plan {}", preview.fingerprint));
    let details: Vec<_> = version.into_iter().chain(fingerprint).collect();
    let mut body = String::new();
    if shows_steps(preview, options) {
        body += &section("Steps", &steps(&preview.steps));
    }
    let lines = changes(preview).iter().map(|one| change::planned(one, preview.stored_rows, options.verbose));
    body += &section("Changes", &lines.collect::<String>());
    let files = pending(preview);
    body += &section(
        &format!("Pending: {}", count_and_size(files)),
        &listed(files.iter().map(file), options.verbose),
    );
    for (title, tables) in neighbours(preview) {
        body +=
            &section(title, &listed(tables.iter().map(|table| inert(table).into_owned()), options.verbose));
    }
    for (title, entries) in affected(preview, options) {
        let lines =
            entries.iter().map(|(name, words)| format!("{}  {}", inert(name), paint(DIM, inert(words))));
        body += &section(title, &listed(lines, options.verbose));
    }
    if options.explain {
        let lines: String = preview.explain.lines().map(|line| format!("    {}\n", inert(line))).collect();
        body += &section("DataFusion plan", &lines);
    }
    let gap = if is_one_line(preview, options) { "" } else { "\n" };
    headline(style, mark, &preview.table, status_text, &details) + &body + gap
}

fn is_one_line(preview: &Preview, options: RenderOptions) -> bool {
    preview.action == Action::Nothing && !options.verbose && !options.explain
}

/// The last line of `plan`. `failed` tables could not be planned.
pub fn total(previews: &[Preview], failed: usize, options: RenderOptions) -> String {
    let gap = if previews.last().is_none_or(|last| is_one_line(last, options)) { "\n" } else { "" };
    format!("{gap}{} {}.\n", paint(BOLD, "Plan:"), join_counts(counts(previews, failed)))
}

pub fn saved(file: &Path) -> String {
    let file = file.display().to_string();
    format!("Saved to {0}. Add `--plan {0}` to `ingestia apply` to do exactly this.\n", inert(&file))
}

fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n  {}\n{body}", paint(BOLD, title)) }
}

pub(super) fn steps(steps: &[(String, Vec<String>)]) -> String {
    let width = steps.iter().map(|(verb, _)| verb.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for (verb, lines) in steps {
        for (n, line) in lines.iter().enumerate() {
            let verb = format!("{:<width$}", if n == 0 { verb } else { "" });
            text += &format!("    {}  {}\n", paint(CYAN, verb), inert(line));
        }
    }
    text
}

fn file(file: &PendingFile) -> String {
    let mark = if file.changed { paint(YELLOW, "~") } else { paint(GREEN, "+") };
    match file_details(file).as_str() {
        "" => format!("{mark} {}", inert(&file.file)),
        file_details => format!("{mark} {}  {}", inert(&file.file), paint(DIM, file_details)),
    }
}
