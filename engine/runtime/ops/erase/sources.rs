//! Finds the source files that still hold the erased rows. Source files are never changed.

use std::collections::HashSet;

use arrow::buffer::BooleanBuffer;
use ingestia_common::cast::RowErrorKind;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_eval::Environment;
use ingestia_pipeline::erased::{BoundMatcher, ErasedValues};
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_sources::scan::{Chunk, Scan};
use ingestia_sources::split::SourceFile;
use parking_lot::Mutex;

use super::journal::{Role, Target};
use super::removal::RemovalState;
use super::search::{Search, SearchResult};

/// Returns the files, and a warning for each file that could not be searched. A superseded row was never stored, so if
/// `reads_files` is set, the files that no stored row names are searched too.
pub(super) fn files_with_matches(
    table_state: &TableState,
    removed: &RemovalState,
    reads_files: bool,
    session: &Session,
) -> Result<(Vec<String>, Vec<Diagnostic>)> {
    let plan = table_state.plan();
    let erased = ErasedValues::new(own_matchers(&removed.targets).cloned().collect());
    let batches = table_state
        .run_log
        .loaded_files
        .iter()
        .filter(|batch| removed.matches.lines.contains_key(&batch.own_id()));
    if erased.is_empty() {
        return Ok(Default::default());
    }
    if plan.source.path.is_none() {
        let mut names: Vec<_> = plan.source.tables().map(ToString::to_string).collect();
        names.extend(plan.source.database.iter().map(|_| plan.origin()));
        if names.is_empty() {
            names.extend(batches.map(|batch| batch.path().to_owned()));
        }
        names.retain(|_| removed.matches.has_any_match);
        return Ok((names, Vec::new()));
    }
    let files = match ingestia_sources::files::list(&table_state.table, None) {
        Err(error) if error.has_code(Code::NoFiles) || error.has_code(Code::NoSource) => Vec::new(),
        Err(error) => {
            return Ok((batches.map(|batch| batch.path().to_owned()).collect(), unsearched(&error)));
        }
        Ok(files) => files,
    };
    let known: HashSet<_> = batches.map(|batch| (batch.path(), batch.size, batch.stamp.as_str())).collect();
    let resources = session.resources()?;
    let warnings = Mutex::new(Vec::new());
    let holds = resources.workers.each(files.len(), async |at| {
        let file = &files[at];
        let is_known = known.contains(&(file.identity.as_str(), file.size, file.stamp.as_str()));
        if is_known || !reads_files || !file.repeatable() {
            return Ok(is_known);
        }
        search(table_state, &erased, file.clone().until(&session.config.stop)).or_else(|error| {
            warnings.lock().extend(unsearched(&error));
            session.config.stop.check().map(|()| false)
        })
    })?;
    let files = files.into_iter().zip(holds).filter(|(_, holds)| *holds).map(|(file, _)| file.identity);
    Ok((files.collect(), warnings.into_inner()))
}

fn search(table_state: &TableState, erased: &ErasedValues, file: SourceFile) -> Result<bool> {
    for chunk in chunks(table_state, file)? {
        if rows_in(&chunk?, erased)?.count_set_bits() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Adds the matching lines of the loaded files in `batches` to `matches`. Returns false if a file is missing, changed
/// or unreadable.
pub(super) fn find_lines(
    table_state: &TableState,
    batches: &HashSet<String>,
    search: &Search,
    matches: &mut SearchResult,
    resources: &ExecResources,
) -> Result<bool> {
    if batches.is_empty() || table_state.plan().source.path.is_none() {
        return Ok(batches.is_empty());
    }
    let erased = ErasedValues::new(own_matchers(search.targets).cloned().collect());
    let files = ingestia_sources::files::list(&table_state.table, None).unwrap_or_default();
    let mut read = HashSet::new();
    for batch in table_state.run_log.loaded_files.iter().filter(|batch| batches.contains(&batch.own_id())) {
        let is_same_file = |file: &&SourceFile| {
            (&*file.identity, file.size, &file.stamp) == (batch.path(), batch.size, &batch.stamp)
        };
        let Some(file) = files.iter().find(is_same_file) else { continue };
        let noted = chunks(table_state, file.clone())?.try_for_each(|chunk| {
            let chunk = resources.workers.check().and(chunk)?;
            let rows = rows_in(&chunk, &erased)?;
            if rows.count_set_bits() > 0 {
                search.gather(&chunk.columns, matches)?;
                let lines = rows.set_indices().map(|row| chunk.lines.value(row));
                matches.lines.entry(batch.own_id()).or_default().extend(lines);
            }
            Result::<_>::Ok(())
        });
        read.extend(noted.is_ok().then(|| batch.own_id()));
    }
    resources.workers.check().map(|()| read.len() == batches.len())
}

/// Returns the matchers that apply to the table's own source.
pub(super) fn own_matchers(targets: &[Target]) -> impl Iterator<Item = &BoundMatcher> {
    targets.iter().filter(|target| target.role == Role::Own).map(|target| &target.bound)
}

fn chunks(table_state: &TableState, file: SourceFile) -> Result<impl Iterator<Item = Result<Chunk>>> {
    Scan::chunks(table_state.plan().unfiltered().into(), file, Environment { now: chrono::Utc::now() })
}

fn rows_in(chunk: &Chunk, erased: &ErasedValues) -> Result<BooleanBuffer> {
    let invalid = chunk
        .row_errors
        .iter()
        .map(|diagnostic| (diagnostic.row as usize, diagnostic.kind == RowErrorKind::Malformed));
    erased.rows_in(chunk, &[], invalid)
}

/// Warns that a source could not be searched. The cause is left out, because it may quote the file.
fn unsearched(error: &Error) -> Vec<Diagnostic> {
    let warning = Diagnostic::warning(
        Code::SourceNotSearched,
        "this source cannot be read, and may still hold the rows",
    );
    let mut warning = warning.with_help("`ingestia apply --dry-run` shows why");
    warning.file = error.diagnostics().iter().find_map(|diagnostic| diagnostic.file.clone());
    vec![warning]
}
