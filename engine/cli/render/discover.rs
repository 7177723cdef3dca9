//! What `discover` did to each dictionary, or would do.

use anstyle::Style;
use ingestia::{Discovered, Drift};

use super::text::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, inert, paint};
use super::{headline, join_counts};

/// For each status: its style, its symbol, and its labels without and with `--check`.
const STATUS_STYLES: [(Drift, Style, &str, [&str; 2]); 5] = [
    (Drift::Created, GREEN, "+", ["created", "new"]),
    (Drift::Patched, CYAN, "~", ["patched", "changed"]),
    (Drift::Gone, YELLOW, "-", ["marked as gone", "gone"]),
    (Drift::Unchanged, DIM, "·", ["unchanged"; 2]),
    (Drift::Failed, RED, "✗", ["failed"; 2]),
];

pub fn table(table: &Discovered, is_check: bool) -> String {
    let (_, style, mark, labels) =
        STATUS_STYLES.into_iter().find(|entry| entry.0 == table.status).unwrap_or(STATUS_STYLES[3]);
    let file = Vec::from_iter(table.file.iter().map(|file| inert(&file.to_string_lossy()).into_owned()));
    let mut text = headline(style, mark, &table.source, labels[usize::from(is_check)], &file);
    text.extend(table.changes.iter().map(|change| format!("    {}\n", inert(change))));
    text.extend(table.kept.iter().map(|kept| format!("    {}\n", paint(YELLOW, inert(kept)))));
    text
}

pub fn total(tables: &[Discovered], is_check: bool) -> String {
    let count = |status| tables.iter().filter(|table| table.status == status).count();
    let counts = join_counts(
        STATUS_STYLES.map(|(status, style, _, labels)| (count(status), style, labels[usize::from(is_check)])),
    );
    let advice = match count(Drift::Created) + count(Drift::Patched) + count(Drift::Gone) {
        0 => "",
        _ if is_check => " Run it without --check to update the dictionaries.",
        _ => " Read the dictionaries, then try `ingestia plan` on their folder.",
    };
    format!("{} {}.{advice}\n", paint(BOLD, "Tables:"), if tables.is_empty() { "none" } else { &counts })
}
