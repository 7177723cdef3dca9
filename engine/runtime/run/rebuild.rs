//! Which files a rebuild reads: every loaded one in load order, and then the new ones.

use std::collections::{HashMap, HashSet};

use arrow::array::AsArray;
use futures::TryStreamExt;
use indexmap::IndexSet;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::{OnChangedFile, WriteMode};
use ingestia_core::types::DataType;

use super::extract::is_extract;
use super::inputs::{Loaded, Pending, on_change};
use super::{Input, Opened};
use crate::error::{Error, Result};
use crate::lake::{Field, Stored, View};
use crate::layout::SOURCE_FILE;
use crate::ledger::{Batch, Gone, Ledger};
use crate::source;
use crate::words::{counted, listed as names};
use crate::work::Work;

pub(super) fn select(
    pending: &mut Pending,
    opened: &Opened,
    loaded: &Loaded,
    listed: Vec<Input>,
    work: &Work,
) -> Result<()> {
    let (plan, overwrites) = (opened.plan(), opened.plan().write_mode == WriteMode::Overwrite);
    let needed = needed(opened, listed.first().map(|input| &input.file.identity));
    let (inputs, mut gone) = find(opened, &needed, listed);
    let same = work.crew.each(inputs.len(), async |at| loaded.same_as(&inputs[at], !overwrites))?;
    let retired = |batch: &Batch| Batch { gone: batch.gone.or(Some(Gone::Replaced)), ..batch.clone() };
    pending.restated = opened.ledger.batches.iter().map(retired).collect();
    for (input, same) in inputs.into_iter().zip(same) {
        let file = &input.file.identity;
        let (earlier, is_needed) = (loaded.with_rows(file), needed.contains(file));
        if input.withdrawn && !overwrites {
            continue;
        }
        if same.is_some_and(|batch| batch.gone.is_some()) && !overwrites {
            // The file is as the reverted run found it, so what it held before that is gone.
            gone.extend(is_needed.then(|| file.clone()));
            continue;
        }
        if is_needed && earlier.len() > 1 && keeps_revisions(opened, &input) {
            pending.losses.push(lost_revisions(file, earlier.len()));
        } else if same.is_none()
            && input.edition.is_none()
            && !overwrites
            && earlier.iter().any(|batch| batch.size > 0)
        {
            let message = "this file has changed since it was loaded, and is loaded as it is now";
            pending.warnings.push(Diagnostic::warning("changed_file", message).in_file(file));
        }
        let revision = same.map_or_else(|| loaded.next_revision(file), |batch| batch.revision);
        pending.inputs.push(Input { replaces: revision > 1, ..input.at_revision(revision) });
    }
    if !gone.is_empty() {
        return Err(files_gone(&gone));
    }
    if pending.inputs.is_empty() && opened.ledger.batches.is_empty() && !plan.allow_empty {
        let fault =
            Diagnostic::error("no_files", "the source has no file, so a rebuild would empty the table");
        return Err(Error::environment(fault.with_help("check `source`, or pass --source")));
    }
    if opened.ledger.batches.iter().any(|batch| batch.has_rows() && !batch.replays.is_empty()) {
        let message =
            "replayed rows are read from their files again, without the corrections of `replay --from`";
        let help = "those that fail are back in quarantine; mend the source files, or replay them again";
        pending.warnings.push(Diagnostic::warning("replays_undone", message).with_help(help));
    }
    Ok(())
}

/// Where records are damaged, the stored rows still name their files. Path order then stands for load order.
pub(super) async fn add_forgotten_files(ledger: &mut Ledger, stored: &Stored) -> Result<()> {
    let view = View::plain(stored.clone(), &[Field::new(SOURCE_FILE, DataType::String)])?;
    let mut known: HashSet<_> = ledger.batches.iter().map(|batch| batch.file.clone()).collect();
    let recorded = ledger.batches.len();
    for file in 0..view.files.len() {
        let mut batches = view.read(file, vec![0]);
        while let Some(rows) = batches.try_next().await? {
            for name in rows.columns[0].as_string_view().iter().flatten() {
                if !known.contains(name) {
                    known.insert(name.to_owned());
                    ledger.batches.push(Batch {
                        file: name.to_owned(),
                        revision: 1,
                        rows: 1,
                        ..Batch::default()
                    });
                }
            }
        }
    }
    if ledger.batches.len() > recorded {
        ledger.batches.sort_by(|a, b| a.file.cmp(&b.file));
    }
    Ok(())
}

