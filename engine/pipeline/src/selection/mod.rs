//! Selects the inputs that a run reads, so that each file loads once.
//!
//! [`select`] compares a source's [`Listing`] with the run log. It detects moved, changed and duplicate files, finds
//! the stored rows that the run would lose, and orders the inputs. The result is a [`PendingInputs`].

mod layers;
mod losses;
mod moves;
mod ordering;
mod path_index;
mod pending;
mod rebuild;
mod snapshots;
mod upstream_quarantine;
mod upstream_query;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{OnChangedFile, Plan, TableRef, WriteMode};
use ingestia_sources::database::Extraction;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{LoadedFile, Removal};
use ingestia_table::schema::BATCH_ID;
use xxhash_rust::xxh3::xxh3_128;

pub use self::losses::{add_to_changes, history_loss, loss_after_reading};
pub use self::ordering::{check_order, reword_order_error};
pub use self::pending::PendingInputs;
pub use self::snapshots::reorder_snapshots;
pub use self::upstream_quarantine::add_quarantined_keys;
use crate::context::Input;
use crate::source::{self, Listing, LoadedFiles, source_of};
use crate::table_state::TableState;

/// Selects and orders the inputs of a run. If the upstream table was repaired, the returned table state is marked for a
/// rebuild.
pub async fn select<'a>(
    table_state: &'a TableState,
    listing: Listing,
    parents: &BTreeMap<TableRef, Snapshot>,
    resources: &ExecResources,
    config: &ExecConfig,
) -> Result<(Cow<'a, TableState>, PendingInputs)> {
    let plan = table_state.plan();
    if on_change(plan) == Some(OnChangedFile::Replace) && !plan.control_columns {
        let message = "`on_changed_file: replace` finds a file's old rows by their control columns";
        let help = "set `table.enable_control_columns: true`, or choose `fail` or `append`";
        return Err(Error::usage(Diagnostic::error(Code::NoControlColumns, message).with_help(help)));
    }
    if !layers::needs_rebuild(table_state, &listing)? {
        let reads_upstream_append = listing.upstream.is_some() && !table_state.rebuilding;
        let pending = choose(table_state, listing, parents, resources, config)?;
        // A load from scratch would keep an old snapshot's rows for the keys whose later rows are quarantined.
        if !reads_upstream_append || !pending.inputs.iter().any(|input| input.role.is_old) {
            return Ok((Cow::Borrowed(table_state), pending));
        }
    }
    let table_state = table_state.for_reload();
    let pending = choose(
        &table_state,
        source_of(table_state.plan(), config).list(&table_state, config).await?,
        parents,
        resources,
        config,
    )?;
    Ok((Cow::Owned(table_state), pending))
}

fn choose(
    table_state: &TableState,
    listing: Listing,
    parents: &BTreeMap<TableRef, Snapshot>,
    resources: &ExecResources,
    config: &ExecConfig,
) -> Result<PendingInputs> {
    let plan = table_state.plan();
    let Listing { mut inputs, mut loaded_files, upstream, was_audited, suspect_runs } = listing;
    let moved = moves::follow(table_state, &mut inputs, &mut loaded_files, resources)?;
    source::follow_source(&table_state.table, &moved, &mut loaded_files)?;
    let loaded = LoadedFiles::new(&loaded_files);
    let overwrites = plan.write_mode == WriteMode::Overwrite;
    let same = resources.workers.each(inputs.len(), async |at| loaded.same_as(&inputs[at], !overwrites))?;
    let listed: Vec<_> = inputs.into_iter().zip(same).collect();
    let mut pending = PendingInputs::new(table_state, &loaded_files, input_hash(plan, &listed, parents));
    pending.needs_note = !moved.is_empty() || (was_audited && upstream != pending.upstream);
    (pending.moved, pending.upstream) = (moved, upstream.or(pending.upstream));
    pending.suspect_runs = suspect_runs.or_else(|| runs_taken_back(plan, &loaded, &listed));
    let withdrawn = listed.iter().filter(|(input, _)| input.withdrawn);
    pending.withdrawn = withdrawn.map(|(input, _)| input.path.clone()).collect();
    pending.losses.extend(layers::started_over(table_state, &loaded, &pending));
    if table_state.rebuilding {
        rebuild::select(&mut pending, table_state, &loaded, listed)?
    } else {
        select_changes(&mut pending, table_state, &loaded, listed)?
    }
    pending.filter_duplicates(table_state, &loaded)?;
    if table_state.rebuilding || table_state.evolution.starts_overwriting {
        pending.losses.extend(losses::loss_before_reading(table_state, &loaded, &pending, resources)?);
    }
    ordering::arrange(&mut pending, table_state, &loaded, config)?;
    Ok(pending)
}

/// Each listed input, with the loaded file that has its content, if any.
pub(super) type ListedInputs<'a> = Vec<(Input, Option<&'a LoadedFile>)>;

