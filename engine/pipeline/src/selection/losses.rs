//! Detects the stored rows that a run would drop and that cannot be loaded again. Dropping them needs `--migrate`.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use indexmap::IndexSet;
use ingestia_common::error::Result;
use ingestia_common::keys::Keys;
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Change, ChangeClass, ChangeKind, Rows};
use ingestia_core::plan::{OnChangedFile, Plan, WriteMode};
use ingestia_core::words::{counted, listed};
use ingestia_table::delta::{DataFile, SnapshotReader};
use ingestia_table::run_log::{LoadedFile, is_extract};
use ingestia_table::schema::BATCH_ID;

use super::on_change;
use super::pending::PendingInputs;
use crate::context::{Input, LoadContext, Novelty};
use crate::exec::StagedChanges;
use crate::source::LoadedFiles;
use crate::table_state::TableState;

/// Whether a loaded file has affected the table. Even a snapshot without rows has.
pub(super) fn counts(plan: &Plan, loaded_file: &LoadedFile) -> bool {
    loaded_file.has_rows()
        || (plan.delete_missing && loaded_file.gone.is_none() && !loaded_file.is_unread_copy())
}

/// Adds the losses to the changes that a plan or a refusal shows, and marks the changes that cause them as needing a
/// migration.
pub fn add_to_changes(losses: &[Diagnostic], changes: &mut Vec<Change>) {
    for change in changes.iter_mut().filter(|change| change.may_drop_rows && !losses.is_empty()) {
        change.class = change.class.max(ChangeClass::Rewrite);
    }
    changes.extend(losses.iter().map(|loss| {
        let file = loss.file.as_ref().map(|file| format!(" ({file})")).unwrap_or_default();
        let change = Change::new(ChangeClass::Rewrite, format!("drop stored rows: {}{file}", loss.message));
        loss.help.iter().fold(change.of_kind(ChangeKind::Drop), Change::with_help)
    }));
}

/// Returns the losses of a rebuild, or of a table's first overwrite, that are evident from the run records.
pub(super) fn loss_before_reading(
    table_state: &TableState,
    loaded: &LoadedFiles,
    pending: &PendingInputs,
    resources: &ExecResources,
) -> Result<Vec<Diagnostic>> {
    let (plan, Some(reader)) = (table_state.plan(), table_state.stored.as_deref()) else {
        return Ok(Vec::new());
    };
    let was = table_state.run_log.state().map(|state| state.declared.write_mode);
    // These tables hold only what their source last held.
    let mirrored = was == Some(WriteMode::Merge)
        && loaded
            .files
            .iter()
            .rfind(|loaded_file| loaded_file.gone.is_none())
            .is_some_and(|loaded_file| loaded_file.mirrors);
    if (plan.replaces_table() && !table_state.evolution.starts_overwriting) || mirrored {
        return Ok(Vec::new());
    }
    let stored_ids = if reader.snapshot.has_column(BATCH_ID)
        && !loaded.files.iter().any(|loaded_file| loaded_file.anonymous)
    {
        resources.workers.each(1, async |_| reader.snapshot.distinct_texts(BATCH_ID).await)?.pop()
    } else {
        None
    };
    // An overwrite of partitions may have removed all rows of a loaded file.
    let is_stored = |loaded_file: &LoadedFile| {
        was != Some(WriteMode::Overwrite)
            || stored_ids.as_ref().is_none_or(|ids| ids.contains(&Some(loaded_file.own_id())))
    };
    let needed: IndexSet<_> = loaded
        .files
        .iter()
        .filter(|loaded_file| counts(plan, loaded_file) && is_stored(loaded_file))
        .map(LoadedFile::path)
        .collect();
    let inputs: HashMap<_, _> = pending.inputs.iter().map(|input| (input.path.as_str(), input)).collect();
    let mut losses = Vec::new();
    let mut gone = Vec::new();
    for path in needed {
        let earlier: Vec<_> =
            loaded.with_rows(path).into_iter().filter(|loaded_file| is_stored(loaded_file)).collect();
        match inputs.get(path) {
            Some(input) => losses.extend(of_file(plan, was, input, &earlier)),
            None if pending.withdrawn.contains(path)
                || (plan.source.database.is_some()
                    && earlier.iter().all(|loaded_file| is_extract(loaded_file))) => {}
            None if path == LoadedFile::NOWHERE => {
                gone.extend(earlier.iter().map(|loaded_file| loaded_file.file.as_str()))
            }
            None => gone.push(path),
        }
    }
    if !gone.is_empty() {
        let message = format!(
            "the rows of {} that cannot be found as loaded would be lost: {}",
            counted(gone.len() as u64, "file"),
            listed(&gone)
        );
        let help = "put each back into the source, or add `--migrate` to go on without them";
        losses.push(Diagnostic::error(Code::LoadedFileGone, message).with_help(help));
    }
    let known: HashSet<_> = loaded.files.iter().map(LoadedFile::own_id).collect();
    let has_foreign_rows = match stored_ids {
        Some(ids) => ids.iter().any(|id| {
            id.as_ref().is_none_or(|id| !known.contains(id) && table_state.run_log.error.is_none())
        }),
        None => {
            reader.files.iter().any(|file| !file.path.filename().is_some_and(ingestia_table::writer::is_ours))
        }
    };
    if has_foreign_rows {
        let diagnostic =
            Diagnostic::error(Code::ForeignRows, "the rows that another tool wrote would be lost");
        losses.push(diagnostic.with_help("copy them into the source, or add `--migrate` to drop them"));
    }
    Ok(losses)
}

