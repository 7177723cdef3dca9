//! The steps before any work: they find what an executor cannot see, and where large files can be split.

use ingestia_common::error::Result;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio::time::Instant;

use super::Task;
use crate::exchange::Kind;
use crate::steps::Step;

/// The objects of one source have the same credentials.
const OBJECTS_TRIED: usize = 3;

impl Task {
    /// `is_first` if the executor has had no other task of the attempt.
    pub(super) async fn look(&self, executor: &str, is_first: bool) -> Result<()> {
        let until = Instant::now() + self.order.surveying.hold;
        if is_first {
            self.look_around().await?;
        }
        tokio::time::sleep_until(until).await;
        self.sender.report(Step::Driver, Kind::Executor, &(executor, self.job.run.resources.limit))
    }

    pub(super) fn survey(&self) -> Result<()> {
        let (scan, step) = (self.shared(self.own_share()).scan()?, self.order.surveying.bytes_between_marks);
        let files = self.order.task_splits[self.share].slices.iter().map(|slice| slice.file);
        let surveys = files.map(|file| Ok((file, scan.survey(file, step)?))).collect::<Result<Vec<_>>>()?;
        self.sender.report(Step::Driver, Kind::Surveys, &surveys)
    }

    /// The tables were found when the job was opened. This leaves the source, and the right to write.
    async fn look_around(&self) -> Result<()> {
        let (job, inputs) = (&self.job, self.job.inputs.iter().enumerate());
        for (_, input) in inputs.filter(|(at, input)| *at < OBJECTS_TRIED || input.file.is_on_disk()) {
            input.file.check_shared()?;
        }
        if let Some(token) = self.order.job.token() {
            let own = Path::from(format!("{token}.{}.tmp", uuid::Uuid::new_v4().simple()));
            job.table.place.store.put(&own, Default::default()).await?;
            // Without the right to delete, a run still lands, and vacuum cleans up.
            _ = job.table.place.store.delete(&own).await;
        }
        Ok(())
    }
}
