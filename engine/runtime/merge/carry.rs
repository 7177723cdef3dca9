//! A migration of a table that does not merge: its stored rows follow the incoming ones to the writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;

use crate::job::Job;
use crate::work::{Batches, Cursor, Meeting, Stage};
use crate::write::Partitions;

pub(crate) struct CarryStage {
    job: Arc<Job>,
    /// The partitions with incoming rows are numbered first.
    partitions: Partitions,
    /// How many of them an overwrite replaces.
    replaced: Meeting<u32>,
    files: Cursor,
    carried: AtomicU64,
}

impl CarryStage {
    pub fn new(job: Arc<Job>) -> Self {
        let (partitions, replaced) = (Partitions::new(&job.layout.helpers), Meeting::new(&job.work.crew));
        Self { job, partitions, replaced, files: Cursor::default(), carried: AtomicU64::new(0) }
    }

    pub fn carried(&self) -> u64 {
        self.carried.load(Relaxed)
    }
}

impl Stage for CarryStage {
    fn name(&self) -> &'static str {
        "MigrateExec"
    }

    fn describe(&self) -> String {
        format!("stored_files={}", self.job.survivors().map_or(0, |view| view.files.len()))
    }

    fn schema(&self) -> SchemaRef {
        self.job.layout.schema()
    }

    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a> {
        let job = &self.job;
        let batches = async_stream::try_stream! {
            let mut partitioner = self.partitions.partitioner();
            for await batch in input {
                let batch = batch?;
                if job.plan.replaces_partitions() && batch.num_rows() > 0 {
                    partitioner.ids(batch.columns(), batch.num_rows())?;
                }
                yield batch;
            }
            let replaced = *self.replaced.attend(&job.work.crew, async { Ok(self.partitions.len() as u32) }).await?;
            while let Some((view, file)) = job.survivors().and_then(|view| Some((view, self.files.next_below(view.files.len())?))) {
                for await rows in view.read(file, view.all_columns()) {
                    let batch = RecordBatch::try_new(self.schema(), rows?.columns)?;
                    let ids = partitioner.ids(batch.columns(), batch.num_rows())?;
                    let stays = BooleanArray::from(ids.iter().map(|&id| id >= replaced).collect::<Vec<_>>());
                    self.carried.fetch_add(stays.true_count() as u64, Relaxed);
                    yield filter_record_batch(&batch, &stays)?;
                }
            }
        };
        batches.boxed()
    }
}
