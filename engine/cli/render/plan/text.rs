//! A plan on a terminal.

use std::path::Path;

use ingestia::{Action, PendingFile, Preview};

use super::{Look, Shown, about, affected, amount, changes, counts, look, neighbours, pending, shows_steps};
use crate::render::text::{BOLD, CYAN, DIM, GREEN, YELLOW, inert, paint};
use crate::render::{change, headline, listed, tally};

pub fn table(preview: &Preview, shown: Shown) -> String {
    let Look { style, mark, verdict, .. } = look(preview);
    let version = preview.version.map(|version| format!("version {version}"));
    let has_news = !matches!(preview.action, Action::Nothing | Action::Remove);
    let fingerprint = (has_news || shown.verbose).then(|| format!("plan {}", preview.fingerprint));
    let details: Vec<_> = version.into_iter().chain(fingerprint).collect();
    let mut body = String::new();
    if shows_steps(preview, shown) {
        body += &section("Steps", &steps(&preview.steps));
    }
    let lines = changes(preview).iter().map(|one| change::planned(one, preview.stored_rows, shown.verbose));
    body += &section("Changes", &lines.collect::<String>());
    let files = pending(preview);
    body += &section(&format!("Pending: {}", amount(files)), &listed(files.iter().map(file), shown.verbose));
    for (title, tables) in neighbours(preview) {
        body += &section(title, &listed(tables.iter().map(|table| inert(table).into_owned()), shown.verbose));
    }
    for (title, entries) in affected(preview, shown) {
        let lines =
            entries.iter().map(|(name, words)| format!("{}  {}", inert(name), paint(DIM, inert(words))));
        body += &section(title, &listed(lines, shown.verbose));
    }
    if shown.explain {
        let lines: String = preview.explain.lines().map(|line| format!("    {}\n", inert(line))).collect();
        body += &section("DataFusion plan", &lines);
    }
    let gap = if is_one_line(preview, shown) { "" } else { "\n" };
    headline(style, mark, &preview.table, verdict, &details) + &body + gap
}

fn is_one_line(preview: &Preview, shown: Shown) -> bool {
    preview.action == Action::Nothing && !shown.verbose && !shown.explain
}

/// The last line of `plan`. `failed` tables could not be planned.
pub fn total(previews: &[Preview], failed: usize, shown: Shown) -> String {
    let gap = if previews.last().is_none_or(|last| is_one_line(last, shown)) { "\n" } else { "" };
    format!("{gap}{} {}.\n", paint(BOLD, "Plan:"), tally(counts(previews, failed)))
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
    match about(file).as_str() {
        "" => format!("{mark} {}", inert(&file.file)),
        about => format!("{mark} {}  {}", inert(&file.file), paint(DIM, about)),
    }
}
