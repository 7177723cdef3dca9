//! The step before any work: it finds what an executor cannot see, and where large files can be split.

use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Task;
use crate::cluster::mail::Kind;
use crate::cluster::order::Surveying;
use crate::cluster::steps::Step;
use crate::error::Result;
use crate::source::Survey;

/// The objects of one source have the same credentials.
const OBJECTS_TRIED: usize = 3;

#[derive(Serialize, Deserialize)]
pub(in crate::cluster) struct Surveyed {
    pub executor: String,
    pub files: Vec<(usize, Survey)>,
}

impl Task {
    pub(super) async fn survey(&self, executor: &str, is_first: bool) -> Result<()> {
        let (started, Surveying { bytes_between_marks, hold }) = (Instant::now(), self.order.surveying);
        if is_first {
            self.look_around().await?;
        }
        let scan = self.shared(self.own_share()).scan()?;
        let files = self.order.portions[self.share].slices.iter().map(|slice| slice.file);
        let files =
            files.map(|file| Ok((file, scan.survey(file, bytes_between_marks)?))).collect::<Result<_>>()?;
        tokio::time::sleep_until(started + hold).await;
        self.post.report(Step::Driver, Kind::Surveys, &Surveyed { executor: executor.to_owned(), files })
    }

    /// The tables were found when the job was opened. This leaves the source, and the right to write.
    async fn look_around(&self) -> Result<()> {
        let (job, inputs) = (&self.job, self.job.inputs.iter().enumerate());
        for (_, input) in inputs.filter(|(at, input)| *at < OBJECTS_TRIED || input.file.is_on_disk()) {
            input.file.check_shared()?;
        }
        if let Some(token) = self.order.job.token() {
            let own = Path::from(format!("{token}.{}.tmp", uuid::Uuid::new_v4().simple()));
            job.place.store.put(&own, Default::default()).await?;
            // Without the right to delete, a run still lands, and vacuum cleans up.
            _ = job.place.store.delete(&own).await;
        }
        Ok(())
    }
}
