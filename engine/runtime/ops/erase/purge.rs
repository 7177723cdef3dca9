//! Deletes the old files that hold erased rows, and the part of the log that tells of them.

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
use ingestia_table::delta::{CommitResult, LoggedFile, Purge, Purged, Snapshot, TableStore, retry_conflicts};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::quarantined::Quarantined;
use super::removal::Removed;
use super::search::{Found, Search, other_files};

#[derive(Default)]
pub(super) struct Deleted {
    pub files: u64,
    /// The table's oldest version, if earlier ones went.
    pub first_version: Option<u64>,
}

pub(super) async fn purge(table: &Table, removed: &Removed, session: &Session) -> Result<Deleted> {
    let (resources, stop) = (session.resources()?, &session.config.stop);
    let attempt = async || {
        let opened = TableState::open(table, &session.storage).await?;
        opened.catch_up(&resources).await?;
        Ok(delete_files(&opened, removed, &resources).await?.map(|files| (opened, files)))
    };
    let (opened, files) = retry_conflicts(&table.location()?, attempt).await?;
    let truncate = async |place: &TableStore| {
        retry_conflicts(&place.folder, async || truncate_log(place, stop).await).await
    };
    truncate(&opened.quarantine).await?;
    Ok(Deleted { files, first_version: truncate(&opened.place).await? })
}

/// None if another writer came first.
async fn delete_files(
    opened: &TableState,
    removed: &Removed,
    resources: &ExecResources,
) -> Result<Option<u64>> {
    let Some(view) = opened.stored.as_deref() else { return Ok(Some(0)) };
    let search =
        Search { targets: &removed.targets, gathers: &[], keeps_old_rows: false, key: removed.journal.key() };
    let (mut old, mut doomed) = (old_files(&view.stored).await?, Vec::new());
    let unread: Vec<_> =
        old.iter().filter(|file| !removed.found.files.contains_key(&file.location)).cloned().collect();
    // An old total was made from the erased rows too, and nothing in it tells so.
    let mut found = Found { lines: removed.found.lines.clone(), ..Found::default() };
    if !removed.journal.reloads {
        found = search.in_others(opened, &unread, found, resources)?;
        old.retain(|file| holds(file, [&removed.found.files, &found.files]));
    }
    doomed.push((view.stored.clone(), old));
    if let Some(held) = quarantine::open(&opened.quarantine).await? {
        let (mut old, known) = (old_files(&held.stored).await?, &removed.quarantined.files);
        if !removed.journal.reloads {
            let unread: Vec<_> =
                old.iter().filter(|file| !known.contains_key(&file.location)).cloned().collect();
            let more =
                Quarantined::find(opened, (&held.over(Vec::new()), &unread), &search, &mut found, resources)
                    .await?;
            old.retain(|file| holds(file, [known, &more.files]));
        }
        doomed.push((held.stored, old));
    }
    if doomed.iter().all(|(_, files)| files.is_empty()) {
        return Ok(Some(0));
    }
    // Some of these files may be those of a run that is under way. After these commits it starts again.
    for (stored, _) in &doomed {
        let CommitResult::Committed(_) = stored.restate(Vec::new()).await? else { return Ok(None) };
    }
    for (stored, files) in &doomed {
        let deletes = futures::stream::iter(files).map(|file| stored.place.delete(&file.location));
        deletes
            .buffer_unordered(if stored.place.is_remote() { REQUESTS } else { 1 })
            .try_collect::<()>()
            .await?;
    }
    Ok(Some(doomed.iter().map(|(_, files)| files.len() as u64).sum()))
}

fn holds(file: &ObjectMeta, actions: [&HashMap<Path, bool>; 2]) -> bool {
    actions.iter().any(|actions| actions.get(&file.location) == Some(&true))
}

/// The files in a table's folder that its version does not read.
async fn old_files(stored: &Snapshot) -> Result<Vec<ObjectMeta>> {
    let listed = other_files(stored).await?;
    let references = ingestia_table::delta::References::new(&stored.place, &stored.paths_in_use()?, &listed);
    Ok(listed.into_iter().filter(|file| !references.may_name(&file.location)).collect())
}

/// Nothing tells any more what a missing file held, nor whom a predicate was about.
struct Missing<'a> {
    place: &'a TableStore,
    present: HashSet<Path>,
}

impl Purged for Missing<'_> {
    fn has_file(&self, file: &LoggedFile) -> bool {
        !self.present.contains(&self.place.path_of(&file.path))
    }

    fn has_predicate(&self, _: &str) -> bool {
        true
    }
}

/// Gives the oldest version that is left, if any went. The outer None means that another writer came first.
async fn truncate_log(place: &TableStore, stop: &Stop) -> Result<Option<Option<u64>>> {
    while let Some(stored) = Snapshot::open(place).await? {
        stop.check()?;
        let listed = place.objects().await?.into_iter().map(|object| object.location);
        let present: HashSet<_> = listed.chain(stored.files()?.into_iter().map(|file| file.path)).collect();
        match stored.purge_log(&Missing { place, present }, DateTime::<Utc>::MAX_UTC).await? {
            Purge::Idle => break,
            Purge::Again(CommitResult::Committed(_)) => {}
            Purge::Again(CommitResult::Conflict) => return Ok(None),
            Purge::Delete { files, first } => {
                for file in &files {
                    place.delete(&file.location).await?;
                }
                return Ok(Some(Some(first)));
            }
        }
    }
    Ok(Some(None))
}
