//! The receipt of an erasure.

use ingestia::{Erasure, Status};

use super::headline;
use super::run::status_style;
use super::text::{BOLD, counted, inert, paint};

pub fn receipt(erasure: &Erasure) -> String {
    let (style, mark, word) = status_style(erasure.status);
    let tense = |done: &'static str, planned: &'static str| if erasure.dry_run { planned } else { done };
    let status_text = match erasure.status {
        Status::Applied if erasure.erased_rows + erasure.quarantined_rows == 0 => {
            format!("{} old versions only", tense("erased", "would erase"))
        }
        Status::Applied => format!(
            "{} {} and {}",
            tense("erased", "would erase"),
            counted(erasure.erased_rows, "row"),
            counted(erasure.quarantined_rows, "quarantined row")
        ),
        Status::Unchanged => "no row matches".to_owned(),
        _ => format!("{word} after {}", counted(erasure.erased_rows + erasure.quarantined_rows, "row")),
    };
    let files = [(erasure.files_rewritten, "rewritten"), (erasure.files_deleted, "deleted")];
    let files = files.into_iter().filter(|(count, _)| *count > 0);
    let details: Vec<_> =
        files.map(|(count, action)| format!("{} {action}", counted(count, "file"))).collect();
    let mut lines = Vec::new();
    lines.extend(erasure.recomputed.then(|| "recomputed from the tables that it reads".to_owned()));
    lines.extend(erasure.first_readable_version.map(|first| {
        format!("versions before {first} {} be read", tense("can no longer", "could then no longer"))
    }));
    let remembered = erasure.remembered.iter().map(|columns| columns.join(" and "));
    lines.extend(
        remembered
            .map(|columns| format!("later loads {} these values of {columns}", tense("skip", "would skip"))),
    );
    lines.extend(erasure.source_files.iter().map(|file| format!("still in the source: {file}")));
    let lines: String = lines.iter().map(|line| format!("    {}\n", inert(line))).collect();
    headline(style, mark, &erasure.table, &status_text, &details) + &lines
}

/// Renders the last line of `erase`.
pub fn total(erasures: &[Erasure]) -> String {
    let rows = erasures.iter().map(|erasure| erasure.erased_rows + erasure.quarantined_rows).sum();
    let tables =
        counted(erasures.iter().filter(|erasure| erasure.status == Status::Applied).count() as u64, "table");
    let is_dry = erasures.iter().any(|erasure| erasure.dry_run);
    let text = match (erasures.iter().any(|erasure| erasure.status == Status::Applied), is_dry) {
        (true, false) if rows == 0 => format!("Erased old versions of {tables}."),
        (true, true) if rows == 0 => format!("Would erase old versions of {tables}."),
        (true, false) => format!("Erased {} from {tables}.", counted(rows, "row")),
        (true, true) => format!("Would erase {} from {tables}.", counted(rows, "row")),
        (false, false) => "Nothing matched. The value is remembered all the same.".to_owned(),
        (false, true) => "Nothing matches. The value would be remembered all the same.".to_owned(),
    };
    format!("{}\n", paint(BOLD, text))
}
