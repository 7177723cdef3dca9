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
use ingestia_table::delta::{SnapshotReader, VectorWriter};
use ingestia_table::writer::{Partitions, Sink};
use parking_lot::Mutex;

use super::RewriteEffects;
use super::change_data::ChangeDataWriter;
use crate::context::LoadContext;
use crate::stage::{Batches, Stage};

/// The stage that passes the incoming rows on to the writer, followed by the rows that it copies from rewritten files.
pub struct RewriteStage {
    load: Arc<LoadContext>,
    /// Assigns partition ids. The partitions with incoming rows are numbered first.
    partitions: Partitions,
    /// The number of partitions that an overwrite replaces.
    replaced: OnceBarrier<u32>,
    files: Cursor,
    effects: Mutex<RewriteEffects>,
    feed: Option<Sink>,
    vectors: Option<VectorWriter>,
}

impl RewriteStage {
    pub fn new(load: Arc<LoadContext>) -> Self {
        let partitions = Partitions::new(&load.table.layout.partition_fields);
        let replaced = OnceBarrier::new(&load.run.resources.workers);
        let feed = (load.table.metadata.change_feed() && !load.table.migrating)
            .then(|| ChangeDataWriter::sink(&load));
        let vectors = load.vector_writer().filter(|_| !load.table.plan.replaces_partitions());
        Self {
            vectors,
            load,
            partitions,
            replaced,
            files: Cursor::default(),
            effects: Mutex::default(),
            feed,
        }
    }

    /// Returns the effects on the stored rows, and the change data files. Call this once the stage has run.
    pub async fn finish(&self) -> Result<(RewriteEffects, Vec<Add>)> {
        let mut effects = self.effects.lock().clone();
        if let Some(vectors) = &self.vectors {
            effects.marked = vectors.finish(&self.load.table.store, &self.load.run.staging).await?;
        }
        let feed = self.feed.as_ref().map(Sink::finish).transpose()?;
        Ok((effects, feed.unwrap_or_default()))
    }

    /// Yields the rows to copy from one file. Yields nothing if the file stays, with or without a deletion vector.
    fn rewrite_file<'a>(
        &'a self,
        reader: &'a SnapshotReader,
        file: usize,
        replaced: u32,
        feed: &'a mut ChangeDataWriter<'_>,
    ) -> Batches<'a> {
        let batches = async_stream::try_stream! {
            let (all, hidden) = (reader.count(&reader.files[file]).await?, reader.count_hidden(file).await?);
            if hidden == 0 && !self.load.table.migrating {
                return;
            }
            if self.feed.is_some() {
                let mut leaving = reader.read_hidden(file, reader.all_columns());
                while let Some(rows) = leaving.try_next().await? {
                    feed.record("delete", &rows.columns, 0..rows.len as u32).await?;
                }
            }
            if let Some(vectors) = self.vectors.as_ref().filter(|_| hidden < all) {
                let open = reader.open(file).await?;
                if VectorWriter::can_mark(&open, hidden as usize) {
                    vectors.mark(&open, &reader.hidden_rows(&open).await?)?;
                    self.note(file, 0, hidden);
                    return;
                }
            }
            let (mut copied, mut removed) = (0, hidden);
            let mut partitioner = self.partitions.partitioner();
            let mut staying = if hidden < all { reader.read(file, reader.all_columns()) } else { stream::empty().boxed() };
            while let Some(rows) = staying.try_next().await? {
                let batch = RecordBatch::try_new(self.schema(), rows.columns)?;
                let ids = partitioner.ids(batch.columns(), batch.num_rows())?;
                let stays = BooleanArray::from(ids.iter().map(|&id| id >= replaced).collect::<Vec<_>>());
                copied += stays.true_count() as u64;
                removed += stays.false_count() as u64;
                yield filter_record_batch(&batch, &stays)?;
            }
            if copied + removed != all {
                Err(Error::internal(format!("a file of {all} rows gave {copied} to keep and {removed} to remove")))?;
            }
            self.note(file, copied, removed);
        };
        batches.boxed()
    }

    fn note(&self, file: usize, copied: u64, removed: u64) {
        let mut effects = self.effects.lock();
        effects.touched.push(file);
        effects.carried += copied;
        effects.removed += removed;
    }
}

impl Stage for RewriteStage {
    fn name(&self) -> &'static str {
        if self.load.table.migrating { "MigrateExec" } else { "ReplaceExec" }
    }

    fn describe(&self) -> String {
        format!("stored_files={}", self.load.surviving_rows().map_or(0, |reader| reader.files.len()))
    }

    fn schema(&self) -> SchemaRef {
        self.load.table.layout.schema()
    }

    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a> {
        let load = &self.load;
        let batches = async_stream::try_stream! {
            let (mut partitioner, mut feed) = (self.partitions.partitioner(), ChangeDataWriter::new(self.feed.as_ref()));
            for await batch in input {
                let batch = batch?;
                if load.table.plan.replaces_partitions() && batch.num_rows() > 0 {
                    partitioner.ids(batch.columns(), batch.num_rows())?;
                }
                feed.record("insert", batch.columns(), 0..batch.num_rows() as u32).await?;
                yield batch;
            }
            let replaced = *self.replaced.wait(&load.run.resources.workers, async { Ok(self.partitions.len() as u32) }).await?;
            while let Some((reader, file)) = load.next_file(&self.files) {
                for await batch in self.rewrite_file(reader, file, replaced, &mut feed) {
                    yield batch?;
                }
            }
            feed.flush().await?;
        };
        batches.boxed()
    }
}
