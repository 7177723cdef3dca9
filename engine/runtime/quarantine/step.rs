//! The quarantine's commit, which follows a run's own.
//!
//! Nothing can commit two tables at once. So the run record names the staged quarantine files, and
//! whoever finds that record ahead of the quarantine's marker commits them: the run itself, or the next.

use std::sync::Arc;

use deltalake::kernel::Add;
use deltalake::protocol::{DeltaOperation, SaveMode};
use ingestia_core::diagnostic::Diagnostic;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::secrets::sensitive_sources;
use super::sweep::{Leaving, Sweep, sweep_out};
use super::{definition, open, sink};
use crate::check::Passed;
use crate::error::Result;
use crate::job::Job;
use crate::lake::{Commit, Landing, Marker, Place, Retries, Staging, View};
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
        Self { add: passed.quarantine.clone(), sweep: None, reopened: Vec::new(), forms }
    }

    /// All the files that it adds.
    pub fn staged(&self) -> impl Iterator<Item = &Add> {
        self.add.iter().chain(&self.reopened)
    }
}

/// Carries out a landed run's quarantine step, unless that is done. Gives a warning if its files are gone.
pub(crate) async fn catch_up(
    place: &Place,
    name: &str,
    record: &Record,
    work: &Arc<Work>,
) -> Result<Option<Diagnostic>> {
    // A signal must not come between a run's commit and this one.
    let work = &work.unstoppable();
    let step = &record.state.quarantine;
    if step.staged().next().is_none() && step.sweep.is_none() {
        return Ok(None);
    }
    let mut retries = Retries::default();
    loop {
        let marker =
            Marker { application: format!("ingestia:{}", record.chain), number: record.sequence as i64 };
        let view = open(place).await?;
        // A later run's marker counts too, since that run caught up first.
        if let Some(view) = &view
            && view.stored.marker(&marker.application).await? >= Some(marker.number)
        {
            return Ok(None);
        }
        // The sweep holds even without them, or rows that were released would be released again.
        let (add, reopened) =
            (still_there(place, &step.add).await?, still_there(place, &step.reopened).await?);
        let left = QuarantineStep { add, reopened, sweep: step.sweep.clone(), forms: Vec::new() };
        let warning = (left.staged().count() < step.staged().count()).then(|| gone(place, record));
        let staging = Arc::new(Staging::default());
        let landing = commit(place, name, view.as_ref(), &left, marker, work, &staging).await;
        staging.discard().await;
        match landing? {
            Some(Landing::Lost) => retries.wait(place).await?,
            Some(Landing::Version(_)) | None => return Ok(warning),
        }
    }
}

async fn still_there(place: &Place, files: &[Add]) -> Result<Vec<Add>> {
    let mut there = Vec::new();
    for file in files {
        match place.store.head(&Path::from(file.path.as_str())).await {
            Ok(_) => there.push(file.clone()),
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(there)
}

fn gone(place: &Place, record: &Record) -> Diagnostic {
    let (run, folder) = (&record.told.run_id, &place.folder);
    Diagnostic::warning(
        "quarantine_gone",
        format!("the quarantined rows of run {run} are no longer in {folder}"),
    )
    .with_help("they are still in the source files, and `apply --rebuild` holds them again")
}

/// None if there is nothing to change.
async fn commit(
    place: &Place,
    name: &str,
    view: Option<&View>,
    step: &QuarantineStep,
    marker: Marker,
    work: &Arc<Work>,
    staging: &Arc<Staging>,
) -> Result<Option<Landing>> {
    let (mut add, mut remove) = (Vec::from_iter(step.staged().cloned()), Vec::new());
    if let Some(view) = view.filter(|_| step.sweep.is_some() || !step.reopened.is_empty()) {
        let (sink, leaving) = (sink(place, work, staging), Leaving::of(step, view).await?);
        remove.extend(sweep_out(view, &leaving, &sink).await?.into_iter().map(|file| &view.files[file]));
        add.extend(sink.finish()?);
    }
    if add.is_empty() && remove.is_empty() {
        return Ok(None);
    }
    let (name, definition) = (format!("{name}_quarantine"), definition());
    let commit = Commit {
        place,
        base: view.map(|view| &view.stored),
        definition: view.is_none().then_some((&name, &definition)),
        operation: DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None },
        add,
        remove,
        changes: Vec::new(),
        marker: Some(marker),
    };
    commit.land(staging).await.map(Some)
}