/// Returns the runs whose rows are in doubt, or None unless some loaded file was corrected or withdrawn. Only the runs
/// of withdrawn files are in doubt, because most rows of a corrected file may have been right.
fn runs_taken_back(plan: &Plan, loaded: &LoadedFiles, listed: &ListedInputs) -> Option<Vec<String>> {
    let is_corrected =
        |input: &Input| input.is_part_of_table() || on_change(plan) == Some(OnChangedFile::Replace);
    let mut runs = None;
    for (input, _) in listed.iter().filter(|(input, same)| same.is_none() && is_corrected(input)) {
        for loaded_file in loaded.with_rows(&input.path) {
            runs.get_or_insert_with(BTreeSet::new).extend(input.withdrawn.then(|| loaded_file.run.clone()));
        }
    }
    runs.map(Vec::from_iter)
}

fn select_changes(
    pending: &mut PendingInputs,
    table_state: &TableState,
    loaded: &LoadedFiles,
    listed: ListedInputs,
) -> Result<()> {
    let plan = table_state.plan();
    let is_up_to_date =
        table_state.run_log.state().is_some_and(|state| state.input_hash == pending.input_hash)
            && !table_state.evolution.needs_commit;
    let has_new_content = listed.iter().any(|(_, same)| same.is_none());
    let reloads =
        plan.write_mode == WriteMode::Overwrite && (!is_up_to_date || has_new_content || plan.reads_clock());
    let reverted = || {
        listed
            .iter()
            .filter_map(|(_, same)| *same)
            .filter(|loaded_file| loaded_file.gone == Some(Removal::Reverted))
    };
    if reloads && !has_new_content && reverted().next().is_some() {
        let message = "this file was reverted, so the table is not overwritten until some file changes";
        pending.warnings.extend(reverted().map(|loaded_file| reverted_file(loaded_file, message)));
        return Ok(());
    }
    let vacated = vacated_positions(loaded, &pending.withdrawn);
    let mut refused = regrouped_sheets(plan, loaded, &listed);
    for (mut input, same) in listed {
        if input.replaced_upstream {
            input.in_place_of = vacated.get(input.sorts_as.as_str()).cloned();
        }
        match same {
            Some(loaded_file)
                if reloads
                    && loaded_file.gone.is_some()
                    && loaded.with_rows(loaded_file.path()).is_empty() => {}
            Some(loaded_file) if reloads => {
                let message = "this file was reverted, but is loaded again, since its earlier rows go with this overwrite";
                pending.warnings.extend(loaded_file.gone.map(|_| reverted_file(loaded_file, message)));
                pending.inputs.push(loaded.as_reloaded(input, loaded_file));
            }
            Some(loaded_file) => {
                let now = input.refresh(loaded_file);
                // Format version 1 identified a compressed file by its compressed bytes, which are gone once it is
                // decompressed.
                pending.needs_note |= now.unpacked != loaded_file.unpacked;
                pending.restated.extend(Some(now).filter(|now| now != loaded_file));
            }
            None => refused.extend(add_input(pending, table_state, loaded, input)?),
        }
    }
    if reloads && plan.replaces_table() {
        // This run removes their rows, so these files no longer count as loaded.
        let staying: HashSet<_> = pending.inputs.iter().map(|input| &input.batch_id).collect();
        let gone = loaded
            .files
            .iter()
            .filter(|loaded_file| loaded_file.has_rows() && !staying.contains(&loaded_file.own_id()));
        pending.restated.extend(gone.map(LoadedFile::retired));
    }
    if refused.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Rejected, refused)) }
}

/// Finds the workbooks that were loaded under the other kind of `source.sheet`, and whose rows would be loaded twice. A
/// workbook is one file under a single `sheet`, and several files under a list.
fn regrouped_sheets(plan: &Plan, loaded: &LoadedFiles, listed: &ListedInputs) -> Vec<Diagnostic> {
    let paths = loaded.files.iter().filter(|loaded_file| loaded_file.has_rows()).map(LoadedFile::path);
    let split: HashSet<_> =
        paths.flat_map(|path| path.match_indices('#').map(|(at, _)| &path[..at])).collect();
    let new = listed
        .iter()
        .filter(|(input, same)| same.is_none() && input.is_file() && plan.write_mode != WriteMode::Overwrite);
    let regrouped = new.filter_map(|(input, _)| match input.file.workbook() {
        Some(book) => (!loaded.with_rows(book).is_empty()).then_some(book),
        None => split.get(input.path.as_str()).copied(),
    });
    let diagnostic = |book: &str| {
        let message =
            "this workbook was loaded under another kind of `source.sheet`, so its rows would come twice";
        Diagnostic::error(Code::ChangedFile, message)
            .in_file(book)
            .with_help("run `apply --rebuild --migrate` once")
    };
    BTreeSet::from_iter(regrouped).into_iter().map(diagnostic).collect()
}

