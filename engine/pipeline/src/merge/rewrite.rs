//! Rewrites the stored files of a table that does not merge: all files in a migration, and otherwise the files that
//! hold rows of a replaced source file.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use deltalake::kernel::Add;
use futures::{StreamExt, TryStreamExt, stream};
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::{Cursor, OnceBarrier};
use ingestia_table::delta::SnapshotReader;
use ingestia_table::writer::{Partitions, Sink};
use parking_lot::Mutex;

use super::Effects;
use super::change_data::ChangeDataWriter;
use crate::context::LoadContext;
use crate::stage::{Batches, Stage};

/// The stage that passes the incoming rows on to the writer, followed by the rows that it copies from rewritten files.
pub struct RewriteStage {
    job: Arc<LoadContext>,
    /// Assigns partition ids. The partitions with incoming rows are numbered first.
    partitions: Partitions,
    /// The number of partitions that an overwrite replaces.
    replaced: OnceBarrier<u32>,
    files: Cursor,
    effects: Mutex<Effects>,
    feed: Option<Sink>,
}

impl RewriteStage {
    pub fn new(job: Arc<LoadContext>) -> Self {
        let (partitions, replaced) =
            (Partitions::new(&job.table.layout.helpers), OnceBarrier::new(&job.run.resources.workers));
        let feed = (job.table.definition.change_feed() && !job.table.migrating)
            .then(|| ChangeDataWriter::sink(&job));
        Self { job, partitions, replaced, files: Cursor::default(), effects: Mutex::default(), feed }
    }

    /// Returns the effects on the stored rows, and the change data files. Call this once the stage has run.
    pub fn carried(&self) -> Result<(Effects, Vec<Add>)> {
        let feed = self.feed.as_ref().map(Sink::finish).transpose()?;
        Ok((self.effects.lock().clone(), feed.unwrap_or_default()))
    }

    /// Yields the rows to copy from one file. Yields nothing if the file stays as it is.
    fn carry<'a>(
        &'a self,
        view: &'a SnapshotReader,
        file: usize,
        replaced: u32,
        feed: &'a mut ChangeDataWriter<'_>,
    ) -> Batches<'a> {
        let batches = async_stream::try_stream! {
            let (all, hidden) = (view.count(&view.files[file]).await?, view.count_hidden(file).await?);
            if hidden == 0 && !self.job.table.migrating {
                return;
            }
            if self.feed.is_some() {
                let mut leaving = view.read_hidden(file, view.all_columns());
                while let Some(rows) = leaving.try_next().await? {
                    feed.record("delete", &rows.columns, 0..rows.len as u32).await?;
                }
            }
            let (mut carried, mut removed) = (0, hidden);
            let mut partitioner = self.partitions.partitioner();
            let mut staying = if hidden < all { view.read(file, view.all_columns()) } else { stream::empty().boxed() };
            while let Some(rows) = staying.try_next().await? {
                let batch = RecordBatch::try_new(self.schema(), rows.columns)?;
                let ids = partitioner.ids(batch.columns(), batch.num_rows())?;
                let stays = BooleanArray::from(ids.iter().map(|&id| id >= replaced).collect::<Vec<_>>());
                carried += stays.true_count() as u64;
                removed += stays.false_count() as u64;
                yield filter_record_batch(&batch, &stays)?;
            }
            if carried + removed != all {
                Err(Error::internal(format!("a file of {all} rows gave {carried} to keep and {removed} to remove")))?;
            }
            self.note(file, carried, removed);
        };
        batches.boxed()
    }

    fn note(&self, file: usize, carried: u64, removed: u64) {
        let mut effects = self.effects.lock();
        effects.touched.push(file);
        effects.carried += carried;
        effects.removed += removed;
    }
}

impl Stage for RewriteStage {
    fn name(&self) -> &'static str {
        if self.job.table.migrating { "MigrateExec" } else { "ReplaceExec" }
    }

    fn describe(&self) -> String {
        format!("stored_files={}", self.job.survivors().map_or(0, |view| view.files.len()))
    }

    fn schema(&self) -> SchemaRef {
        self.job.table.layout.schema()
    }

    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a> {
        let job = &self.job;
        let batches = async_stream::try_stream! {
            let (mut partitioner, mut feed) = (self.partitions.partitioner(), ChangeDataWriter::new(self.feed.as_ref()));
            for await batch in input {
                let batch = batch?;
                if job.table.plan.replaces_partitions() && batch.num_rows() > 0 {
                    partitioner.ids(batch.columns(), batch.num_rows())?;
                }
                feed.record("insert", batch.columns(), 0..batch.num_rows() as u32).await?;
                yield batch;
            }
            let replaced = *self.replaced.wait(&job.run.resources.workers, async { Ok(self.partitions.len() as u32) }).await?;
            while let Some((view, file)) = job.next_file(&self.files) {
                for await batch in self.carry(view, file, replaced, &mut feed) {
                    yield batch?;
                }
            }
            feed.flush().await?;
        };
        batches.boxed()
    }
}
