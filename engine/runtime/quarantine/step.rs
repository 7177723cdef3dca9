//! What a run does to the quarantine, and the commit that does it.

use std::sync::Arc;

use deltalake::kernel::Add;
use deltalake::protocol::{DeltaOperation, SaveMode};
use serde::{Deserialize, Serialize};

use super::position::{Position, marker};
use super::secrets::sensitive_sources;
use super::sink;
use super::sweep::{Leaving, Sweep, sweep_out};
use crate::check::Passed;
use crate::error::Result;
use crate::job::Job;
use crate::lake::{Commit, Landing, Place, Staging, View};
use crate::ledger::Record;
use crate::source::held::Form;
use crate::work::Work;

/// What a run does to the quarantine table once it has landed. It is stored in the run's record.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct QuarantineStep {
    /// Files already written to that table's folder.
    pub add: Vec<Add>,
    pub sweep: Option<Sweep>,
    /// Such files whose rows take the place of all stored ones with the same batch and line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reopened: Vec<Add>,
    /// What a replay needs to know of the files that the rows of `add` came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forms: Vec<SharedForm>,
    /// The quarantine's position before this step. It is set as the run lands; format version 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Position>,
}

/// The form of some batches' files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SharedForm {
    pub batches: Vec<String>,
    pub form: Form,
}

impl QuarantineStep {
    /// The step of a run whose input has passed its checks.
    pub fn of(job: &Job, passed: &Passed) -> Self {
        let (mut forms, sensitive) = (Vec::<SharedForm>::new(), sensitive_sources(&job.plan));
        for (input, file) in job.inputs.iter().zip(&passed.files).filter(|_| !passed.quarantine.is_empty()) {
            let (mut form, batch) = (file.form.clone(), input.batch_id.clone());
            form.sensitive.clone_from(&sensitive);
            match forms.iter_mut().rfind(|known| known.form == form) {
                Some(known) => known.batches.push(batch),
                None => forms.push(SharedForm { batches: vec![batch], form }),
            }
        }
        Self { add: passed.quarantine.clone(), forms, ..Self::default() }
    }

    /// All the files that it adds.
    pub fn staged(&self) -> impl Iterator<Item = &Add> {
        self.add.iter().chain(&self.reopened)
    }
}

/// Commits a record's step on this version of the quarantine. None if there is nothing to commit.
pub(super) async fn commit(
    place: &Place,
    name: &str,
    view: Option<&View>,
    record: &Record,
    work: &Arc<Work>,
) -> Result<Option<Landing>> {
    let step = &record.state.quarantine;
    let swept = view.filter(|_| step.sweep.is_some() || !step.reopened.is_empty());
    let staging = Arc::new(Staging::default());
    let land = async {
        let (mut add, mut remove) = (Vec::from_iter(step.staged().cloned()), Vec::new());
        if let Some(view) = swept {
            let (sink, leaving) = (sink(place, work, &staging), Leaving::of(step, view).await?);
            remove.extend(sweep_out(view, &leaving, &sink).await?.into_iter().map(|file| &view.files[file]));
            add.extend(sink.finish()?);
        }
        // A sweep that finds no row still commits, or a revert could take a rolled-back commit with the same
        // marker for its own. Format version 1 made no such commit, and to open its lakes writes nothing.
        if add.is_empty() && remove.is_empty() && (swept.is_none() || step.base.is_none()) {
            return Ok(None);
        }
        let base = view.map(|view| &view.stored);
        let commit = Commit {
            place,
            base,
            definition: Some((name, &Position::after(record).definition(base)?)),
            operation: DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None },
            add,
            remove,
            effect: None,
            changes: Vec::new(),
            marker: Some(marker(record)),
        };
        commit.land(&staging).await.map(Some)
    };
    let landing = land.await;
    staging.discard().await;
    landing
}