/// Returns the loss from reloading one file. `earlier` are the file's revisions that have rows in the table.
fn of_file(
    plan: &Plan,
    was: Option<WriteMode>,
    input: &Input,
    earlier: &[&LoadedFile],
) -> Option<Diagnostic> {
    let keeps_revisions = match was.unwrap_or(plan.write_mode) {
        _ if input.is_part_of_table() => false,
        WriteMode::Append => on_change(plan) != Some(OnChangedFile::Replace),
        // The rows that a database or a query no longer has are known only once it is read.
        WriteMode::Merge if input.edition.is_some() => false,
        WriteMode::Merge => !plan.delete_missing || earlier.last().is_some_and(|last| last.old),
        WriteMode::Scd2 | WriteMode::Overwrite => true,
    };
    let is_corrected = |last: &&LoadedFile| !last.replays.is_empty() && last.corrected != Some(false);
    let (code, message, help) = if earlier.len() > 1 && keeps_revisions {
        let message = format!(
            "this was loaded in {} revisions, and the rows that only the earlier ones had would be lost",
            earlier.len()
        );
        (Code::LostRevisions, message, "add `--migrate` to go on with it as it is now")
    } else if input.novelty == Novelty::Loaded && earlier.last().is_some_and(is_corrected) {
        let message =
            "the corrections that `replay --from` made to this file's rows would be lost".to_owned();
        (Code::LostCorrections, message, "make them in the file too, or add `--migrate` to read it as it is")
    } else {
        return None;
    };
    Some(Diagnostic::error(code, message).in_file(&input.path).with_help(help))
}

/// Returns the loss that is known once the source is read: the keys that a database or a query produced before, and no
/// longer has. `staged` is None if this process cannot read the staged files.
pub async fn loss_after_reading(
    table_state: &TableState,
    load: &LoadContext,
    staged: Option<&StagedChanges>,
    rows: &Rows,
) -> Result<Option<Diagnostic>> {
    let ([input], Some(reader)) = (&load.inputs[..], load.table.stored.as_deref()) else { return Ok(None) };
    let last = table_state.run_log.loaded_files.iter().rfind(|loaded_file| loaded_file.gone.is_none());
    let was = table_state.run_log.state().map(|state| &state.declared);
    let kept_keys = was.is_some_and(|was| was.write_mode != WriteMode::Overwrite && !was.deletes_missing())
        && !last.is_some_and(|loaded_file| loaded_file.mirrors);
    if input.edition.is_none() || input.is_part_of_table() || !kept_keys {
        return Ok(None);
    }
    let (lost, help) = if load.replaces_table() {
        let lost = match staged.filter(|_| table_state.evolution.keeps_key()) {
            Some(staged) => missing_keys(load, reader, staged)
                .await?
                .saturating_sub(rows.quarantined + rows.skipped + rows.deleted),
            None => rows.removed.saturating_sub(rows.read - rows.filtered),
        };
        (lost, "add `--migrate` to drop them")
    } else if input.role.mirror.is_some() && !load.table.plan.delete_missing {
        (
            rows.removed,
            "set `table.delete_missing: false` to keep them, or add `--migrate` once to follow the source from now on",
        )
    } else {
        return Ok(None);
    };
    let message = format!("{} that the source no longer has would be lost", counted(lost, "stored row"));
    Ok((lost > 0).then(|| Diagnostic::error(Code::LostRows, message).in_file(&input.path).with_help(help)))
}

/// Returns the loss of scd2 history when a mirrored source has gone back to older versions without a repair.
pub fn history_loss(load: &LoadContext, staged: &StagedChanges) -> Option<Diagnostic> {
    let input = load.inputs.first()?;
    let lost = staged.observed.withdrawn;
    let message = format!(
        "the source has gone back to older versions, so {} would be lost",
        counted(lost, "stored version")
    );
    let help = "load its newer rows again; or add `--migrate` if those versions were wrong";
    let loss = Diagnostic::error(Code::LostRows, message).in_file(&input.path).with_help(help);
    (lost > 0 && !input.role.follows_repair).then_some(loss)
}

/// Counts the stored rows whose key is in none of the staged rows.
async fn missing_keys(load: &LoadContext, stored: &SnapshotReader, staged: &StagedChanges) -> Result<u64> {
    let new = stored.over(staged.add.iter().map(|add| DataFile::staged(&load.table.store, add)).collect());
    let mut written = load.run.resources.key_set(load.run.resources.keys());
    let mut missing = 0;
    for (reader, is_new) in [(&new, true), (stored, false)] {
        for file in 0..reader.files.len() {
            let mut batches = reader.read(file, load.table.key.clone());
            while let Some(rows) = batches.try_next().await? {
                load.run.resources.workers.check()?;
                let keys = Keys::of(&rows.columns, &load.table.key)?;
                for key in (0..keys.len()).map(|row| keys.get(row)) {
                    if is_new { written.insert(key)? } else { missing += u64::from(!written.contains(key)?) }
                }
            }
        }
    }
    Ok(missing)
}
