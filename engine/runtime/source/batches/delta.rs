//! Reads one version of a Delta table as a stream of batches.
//!
//! The library is asynchronous and its callers here block, maybe inside a runtime. So it runs on a
//! thread and a runtime of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::error::ArrowError;
use datafusion::catalog::TableProvider;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use deltalake::delta_datafusion::create_session;
use deltalake::{DeltaTable, DeltaTableBuilder};
use futures::StreamExt;
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use crate::lake::{Place, Storage};
use crate::location::Location;
use crate::source::bytes::hex;
use crate::source::file::Batches;
use crate::source::problems::{decoding, rejection};
use crate::{Error, Result};

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Sender = SyncSender<Result<RecordBatch>>;

pub(in crate::source) struct DeltaVersion {
    pub folder: Location,
    home: Home,
    pub version: u64,
    /// The table's id and version.
    pub stamp: String,
    /// Of its live files.
    pub size: u64,
    /// As far as its statistics tell. It serves only to show progress.
    rows: u64,
}

#[derive(Clone)]
enum Home {
    /// The library's own store, which also reaches files that the log names outside the folder.
    Disk(Url),
    Cloud(Box<Place>),
}

impl Home {
    async fn open(&self, version: Option<u64>) -> Result<DeltaTable, Failure> {
        let mut table = match self {
            Self::Disk(url) => DeltaTableBuilder::from_url(url.clone())?.build()?,
            Self::Cloud(place) => place.unloaded_table(),
        };
        match version {
            Some(version) => table.load_version(version).await?,
            None => table.load().await?,
        }
        Ok(table)
    }

    /// A store that fails is not the table's fault.
    fn blame(&self, error: Error) -> Error {
        match self {
            Self::Cloud(place) => place.fault_in(&error).unwrap_or(error),
            Self::Disk(_) => error,
        }
    }
}

impl DeltaVersion {
    /// Without a version, the latest.
    pub fn open(folder: &Location, version: Option<u64>) -> Result<Self> {
        let home = match folder {
            Location::Local(path) => {
                Home::Disk(Url::from_directory_path(path).map_err(|()| Error::internal("a relative path"))?)
            }
            _ => Home::Cloud(Box::new(Storage::real().place(folder)?)),
        };
        let describe = async || {
            let table = home.open(version).await?;
            let state = table.snapshot()?;
            let files = || state.log_data().into_iter();
            Ok(Self {
                version: state.version(),
                stamp: format!("{}@{}", state.metadata().id(), state.version()),
                size: files().map(|file| file.size().unsigned_abs()).fold(0, u64::saturating_add),
                rows: files().map(|file| file.num_records().unwrap_or(0) as u64).fold(0, u64::saturating_add),
                home: home.clone(),
                folder: folder.clone(),
            })
        };
        std::thread::scope(|scope| scope.spawn(|| run(describe())).join())
            .unwrap_or_else(|_| Err(Error::internal("the Delta reader stopped")))
            .map_err(|error| home.blame(error))
    }

    pub fn content_hash(&self) -> String {
        hex(xxh3_128(self.stamp.as_bytes()))
    }

    /// Its rows, always in the same order. The first message is an empty batch that tells the schema.
    pub fn read(self: &Arc<Self>, bytes_read: Arc<AtomicU64>) -> Result<Batches> {
        let (sender, receiver) = sync_channel(4);
        let table = self.clone();
        std::thread::spawn(move || {
            if let Err(error) = run(table.send_batches(&sender)) {
                // Nobody listens any more if the run has ended.
                drop(sender.send(Err(table.home.blame(error))));
            }
        });
        let schema = receiver.recv().map_err(Error::internal)??.schema();
        let (size, rows, mut rows_read) = (u128::from(self.size), u128::from(self.rows), 0);
        let batches = receiver.into_iter().map(move |batch| {
            let batch = batch.map_err(|error| ArrowError::ExternalError(Box::new(error)))?;
            rows_read += batch.num_rows() as u128;
            bytes_read.store((size * rows_read / rows.max(rows_read).max(1)) as u64, Ordering::Relaxed);
            Ok(batch)
        });
        Ok(Box::new(RecordBatchIterator::new(batches, schema)))
    }

    async fn send_batches(&self, sender: &Sender) -> Result<(), Failure> {
        let table = self.home.open(Some(self.version)).await?;
        let defaults = create_session().into_inner().state();
        let config = defaults.config().clone().with_target_partitions(1);
        let session = SessionStateBuilder::new_from_existing(defaults).with_config(config).build();
        table.update_datafusion_session(&session)?;
        let plan: Arc<dyn ExecutionPlan> =
            table.table_provider().build().await?.scan(&session, None, &[], None).await?;
        sender.send(Ok(RecordBatch::new_empty(plan.schema())))?;
        for partition in 0..plan.output_partitioning().partition_count() {
            let mut batches = plan.execute(partition, session.task_ctx())?;
            while let Some(batch) = batches.next().await {
                sender.send(Ok(batch?))?;
            }
        }
        Ok(())
    }
}

/// Blocks a thread that is in no runtime.
fn run<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(Error::no_thread)?;
    let done = decoding("a Delta table", || Ok::<_, Failure>(runtime.block_on(work)))?;
    done.map_err(|error| {
        let help =
            "its log or a data file may be missing or damaged, or it may need a feature that cannot be read";
        // The kernel adds its backtrace on further lines.
        let cause = error.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        rejection("corrupt_file", format!("the Delta table cannot be read: {cause}"), help)
    })
}
