//! The preparatory steps. Preflight checks an executor's access, and the survey finds where large files can be split.

use ingestia_common::error::Result;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio::time::Instant;

use super::Task;
use crate::exchange::MessageKind;
use crate::steps::Step;

/// How many remote objects preflight checks. A few are enough, as the objects of one source share their credentials.
const OBJECTS_CHECKED: usize = 3;

impl Task {
    /// `is_first` is true if this is the executor's first task of the run attempt.
    pub(super) async fn preflight(&self, executor: &str, is_first: bool) -> Result<()> {
        let until = Instant::now() + self.spec.survey_options.min_duration;
        if is_first {
            self.check_access().await?;
        }
        tokio::time::sleep_until(until).await;
        self.sender.report(
            Step::Driver,
            MessageKind::ExecutorInfo,
            &(executor, self.load.run.resources.limit),
        )
    }

    pub(super) fn survey(&self) -> Result<()> {
        let scan = self.context_for(self.own_assignment()).scan()?;
        let step = self.spec.survey_options.split_interval_bytes;
        let files = self.spec.task_splits[self.index].slices.iter().map(|slice| slice.file);
        let surveys = files.map(|file| Ok((file, scan.survey(file, step)?))).collect::<Result<Vec<_>>>()?;
        self.sender.report(Step::Driver, MessageKind::SplitPoints, &surveys)
    }

    /// Checks that the source is readable and the table's folder writable. Opening the job has already found the
    /// tables.
    async fn check_access(&self) -> Result<()> {
        let load = &self.load;
        let inputs = self.load.inputs.iter().enumerate();
        for (_, input) in inputs.filter(|(at, input)| *at < OBJECTS_CHECKED || input.file.is_on_disk()) {
            input.file.check_shared()?;
        }
        if let Some(token) = self.spec.load.token() {
            let own = Path::from(format!("{token}.{}.tmp", uuid::Uuid::new_v4().simple()));
            load.table.store.object_store.put(&own, Default::default()).await?;
            // A run can commit without permission to delete, and vacuum removes the file later.
            _ = load.table.store.object_store.delete(&own).await;
        }
        Ok(())
    }
}
