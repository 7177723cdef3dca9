//! Deletes the files that no version within the retention needs, and what crashed runs left.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use ingestia_core::diagnostic::Diagnostic;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::error::{Error, Result};
use crate::lake::{Place, Storage, Stored, nested_tables};
use crate::ledger::{self, Record};
use crate::options::Options;
use crate::outcome::Upkeep;
use crate::project::Table;
use crate::quarantine;
use crate::work::{Work, off_runtime};

/// What Delta keeps when a table does not say, which is also what a folder without a table gets.
const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Deletes unneeded files older than `retain`, of a table and then of its quarantine table.
///
/// The default is the table's `delta.deletedFileRetentionDuration`, or 7 days. A shorter time needs
/// `force`, since it can break readers of recent versions and runs that are under way.
pub async fn vacuum(
    table: &Table,
    retain: Option<Duration>,
    force: bool,
    options: &Options,
) -> Result<Vec<Upkeep>> {
    let (table, options) = (table.clone(), options.clone());
    off_runtime(async move || {
        let storage = Storage::new(options.dry_run)?;
        let place = storage.place(&table.location()?)?;
        let stored = ledger::open_table(&place).await?;
        let cutoff = cutoff(stored.as_ref().map_or(DEFAULT_RETENTION, Stored::retention), retain, force)?;
        let mut records = Vec::new();
        if let Some(stored) = &stored {
            stored.definition()?;
            records = ledger::chain(stored, |_| false).await?;
        }
        let held = storage.quarantine(&place)?;
        if let Some(head) = records.first() {
            quarantine::catch_up(&held, &table.plan().table.name, head, &Arc::new(Work::new(&options)))
                .await?;
        }
        let mut done = vec![
            sweep(table.name(), &place, stored.as_ref(), records_in_use(&records, cutoff), cutoff, &options)
                .await?,
        ];
        let stored = quarantine::open(&held).await?.map(|view| view.stored);
        let name = table.plan().table.quarantine().to_string();
        let upkeep = sweep(name, &held, stored.as_ref(), HashSet::new(), cutoff, &options).await?;
        done.extend((stored.is_some() || !upkeep.files_removed.is_empty()).then_some(upkeep));
        Ok(done)
    })
    .await
}

fn cutoff(own: Duration, retain: Option<Duration>, force: bool) -> Result<DateTime<Utc>> {
    let retain = retain.unwrap_or(own);
    if retain < own && !force {
        let message = format!(
            "the table keeps removed files for {} hours, and a shorter time is not safe",
            own.as_secs_f64() / 3600.0
        );
        let help = "make sure that no run or reader is under way and add `--force`, or set `delta.deletedFileRetentionDuration`";
        return Err(Error::usage(Diagnostic::error("short_retention", message).with_help(help)));
    }
    let retain = TimeDelta::from_std(retain).ok();
    Ok(retain.and_then(|retain| Utc::now().checked_sub_signed(retain)).unwrap_or(DateTime::<Utc>::MIN_UTC))
}

/// Every record that landed, and the tombstones in force at any time since the cutoff.
fn records_in_use(records: &[Record], cutoff: DateTime<Utc>) -> HashSet<Path> {
    let recent = records.iter().take_while(|record| record.told.started >= cutoff).count();
    let tombstones = records.iter().take(recent + 1).flat_map(|record| &record.state.tombstones);
    records
        .iter()
        .map(|record| ledger::record_path(&record.id))
        .chain(tombstones.map(|file| Path::from(file.as_str())))
        .collect()
}

async fn sweep(
    name: String,
    place: &Place,
    stored: Option<&Stored>,
    mut in_use: HashSet<Path>,
    cutoff: DateTime<Utc>,
    options: &Options,
) -> Result<Upkeep> {
    let mut upkeep = Upkeep::new(name, stored.map(Stored::version), options);
    let mut objects = place.objects().await?;
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    let mut keeps_vectors = false;
    if let Some(stored) = stored {
        let removed = stored.removed_since(cutoff).await?;
        // The log does not tell us which deletion vectors removed files had.
        keeps_vectors = !removed.is_empty();
        in_use.extend(removed.into_iter().chain(stored.paths_in_use()?));
    }
    let nested: Vec<_> = nested_tables(&objects).collect();
    let is_litter = |object: &&ObjectMeta| {
        let path = object.location.as_ref();
        object.last_modified < cutoff
            && !in_use.contains(&object.location)
            && is_table_file(path, stored.is_some(), keeps_vectors)
            && !nested.iter().any(|table| object.location.prefix_matches(table))
    };
    for object in objects.iter().filter(is_litter) {
        match place.store.delete(&object.location).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {
                upkeep.remove(object.location.to_string(), object.size)
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(upkeep)
}

/// Only what a Delta writer or a run could have made. In a folder with no table, only what a run could have.
fn is_table_file(path: &str, has_table: bool, keeps_vectors: bool) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_hidden =
        |part: &str| part.starts_with(['_', '.']) && !part.contains('=') && part != "_change_data";
    match folder.strip_prefix(ledger::FOLDER) {
        _ if name.starts_with('.') => name.ends_with(".tmp"),
        Some("/runs" | "/tombstones") => true,
        _ if path.split('/').any(is_hidden) => false,
        _ if !has_table => crate::write::is_ours(name),
        _ => name.ends_with(".parquet") || (name.starts_with("deletion_vector") && !keeps_vectors),
    }
}
