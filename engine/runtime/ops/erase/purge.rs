//! Deletes the old files that hold erased rows, and the Delta log entries that describe them.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use ingestia_common::cancel::Stop;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_pipeline::quarantine;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;
use ingestia_storage::cloud::REQUESTS;
use ingestia_table::delta::{
    CommitResult, LoggedFile, Purge, PurgeFilter, Snapshot, TableStore, retry_conflicts,
};
use ingestia_table::key_index;
use object_store::ObjectMeta;
use object_store::path::Path;

use super::quarantined::QuarantineMatches;
use super::removal::RemovalState;
use super::search::{Search, SearchResult, other_files, staged_files};

/// What a purge deleted.
#[derive(Default)]
pub(super) struct PurgeResult {
    pub files: u64,
    /// The table's oldest remaining version, if earlier versions were deleted.
    pub first_version: Option<u64>,
}

pub(super) async fn purge(table: &Table, removed: &RemovalState, session: &Session) -> Result<PurgeResult> {
    let resources = session.resources()?;
    let stop = &session.config.stop;
    let attempt = async || {
        let table_state = TableState::open(table, &session.storage).await?;
        table_state.catch_up(&resources).await?;
        Ok(delete_files(&table_state, removed, &resources).await?.map(|files| (table_state, files)))
    };
    let (table_state, files) = retry_conflicts(&table.location()?, attempt).await?;
    if let Some(reader) = &table_state.stored {
        for index in key_index::obsolete(&reader.snapshot, &table_state.store.objects().await?)? {
            table_state.store.delete(&index.location).await?;
        }
    }
    let truncate = async |store: &TableStore| {
        retry_conflicts(&store.folder, async || truncate_log(store, stop).await).await
    };
    truncate(&table_state.quarantine).await?;
    Ok(PurgeResult { files, first_version: truncate(&table_state.store).await? })
}

/// Returns the number of deleted files, or None if another writer committed first.
async fn delete_files(
    table_state: &TableState,
    removed: &RemovalState,
    resources: &ExecResources,
) -> Result<Option<u64>> {
    let Some(reader) = table_state.stored.as_deref() else { return Ok(Some(0)) };
    let search =
        Search { targets: &removed.targets, gathers: &[], keeps_old_rows: false, key: removed.journal.key() };
    let mut old = old_files(&reader.snapshot).await?;
    let mut to_delete = Vec::new();
    let unread: Vec<_> =
        old.iter().filter(|file| !removed.matches.files.contains_key(&file.location)).cloned().collect();
    // A reloaded table loses all its old files: an old aggregate may include the erased rows, and no search can show
    // that.
    let mut matches = SearchResult { lines: removed.matches.lines.clone(), ..SearchResult::default() };
    if !removed.journal.reloads {
        matches = search.in_others(table_state, &unread, matches, resources)?;
        old.retain(|file| holds(file, [&removed.matches.files, &matches.files]));
    }
    to_delete.push((&table_state.store, old));
    let mut snapshots = vec![reader.snapshot.clone()];
    if let Some(quarantine) = quarantine::open(&table_state.quarantine).await? {
        let mut old = old_files(&quarantine.snapshot).await?;
        let known = &removed.quarantined.files;
        if !removed.journal.reloads {
            let unread: Vec<_> =
                old.iter().filter(|file| !known.contains_key(&file.location)).cloned().collect();
            let more = QuarantineMatches::find(
                table_state,
                (&quarantine.over(Vec::new()), &unread),
                &search,
                &mut matches,
                resources,
            )
            .await?;
            old.retain(|file| holds(file, [known, &more.files]));
        }
        to_delete.push((&table_state.quarantine, old));
        snapshots.push(quarantine.snapshot);
    } else {
        to_delete.push((&table_state.quarantine, staged_files(&table_state.quarantine).await?));
    }
    if to_delete.iter().all(|(_, files)| files.is_empty()) {
        return Ok(Some(0));
    }
    // Some of these files may be staged by a run in progress. These empty commits make that run conflict and retry.
    for stored in &snapshots {
        let CommitResult::Committed(_) = stored.restate(Vec::new()).await? else { return Ok(None) };
    }
    for (store, files) in &to_delete {
        let deletes = futures::stream::iter(files).map(|file| store.delete(&file.location));
        deletes.buffer_unordered(if store.is_remote() { REQUESTS } else { 1 }).try_collect::<()>().await?;
    }
    Ok(Some(to_delete.iter().map(|(_, files)| files.len() as u64).sum()))
}

fn holds(file: &ObjectMeta, actions: [&HashMap<Path, bool>; 2]) -> bool {
    actions.iter().any(|actions| actions.get(&file.location) == Some(&true))
}

/// Lists the files in a table's folder that the snapshot does not reference.
async fn old_files(stored: &Snapshot) -> Result<Vec<ObjectMeta>> {
    let listed = other_files(stored).await?;
    let references = ingestia_table::delta::References::new(&stored.store, &stored.paths_in_use()?, &listed);
    Ok(listed.into_iter().filter(|file| !references.may_name(&file.location)).collect())
}

/// Selects the log entries of missing files, and all entries with a predicate. There is no way to know any more what a
/// missing file held, or whom a predicate was about.
struct MissingFiles<'a> {
    store: &'a TableStore,
    present: HashSet<Path>,
}

impl PurgeFilter for MissingFiles<'_> {
    fn has_file(&self, file: &LoggedFile) -> bool {
        !self.present.contains(&self.store.path_of(&file.path))
    }

    fn has_predicate(&self, _: &str) -> bool {
        true
    }
}

/// Truncates the Delta log, and returns the oldest remaining version if any was deleted. The outer None means that
/// another writer committed first.
async fn truncate_log(store: &TableStore, stop: &Stop) -> Result<Option<Option<u64>>> {
    while let Some(stored) = Snapshot::open(store).await? {
        stop.check()?;
        let listed = store.objects().await?.into_iter().map(|object| object.location);
        let present: HashSet<_> = listed.chain(stored.files()?.into_iter().map(|file| file.path)).collect();
        match stored.purge_log(&MissingFiles { store, present }, DateTime::<Utc>::MAX_UTC).await? {
            Purge::Idle => break,
            Purge::Again(CommitResult::Committed(_)) => {}
            Purge::Again(CommitResult::Conflict) => return Ok(None),
            Purge::Delete { files, first } => {
                for file in &files {
                    store.delete(&file.location).await?;
                }
                return Ok(Some(Some(first)));
            }
        }
    }
    Ok(Some(None))
}
