//! What `optimize` and `vacuum` did to a table.

use ingestia::{MaintenanceResult, Status};

use super::run::look;
use super::text::{counted, inert, size};
use super::{headline, listed};

pub fn optimized(upkeep: &MaintenanceResult, verbose: bool) -> String {
    let verdict = match upkeep.dry_run {
        true => format!("would rewrite {}", removed(upkeep)),
        false => format!("rewrote {} as {}", removed(upkeep), counted(upkeep.files_added, "file")),
    };
    summary(upkeep, &verdict, "nothing to rewrite", verbose)
}

pub fn vacuumed(upkeep: &MaintenanceResult, verbose: bool) -> String {
    let verb = if upkeep.dry_run { "would delete" } else { "deleted" };
    summary(upkeep, &format!("{verb} {}", removed(upkeep)), "nothing to delete", verbose)
}

fn removed(upkeep: &MaintenanceResult) -> String {
    format!("{} ({})", counted(upkeep.files_removed.len() as u64, "file"), size(upkeep.bytes_removed))
}

fn summary(upkeep: &MaintenanceResult, done: &str, idle: &str, verbose: bool) -> String {
    let (style, mark, _) = look(upkeep.status);
    let verdict = if upkeep.status == Status::Unchanged { idle } else { done };
    let version = upkeep.version.map_or_else(|| "no table yet".to_owned(), |v| format!("version {v}"));
    let mut text = headline(style, mark, &upkeep.table, verdict, &[version]);
    if upkeep.dry_run || verbose {
        text += &listed(upkeep.files_removed.iter().map(|file| inert(file).into_owned()), verbose);
    }
    text
}
