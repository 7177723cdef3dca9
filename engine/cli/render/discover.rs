//! What `discover` did to each dictionary, or would do.

use anstyle::Style;
use ingestia::{Discovered, Drift};

use super::text::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, inert, paint};
use super::{headline, tally};

/// Each one's style and mark, and its words in a run and in a check.
const LOOKS: [(Drift, Style, &str, [&str; 2]); 5] = [
    (Drift::Created, GREEN, "+", ["created", "new"]),
    (Drift::Patched, CYAN, "~", ["patched", "changed"]),
    (Drift::Gone, YELLOW, "-", ["marked as gone", "gone"]),
    (Drift::Unchanged, DIM, "·", ["unchanged"; 2]),
    (Drift::Failed, RED, "✗", ["failed"; 2]),
];

pub fn table(table: &Discovered, is_check: bool) -> String {
    let (_, style, mark, words) = LOOKS.into_iter().find(|look| look.0 == table.status).unwrap_or(LOOKS[3]);
    let file = Vec::from_iter(table.file.iter().map(|file| inert(&file.to_string_lossy()).into_owned()));
    let mut text = headline(style, mark, &table.source, words[usize::from(is_check)], &file);
    text.extend(table.changes.iter().map(|change| format!("    {}\n", inert(change))));
    text.extend(table.kept.iter().map(|kept| format!("    {}\n", paint(YELLOW, inert(kept)))));
    text
}

pub fn total(tables: &[Discovered], is_check: bool) -> String {
    let count = |status| tables.iter().filter(|table| table.status == status).count();
    let counts =
        tally(LOOKS.map(|(status, style, _, words)| (count(status), style, words[usize::from(is_check)])));
    let advice = match count(Drift::Created) + count(Drift::Patched) + count(Drift::Gone) {
        0 => "",
        _ if is_check => " Run it without --check to update the dictionaries.",
        _ => " Read the dictionaries, then try `ingestia plan` on their folder.",
    };
    format!("{} {}.{advice}\n", paint(BOLD, "Tables:"), if tables.is_empty() { "none" } else { &counts })
}
