//! A quarantine step: the changes that one run makes to the quarantine, and their commit.

use std::sync::Arc;

use deltalake::kernel::Add;
use deltalake::protocol::{DeltaOperation, SaveMode};
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_sources::scan::FileRead;
use ingestia_table::delta::{Commit, CommitResult, SnapshotReader, Staging, TableStore};
use ingestia_table::run_log::{QuarantinePosition, QuarantineStep, RunRecord, SharedFormatInfo};

use super::delete::{DeletePredicate, sweep_out};
use super::position::{marker, metadata_at};
use super::sensitive::sensitive_sources;
use super::sink;
use crate::context::LoadContext;

/// Builds the step of a run that has read `files`, and has staged its quarantined rows in `add`.
pub fn step_of(load: &LoadContext, files: &[FileRead], add: Vec<Add>) -> QuarantineStep {
    let mut forms = Vec::<SharedFormatInfo>::new();
    let sensitive = sensitive_sources(&load.table.plan);
    for (input, file) in load.inputs.iter().zip(files).filter(|_| !add.is_empty()) {
        let mut form = file.form.clone();
        let batch = input.batch_id.clone();
        form.sensitive.clone_from(&sensitive);
        match forms.iter_mut().rfind(|known| known.form == form) {
            Some(known) => known.batches.push(batch),
            None => forms.push(SharedFormatInfo { batches: vec![batch], form }),
        }
    }
    QuarantineStep { add, forms, ..QuarantineStep::default() }
}

/// Commits a record's step on this version of the quarantine. Returns None if there is nothing to commit.
pub(super) async fn commit(
    store: &TableStore,
    name: &str,
    reader: Option<&SnapshotReader>,
    record: &RunRecord,
    resources: &Arc<ExecResources>,
) -> Result<Option<CommitResult>> {
    let step = &record.state.quarantine;
    let swept = reader.filter(|_| step.sweep.is_some() || !step.reopened.is_empty());
    let staging = Arc::new(Staging::default());
    let attempt = async {
        let mut add = Vec::from_iter(step.staged().cloned());
        let mut remove = Vec::new();
        if let Some(reader) = swept {
            let sink = sink(store, resources, &staging);
            let leaving = DeletePredicate::of(step, reader).await?;
            remove.extend(
                sweep_out(reader, &leaving, &sink).await?.into_iter().map(|file| &reader.files[file]),
            );
            add.extend(sink.finish()?);
        }
        // A delete that finds no row still commits. Otherwise a revert could mistake a rolled-back commit with the
        // same application transaction for this step. Format version 1 made no such commit, and opening one of its
        // lakes must write nothing.
        if add.is_empty() && remove.is_empty() && (swept.is_none() || step.base.is_none()) {
            return Ok(None);
        }
        let base = reader.map(|reader| &reader.snapshot);
        let commit = Commit {
            store,
            base,
            metadata: Some((name, &metadata_at(&QuarantinePosition::after(record), base)?)),
            operation: DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None },
            add,
            remove,
            row_metrics: None,
            changes: Vec::new(),
            txn: Some(marker(record)),
        };
        commit.commit(&staging).await.map(Some)
    };
    let result = attempt.await;
    staging.discard().await;
    result
}
