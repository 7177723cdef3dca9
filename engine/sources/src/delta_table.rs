//! Reads one version of a Delta table as a stream of batches.
//!
//! The Delta library is asynchronous, but the callers here block, possibly inside a runtime. So its futures are polled
//! on a dedicated thread, under the I/O runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::error::ArrowError;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::StreamExt;
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::io_runtime::{PrefetchSender, Prefetcher};
use ingestia_common::workers::with_deep_stack;
use ingestia_core::diagnostic::Code;
use ingestia_storage::location::Location;
use ingestia_table::delta::{self, Snapshot, Storage, TableStore};
use xxhash_rust::xxh3::xxh3_128;

use crate::bytes::hex;
use crate::errors::{decoding, in_file, rejection};
use crate::reader::{Batches, OpenFile, ReadOptions, open_batches};
use crate::split::{BatchSource, Content, SourceFile};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// One version of a Delta table, as a source.
pub struct DeltaVersion {
    pub folder: Location,
    store: TableStore,
    pub version: u64,
    /// The table's id and version.
    pub stamp: String,
    /// The total size of the live data files, in bytes.
    pub size: u64,
    /// The row count according to the table's statistics. It is used only to report progress.
    rows: u64,
}

async fn load(store: &TableStore, version: Option<u64>) -> Result<Snapshot, BoxError> {
    let snapshot = match version {
        Some(version) => Snapshot::at(store, version).await?,
        None => Snapshot::open(store).await?,
    };
    Ok(snapshot.ok_or("its log lacks that version, or is empty")?)
}

/// Wraps a table version as a single source file. The default is the latest version.
pub fn delta_file(identity: String, folder: &Location, version: Option<u64>) -> Result<SourceFile> {
    let table = DeltaVersion::find(folder, version).map_err(|error| in_file(error, &identity))?;
    Ok(SourceFile { size: table.size, stamp: table.stamp.clone(), ..SourceFile::of_batches(identity, table) })
}

impl BatchSource for DeltaVersion {
    fn open(self: Arc<Self>, read_options: &ReadOptions, stop: &Stop) -> Result<(OpenFile, Content)> {
        let bytes_read = Arc::<AtomicU64>::default();
        let open_file = open_batches(self.read(bytes_read.clone(), stop)?, read_options)?;
        Ok((open_file, Content::Batches { hash: self.hash(), bytes_read }))
    }

    fn content_hash(&self) -> Option<String> {
        Some(self.hash())
    }
}

impl DeltaVersion {
    fn hash(&self) -> String {
        hex(xxh3_128(self.stamp.as_bytes()))
    }

    fn find(folder: &Location, version: Option<u64>) -> Result<Self> {
        let store = Storage::real().table_store(folder)?;
        let describe = async || {
            let table = load(&store, version).await?;
            Ok(Self {
                version: table.version(),
                stamp: format!("{}@{}", table.id(), table.version()),
                size: table.files()?.iter().map(|file| file.size()).fold(0, u64::saturating_add),
                rows: table.rows()? as u64,
                store: store.clone(),
                folder: folder.clone(),
            })
        };
        with_deep_stack(|| run(&store, describe()))
    }

    /// Streams the rows, always in the same order. The reading thread first sends an empty batch that carries the
    /// schema.
    fn read(self: &Arc<Self>, bytes_read: Arc<AtomicU64>, stop: &Stop) -> Result<Batches> {
        let table = self.clone();
        let mut prefetcher =
            Prefetcher::start(stop, move |sender| run(&table.store, table.send_batches(sender)))?;
        let schema =
            prefetcher.recv()?.ok_or_else(|| Error::internal("a Delta table gave no schema"))?.schema();
        let size = u128::from(self.size);
        let rows = u128::from(self.rows);
        let mut rows_read = 0;
        let batches = std::iter::from_fn(move || prefetcher.recv().transpose()).map(move |batch| {
            let batch = batch.map_err(|error| ArrowError::ExternalError(Box::new(error)))?;
            rows_read += batch.num_rows() as u128;
            bytes_read.store((size * rows_read / rows.max(rows_read).max(1)) as u64, Ordering::Relaxed);
            Ok(batch)
        });
        Ok(Box::new(RecordBatchIterator::new(batches, schema)))
    }

    async fn send_batches(&self, sender: &PrefetchSender<RecordBatch>) -> Result<(), BoxError> {
        let table = load(&self.store, Some(self.version)).await?;
        let defaults = delta::session().state();
        let config = defaults.config().clone().with_target_partitions(1);
        let session = SessionStateBuilder::new_from_existing(defaults).with_config(config).build();
        let plan = table.provider().await?.scan(&session, None, &[], None).await?;
        sender.send(RecordBatch::new_empty(plan.schema()))?;
        for partition in 0..plan.output_partitioning().partition_count() {
            let mut batches = plan.execute(partition, session.task_ctx())?;
            while let Some(batch) = batches.next().await {
                sender.send(batch?)?;
            }
        }
        Ok(())
    }
}

/// Runs a future to completion and maps its error. The calling thread must not be inside a runtime.
fn run<T>(store: &TableStore, work: impl Future<Output = Result<T, BoxError>>) -> Result<T> {
    let runtime = ingestia_common::io_runtime::runtime()?;
    let done = decoding("a Delta table", || Ok::<_, BoxError>(runtime.block_on(work)))?;
    done.map_err(|error| {
        let mut causes =
            std::iter::successors(Some(&*error as &dyn std::error::Error), |cause| cause.source());
        match causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            Some(own) if own.has_code(Code::UnsupportedTable) || own.kind() == ErrorKind::Rejected => {
                return Error::new(ErrorKind::Rejected, own.diagnostics().to_vec());
            }
            // A storage failure does not mean that the table is corrupt.
            _ if let Some(storage_error) = store.storage_error_in(&error) => return storage_error,
            _ => {}
        }
        let help = "restore its log and data files, or an earlier version of the table";
        // The kernel adds its backtrace on further lines.
        let cause = error.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        rejection(Code::CorruptFile, format!("the Delta table cannot be read: {cause}"), help)
    })
}