/// The files whose rows would be lost without them, in the order of their last loads. `today` is the
/// first that is listed.
fn needed(opened: &Opened, today: Option<&String>) -> IndexSet<String> {
    // Even a snapshot without rows has changed the table.
    let counts = |batch: &&Batch| batch.has_rows() || (opened.plan().delete_missing && batch.gone.is_none());
    let is_renewed = |batch: &&Batch| {
        opened.plan().source.database.is_some() && is_extract(batch) && Some(&batch.file) != today
    };
    let mut files: IndexSet<_> = opened
        .ledger
        .batches
        .iter()
        .rev()
        .filter(counts)
        .filter(|batch| !is_renewed(batch))
        .map(|batch| batch.file.clone())
        .collect();
    files.reverse();
    // An overwrite never reads more than today's source.
    files.retain(|_| !opened.plan().replaces_table());
    files
}

/// The inputs in load order, and the needed files that are nowhere.
fn find(opened: &Opened, needed: &IndexSet<String>, mut inputs: Vec<Input>) -> (Vec<Input>, Vec<String>) {
    let has_own_order = opened.plan().write_mode == WriteMode::Overwrite
        || inputs.iter().any(|input| input.edition.is_some());
    let at_hand: HashSet<_> = inputs.iter().map(|input| input.file.identity.clone()).collect();
    let mut gone = Vec::new();
    for file in needed.iter().filter(|file| !at_hand.contains(*file)) {
        match elsewhere(opened, file).filter(|_| !has_own_order) {
            Some(input) => inputs.push(input),
            None => gone.push(file.clone()),
        }
    }
    if !has_own_order {
        // Of two files with one content, the one that was loaded comes first, and so stays the original.
        let order: HashMap<_, _> = needed.iter().zip(0..).collect();
        inputs.sort_by_key(|input| order.get(&input.file.identity).copied().unwrap_or(usize::MAX));
    }
    (inputs, gone)
}

/// A file that came by `--source`, or by an earlier `source.path`.
fn elsewhere(opened: &Opened, identity: &str) -> Option<Input> {
    let path = if identity.contains("://") { identity.into() } else { opened.table.base().join(identity) };
    let found = source::list(&opened.table, Some(path.to_str()?)).ok()?;
    found.into_iter().find(|file| file.identity == identity && file.repeatable()).map(Input::of_file)
}

/// Whether the table is meant to hold rows of a file's earlier revisions, which its last one may lack.
fn keeps_revisions(opened: &Opened, input: &Input) -> bool {
    let plan = opened.plan();
    let was_overwritten =
        opened.ledger.state().is_some_and(|state| state.declared.write_mode == WriteMode::Overwrite);
    match plan.write_mode {
        _ if was_overwritten => false,
        WriteMode::Append => on_change(plan) != Some(OnChangedFile::Replace),
        WriteMode::Merge => !plan.delete_missing && input.edition.is_none(),
        WriteMode::Scd2 => true,
        WriteMode::Overwrite => false,
    }
}

fn lost_revisions(file: &str, revisions: usize) -> Diagnostic {
    let message = format!(
        "this file was loaded in {revisions} revisions, and a rebuild would lose the rows that only the earlier ones had"
    );
    Diagnostic::error("lost_revisions", message)
        .in_file(file)
        .with_help("add `--migrate` to rebuild from the file as it is now")
}

fn files_gone(files: &[String]) -> Error {
    let message = format!(
        "a rebuild would lose the rows of {} that cannot be found as loaded: {}",
        counted(files.len() as u64, "file"),
        names(files)
    );
    let help = "put each back where it was, or `revert` the run that loaded it; `apply --migrate` needs no source file";
    Error::environment(Diagnostic::error("loaded_file_gone", message).with_help(help))
}
