//! Which of a table's source files still hold the erased rows. They are only read.

use std::collections::HashSet;

use ingestia_core::diagnostic::Diagnostic;
use parking_lot::Mutex;

use super::journal::Role;
use super::removal::Removed;
use crate::erased::Erased;
use crate::error::{Error, Result};
use crate::functions::Environment;
use crate::options::Options;
use crate::run::Opened;
use crate::source::{self, FaultKind, Scan, SourceFile};
use crate::work::Work;

/// The files, and a warning for each that could not be searched. A row that lost to a later one was never stored,
/// so the files that no stored row names are read, if `reads_files`.
pub(super) fn holding(
    opened: &Opened,
    removed: &Removed,
    reads_files: bool,
    options: &Options,
) -> Result<(Vec<String>, Vec<Diagnostic>)> {
    let own = removed.targets.iter().filter(|target| target.role == Role::Own);
    let (plan, erased) = (opened.plan(), Erased::new(own.map(|target| target.bound.clone()).collect()));
    let batches =
        opened.ledger.batches.iter().filter(|batch| removed.found.lines.contains_key(&batch.own_id()));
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
    let files = match source::list(&opened.table, None) {
        Err(error) if error.has_code("no_files") || error.has_code("no_source") => Vec::new(),
        Err(error) => {
            return Ok((batches.map(|batch| batch.path().to_owned()).collect(), unsearched(&error)));
        }
        Ok(files) => files,
    };
    let known: HashSet<_> = batches.map(|batch| (batch.path(), batch.size, batch.stamp.as_str())).collect();
    let (work, warnings) = (Work::new(options)?, Mutex::new(Vec::new()));
    let holds = work.crew.each(files.len(), async |at| {
        let file = &files[at];
        let is_known = known.contains(&(file.identity.as_str(), file.size, file.stamp.as_str()));
        if is_known || !reads_files || !file.repeatable() {
            return Ok(is_known);
        }
        search(opened, &erased, file.clone().until(&options.stop)).or_else(|error| {
            warnings.lock().extend(unsearched(&error));
            options.stop.check().map(|()| false)
        })
    })?;
    let files = files.into_iter().zip(holds).filter(|(_, holds)| *holds).map(|(file, _)| file.identity);
    Ok((files.collect(), warnings.into_inner()))
}

fn search(opened: &Opened, erased: &Erased, file: SourceFile) -> Result<bool> {
    for chunk in Scan::chunks(opened.table.plan().clone(), file, Environment { now: chrono::Utc::now() })? {
        let chunk = chunk?;
        let invalid =
            chunk.faults.iter().map(|fault| (fault.row as usize, fault.kind == FaultKind::Malformed));
        if erased.rows_in(&chunk, invalid)?.count_set_bits() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The cause is not told, as it may quote the file.
fn unsearched(error: &Error) -> Vec<Diagnostic> {
    let warning =
        Diagnostic::warning("source_not_searched", "this source cannot be read, and may still hold the rows");
    let mut warning = warning.with_help("`ingestia apply --dry-run` tells why");
    warning.file = error.diagnostics().iter().find_map(|fault| fault.file.clone());
    vec![warning]
}