/// Returns the load positions of withdrawn files, by sort name.
///
/// A file that was moved and then corrected has a new name in the upstream table, but is ranked by its old name. Of two
/// files with one sort name, the one that is only now withdrawn wins.
fn vacated_positions<'a>(loaded: &LoadedFiles<'a>, withdrawn: &HashSet<String>) -> HashMap<&'a str, String> {
    let is_vacating = |loaded_file: &&LoadedFile| {
        loaded_file.belongs_to.is_none() && withdrawn.contains(loaded_file.path())
    };
    let mut loaded_files: Vec<_> = loaded.files.iter().filter(is_vacating).collect();
    loaded_files.sort_by_key(|loaded_file| loaded_file.has_rows());
    loaded_files
        .into_iter()
        .map(|loaded_file| (loaded_file.sort_name(), loaded_file.first_revision_id()))
        .collect()
}

/// Adds a new or changed file to the pending inputs, or returns the diagnostic with which its change rejects the run.
fn add_input(
    pending: &mut PendingInputs,
    table_state: &TableState,
    loaded: &LoadedFiles,
    input: Input,
) -> Result<Option<Diagnostic>> {
    let earlier = loaded.with_rows(&input.path);
    let mut input = loaded.as_next_revision(input);
    // Each stream or extract is new, whatever its name.
    let policy = on_change(table_state.plan())
        .filter(|_| input.can_repeat() && input.file.batch_source::<Extraction>().is_none());
    match policy {
        Some(OnChangedFile::Fail) if !earlier.is_empty() => return Ok(Some(changed(&input))),
        Some(OnChangedFile::Append) if input.withdrawn && !earlier.is_empty() => {
            return Ok(Some(changed(&input)));
        }
        Some(OnChangedFile::Replace) => {
            let has_ids =
                table_state.stored.as_ref().is_some_and(|reader| reader.snapshot.has_column(BATCH_ID));
            if earlier.iter().any(|loaded_file| loaded_file.anonymous || !has_ids) {
                let message = "this file was loaded without control columns, so its old rows cannot be found";
                let diagnostic = Diagnostic::error(Code::NoControlColumns, message).in_file(&input.path);
                return Err(Error::usage(
                    diagnostic.with_help("run `apply --rebuild` to load the whole table anew"),
                ));
            }
            pending.replaced.extend(earlier.iter().map(|loaded_file| loaded_file.own_id()));
            pending.restated.extend(earlier.iter().map(|loaded_file| loaded_file.retired()));
        }
        _ => {}
    }
    let revisions = loaded.revisions(&input.path);
    let takes_earlier_position = policy == Some(OnChangedFile::Replace)
        || (earlier.is_empty() && revisions.iter().any(|loaded_file| loaded_file.gone.is_some()));
    if let Some(last) = revisions.last().filter(|_| takes_earlier_position) {
        input.in_place_of = Some(last.first_revision_id());
        input.replaces = !loaded.shares_name(&input);
    }
    pending.inputs.push(input);
    Ok(None)
}

/// Returns the `on_changed_file` policy, or None for the write modes that always load a changed file.
pub(super) fn on_change(plan: &Plan) -> Option<OnChangedFile> {
    (plan.write_mode == WriteMode::Append).then_some(plan.source.on_changed_file)
}

fn reverted_file(loaded_file: &LoadedFile, message: &str) -> Diagnostic {
    let help = "fix the file or take it out of the source; `apply --rebuild` loads it as it is";
    Diagnostic::warning(Code::RevertedFile, message.to_owned()).in_file(loaded_file.path()).with_help(help)
}

fn changed(input: &Input) -> Diagnostic {
    let (message, help) = match input.edition {
        Some(_) if input.withdrawn => (
            "this batch was loaded before, and a repair has taken it out of the table that is read",
            "set `source.on_changed_file: replace` to follow that table's repairs, or run `apply --rebuild` once",
        ),
        Some(_) => (
            "these rows were loaded before, and have changed in the lake",
            "set `source.on_changed_file: replace` to swap the old rows for the new, or run `apply --rebuild` once",
        ),
        None => (
            "this file was loaded before, and its content has changed",
            "if it was corrected, set `source.on_changed_file: replace` to swap its old rows for the new; if it holds \
             only new rows, set that to `append`, or send them under a new name",
        ),
    };
    Diagnostic::error(Code::ChangedFile, message).in_file(&input.path).with_help(help)
}

/// Hashes what an overwrite's result depends on, besides the files' content. A file counts by the name that it was
/// loaded under, so that a move changes nothing.
fn input_hash(plan: &Plan, listed: &ListedInputs, parents: &BTreeMap<TableRef, Snapshot>) -> String {
    let name = |(input, same): &(Input, Option<&LoadedFile>)| {
        same.map_or(&input.path, |loaded_file| &loaded_file.file).clone()
    };
    let mut files: Vec<_> = listed.iter().map(name).collect();
    if listed.iter().all(|(input, _)| input.edition.is_none()) {
        files.sort();
    }
    let parents = parents.values().map(|parent| format!("{} {}", parent.id(), parent.version()));
    let parts: Vec<_> = [plan.fingerprint()].into_iter().chain(files).chain(parents).collect();
    format!("{:032x}", xxh3_128(parts.join("\0").as_bytes()))
}
