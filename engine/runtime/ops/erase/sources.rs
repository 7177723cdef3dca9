//! Which of a table's source files still hold the erased rows. They are only read.

use std::collections::HashSet;

use arrow::buffer::BooleanBuffer;
use ingestia_common::cast::RowErrorKind;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_eval::Environment;
use ingestia_pipeline::erased::{Bound, ErasedValues};
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_sources::scan::{Chunk, Scan};
use ingestia_sources::split::SourceFile;
use parking_lot::Mutex;

use super::journal::{Role, Target};
use super::removal::Removed;
use super::search::{Found, Search};

/// The files, and a warning for each that could not be searched. A row that lost to a later one was never stored,
/// so the files that no stored row names are read, if `reads_files`.
pub(super) fn holding(
    opened: &TableState,
    removed: &Removed,
    reads_files: bool,
    session: &Session,
) -> Result<(Vec<String>, Vec<Diagnostic>)> {
    let (plan, erased) =
        (opened.plan(), ErasedValues::new(own_matchers(&removed.targets).cloned().collect()));
    let batches =
        opened.run_log.batches.iter().filter(|batch| removed.found.lines.contains_key(&batch.own_id()));
    if erased.is_empty() {
        return Ok(Default::default());
    }
    if plan.source.path.is_none() {
        let mut names: Vec<_> = plan.source.tables().map(ToString::to_string).collect();
        names.extend(plan.source.database.iter().map(|_| plan.origin()));
        if names.is_empty() {
            names.extend(batches.map(|batch| batch.path().to_owned()));
        }
        names.retain(|_| removed.found.has_traces);
        return Ok((names, Vec::new()));
    }
    let files = match ingestia_sources::files::list(&opened.table, None) {
        Err(error) if error.has_code(Code::NoFiles) || error.has_code(Code::NoSource) => Vec::new(),
        Err(error) => {
            return Ok((batches.map(|batch| batch.path().to_owned()).collect(), unsearched(&error)));
        }
        Ok(files) => files,
    };
    let known: HashSet<_> = batches.map(|batch| (batch.path(), batch.size, batch.stamp.as_str())).collect();
    let (resources, warnings) = (session.resources()?, Mutex::new(Vec::new()));
    let holds = resources.workers.each(files.len(), async |at| {
        let file = &files[at];
        let is_known = known.contains(&(file.identity.as_str(), file.size, file.stamp.as_str()));
        if is_known || !reads_files || !file.repeatable() {
            return Ok(is_known);
        }
        search(opened, &erased, file.clone().until(&session.config.stop)).or_else(|error| {
            warnings.lock().extend(unsearched(&error));
            session.config.stop.check().map(|()| false)
        })
    })?;
    let files = files.into_iter().zip(holds).filter(|(_, holds)| *holds).map(|(file, _)| file.identity);
    Ok((files.collect(), warnings.into_inner()))
}

fn search(opened: &TableState, erased: &ErasedValues, file: SourceFile) -> Result<bool> {
    for chunk in chunks(opened, file)? {
        if rows_in(&chunk?, erased)?.count_set_bits() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Adds to `found` the matching lines of these batches' files. False if some file is not as it was loaded.
pub(super) fn find_lines(
    opened: &TableState,
    batches: &HashSet<String>,
    search: &Search,
    found: &mut Found,
    resources: &ExecResources,
) -> Result<bool> {
    if batches.is_empty() || opened.plan().source.path.is_none() {
        return Ok(batches.is_empty());
    }
    let erased = ErasedValues::new(own_matchers(search.targets).cloned().collect());
    let (files, mut read) =
        (ingestia_sources::files::list(&opened.table, None).unwrap_or_default(), HashSet::new());
    for batch in opened.run_log.batches.iter().filter(|batch| batches.contains(&batch.own_id())) {
        let is_it = |file: &&SourceFile| {
            (&*file.identity, file.size, &file.stamp) == (batch.path(), batch.size, &batch.stamp)
        };
        let Some(file) = files.iter().find(is_it) else { continue };
        let noted = chunks(opened, file.clone())?.try_for_each(|chunk| {
            let chunk = resources.workers.check().and(chunk)?;
            let rows = rows_in(&chunk, &erased)?;
            if rows.count_set_bits() > 0 {
                search.gather(&chunk.columns, found)?;
                let lines = rows.set_indices().map(|row| chunk.lines.value(row));
                found.lines.entry(batch.own_id()).or_default().extend(lines);
            }
            Result::<_>::Ok(())
        });
        read.extend(noted.is_ok().then(|| batch.own_id()));
    }
    resources.workers.check().map(|()| read.len() == batches.len())
}

/// Those that are about the table's own source.
pub(super) fn own_matchers(targets: &[Target]) -> impl Iterator<Item = &Bound> {
    targets.iter().filter(|target| target.role == Role::Own).map(|target| &target.bound)
}

fn chunks(opened: &TableState, file: SourceFile) -> Result<impl Iterator<Item = Result<Chunk>>> {
    Scan::chunks(opened.table.plan().clone(), file, Environment { now: chrono::Utc::now() })
}

fn rows_in(chunk: &Chunk, erased: &ErasedValues) -> Result<BooleanBuffer> {
    let invalid =
        chunk.faults.iter().map(|fault| (fault.row as usize, fault.kind == RowErrorKind::Malformed));
    erased.rows_in(chunk, invalid)
}

/// The cause is not told, as it may quote the file.
fn unsearched(error: &Error) -> Vec<Diagnostic> {
    let warning = Diagnostic::warning(
        Code::SourceNotSearched,
        "this source cannot be read, and may still hold the rows",
    );
    let mut warning = warning.with_help("`ingestia apply --dry-run` tells why");
    warning.file = error.diagnostics().iter().find_map(|fault| fault.file.clone());
    vec![warning]
}
