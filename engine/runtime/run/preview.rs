//! What a run would do, found by its own first steps and without reading a row.

use std::path::Path;
use std::sync::Arc;

use super::pipeline::Pipeline;
use super::{Input, Opened, inputs};
use crate::error::Result;
use crate::lake::Storage;
use crate::ledger::Ledger;
use crate::options::Options;
use crate::project::Table;
use crate::review::{PendingFile, Preview};
use crate::work::{Work, off_runtime};

/// The steps of a table's next run, its pending files, and each change to the stored table. Writes nothing.
///
/// What would stop that run, such as a source that is not there yet, is told as a warning.
pub async fn plan(table: &Table, options: &Options) -> Result<Preview> {
    let (table, options) = (table.clone(), options.clone());
    off_runtime(async move || {
        let (opened, work) = (Opened::open(&table, &Storage::local()).await?, Arc::new(Work::new(&options)));
        let (parents, mut diagnostics) = match opened.parents().await {
            Ok(parents) => (parents, Vec::new()),
            Err(error) => (Default::default(), error.warnings()),
        };
        let listed = inputs::list(&opened, &options).await;
        let pending = listed
            .and_then(|listed| inputs::select(&opened, listed, &parents, &work))
            .unwrap_or_else(|error| {
                diagnostics.extend(error.warnings());
                inputs::Pending::default()
            });
        diagnostics.extend(pending.warnings);
        diagnostics.dedup();
        diagnostics
            .extend(opened.evolution.foreign.as_ref().err().into_iter().flat_map(crate::Error::warnings));
        diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
        let file = |input: &Input| PendingFile {
            file: input.file.identity.clone(),
            bytes: input.file.size,
            changed: input.revision > 1,
        };
        Ok(Preview {
            version: opened.version(),
            pending_files: Some(pending.inputs.iter().map(file).collect()),
            changes: opened.evolution.changes.clone(),
            diagnostics,
            ..outline(&opened, pending.inputs, work)
        })
    })
    .await
}

/// The steps of a table's run, from its dictionary alone. The result is the same on any machine.
pub fn plan_offline(table: &Table) -> Result<Preview> {
    let storage = Storage::empty();
    let place = storage.place(&std::path::absolute(Path::new("table")).map_err(crate::Error::storage)?)?;
    let opened = Opened::new(table, &storage, place, None, Ledger::default())?;
    Ok(outline(&opened, Vec::new(), Arc::new(Work::new(&Options::default()))))
}

fn outline(opened: &Opened, inputs: Vec<Input>, work: Arc<Work>) -> Preview {
    Preview {
        table: opened.table.name(),
        fingerprint: opened.plan().fingerprint(),
        steps: opened.plan().steps(),
        version: None,
        pending_files: None,
        changes: Vec::new(),
        explain: Pipeline::new(&Arc::new(opened.outline(inputs, work)), None).explain(),
        diagnostics: Vec::new(),
    }
}
