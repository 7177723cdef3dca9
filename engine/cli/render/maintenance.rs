//! What `optimize` and `vacuum` did to a table.

use ingestia::{MaintenanceResult, Status};

use super::run::status_style;
use super::text::{counted, inert, size};
use super::{headline, listed};

pub fn optimized(result: &MaintenanceResult, verbose: bool) -> String {
    let status_text = if result.dry_run {
        format!("would rewrite {}", removed(result))
    } else {
        format!("rewrote {} as {}", removed(result), counted(result.files_added, "file"))
    };
    summary(result, &status_text, "nothing to rewrite", verbose)
}

pub fn vacuumed(result: &MaintenanceResult, verbose: bool) -> String {
    let verb = if result.dry_run { "would delete" } else { "deleted" };
    summary(result, &format!("{verb} {}", removed(result)), "nothing to delete", verbose)
}

fn removed(result: &MaintenanceResult) -> String {
    format!("{} ({})", counted(result.files_removed.len() as u64, "file"), size(result.bytes_removed))
}

fn summary(result: &MaintenanceResult, done: &str, idle: &str, verbose: bool) -> String {
    let (style, mark, _) = status_style(result.status);
    let status_text = if result.status == Status::Unchanged { idle } else { done };
    let version = result.version.map_or_else(|| "no table yet".to_owned(), |v| format!("version {v}"));
    let mut text = headline(style, mark, &result.table, status_text, &[version]);
    if result.dry_run || verbose {
        text += &listed(result.files_removed.iter().map(|file| inert(file).into_owned()), verbose);
    }
    text
}
