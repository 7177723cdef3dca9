//! Routes each row to the file of its partition.
//!
//! Only a limited number of partitions are open at once. The rows of other partitions, and all rows of a clustered
//! table, wait in the spill buffer until the input ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use deltalake::kernel::Add;
use futures::future::join_all;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_common::spill::SpillHandle;
use ingestia_common::workers::Cursor;
use ingestia_core::plan::Partition;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};
use uuid::Uuid;

use super::file::{OpenFile, RowGroup};
use super::format::{Format, target_file_size};
use super::partition::Partitions;
use super::worker::{Run, Writer};
use super::{stats, zorder};
use crate::delta::{PartitionField, Staging, TableMetadata, TableStore};
use crate::schema::Layout;

const ROW_GROUP_ROWS: usize = 1 << 20;

/// The memory that each column of an open partition should get, or its row groups would be tiny.
const OPEN_COLUMN_BYTES: usize = 16 << 10;

/// The initial memory budget of the open row groups: for each worker, or for each column of an open row group.
const FIRST_WORKER_BYTES: usize = 8 << 20;
const FIRST_COLUMN_BYTES: usize = 64 << 10;

/// With this many rows, a worker starts a row group in another lane instead of waiting for a busy one.
const LANE_ROWS: usize = 512;

/// How many files each worker may be writing at once. A disk syncs many files as fast as one.
const FILES_IN_FLIGHT: usize = 16;

/// How many of a worker's files in flight may have their bytes in memory.
const FILES_IN_MEMORY: usize = 2;

/// Writes the data files of one table. All workers share the sink, each through its own [`Writer`].
pub struct Sink {
    pub resources: Arc<ExecResources>,
    pub layout: Layout,
    pub target_size: u64,
    pub(super) partitions: Partitions,
    store: TableStore,
    staging: Arc<Staging>,
    /// The subfolder for the files within the table's folder. It is empty, or ends in a slash.
    prefix: &'static str,
    /// The suffix of every file name.
    suffix: String,
    indexed: Vec<usize>,
    format: OnceLock<Result<Format>>,
    /// How many partitions may be open at once. Partitions are opened in waves of this size, in order of id.
    wave_size: u32,
    open: Mutex<BTreeMap<u32, Arc<OpenPartition>>>,
    /// The spilled rows of each wave that is not open yet.
    waiting: Mutex<BTreeMap<u32, Vec<SpillHandle>>>,
    /// The memory reservation of the open row groups.
    reservation: MemoryReservation,
    /// The total bytes of the row groups that have been appended to files.
    appended: AtomicUsize,
    /// The number of batches received. It is the logical clock that measures how long a partition has been idle.
    batches: AtomicUsize,
    files: AtomicUsize,
    written: Mutex<Vec<Add>>,
}

/// A partition that is being written. Each lane is a row group that one worker at a time adds to.
struct OpenPartition {
    id: u32,
    lanes: Vec<AsyncMutex<Option<RowGroup>>>,
    file: AsyncMutex<Option<OpenFile>>,
    file_size: AtomicU64,
    last_batch: AtomicUsize,
}

impl Sink {
    pub fn new(
        resources: Arc<ExecResources>,
        staging: Arc<Staging>,
        store: TableStore,
        layout: Layout,
        definition: &TableMetadata,
    ) -> Self {
        let wave_size =
            (resources.buffer_limit / 2 / (layout.fields.len() * OPEN_COLUMN_BYTES)).clamp(1, 1024) as u32;
        Self {
            target_size: target_file_size(definition),
            partitions: Partitions::new(&layout.partition_fields),
            indexed: stats::indexed_columns(&layout, definition),
            prefix: "",
            suffix: format!("{}{}.snappy.parquet", Uuid::new_v4().simple(), zorder::name_tag(&layout)),
            format: OnceLock::new(),
            wave_size,
            open: Mutex::default(),
            waiting: Mutex::default(),
            reservation: resources.memory.reserve("open row groups"),
            appended: AtomicUsize::new(0),
            batches: AtomicUsize::new(0),
            files: AtomicUsize::new(0),
            written: Mutex::default(),
            resources,
            staging,
            store,
            layout,
        }
    }

    pub fn in_folder(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    /// Returns a writer for one worker. The writer must be flushed before the sink is finished.
    pub fn writer(&self) -> Writer<'_> {
        Writer::new(self, self.layout.z_order.is_empty().then_some(0))
    }

    pub(super) fn wave_of(&self, partition: u32) -> u32 {
        partition / self.wave_size
    }

    /// Spills rows until their wave is opened.
    pub(super) fn defer(&self, wave: u32, rows: &RecordBatch) -> Result<()> {
        self.resources.workers.check()?;
        let handle = self.resources.spill_buffer.put(rows)?;
        self.waiting.lock().entry(wave).or_default().push(handle);
        Ok(())
    }

    /// Encodes rows of open partitions. The partitions that another worker is busy with come last.
    pub(super) async fn write(&self, batch: &RecordBatch, runs: &[Run]) -> Result<()> {
        self.resources.workers.check()?;
        let mut busy = Vec::new();
        let now = self.batches.fetch_add(1, Relaxed);
        for (open, (_, rows)) in self.open_partitions(runs).into_iter().zip(runs) {
            open.last_batch.store(now, Relaxed);
            if let Ok(mut lane) = open.lanes[0].try_lock() {
                self.encode(&open, &mut lane, batch, rows.clone()).await?;
                continue;
            }
            busy.push((open, rows));
        }
        for (open, rows) in busy {
            let choice = if rows.len() >= LANE_ROWS { open.lanes.len() } else { 1 };
            let mut lane = match open.lanes[..choice].iter().find_map(|lane| lane.try_lock().ok()) {
                Some(free) => free,
                None => open.lanes[0].lock().await,
            };
            self.encode(&open, &mut lane, batch, rows.clone()).await?;
        }
        self.make_room(now).await
    }

    /// Returns the memory budget of the open row groups.
    ///
    /// Touching new memory costs more than encoding the rows that it would hold, so the budget grows towards the buffer
    /// limit only as the output grows.
    fn budget(&self) -> usize {
        let partitions = self.open.lock().len();
        let workers = self.resources.workers.size;
        let columns = partitions.max(workers) * self.layout.fields.len();
        let first = (FIRST_WORKER_BYTES * workers).max(FIRST_COLUMN_BYTES * columns);
        first.max(self.appended.load(Relaxed) / 16 * partitions.min(8)).min(self.resources.buffer_limit)
    }

    /// Flushes row groups until the rest fit the budget. Large and idle row groups go first.
    async fn make_room(&self, now: usize) -> Result<()> {
        let budget = self.budget();
        if self.reservation.size() <= budget {
            return Ok(());
        }
        let mut groups = Vec::new();
        for open in self.open.lock().values() {
            let idle = now.saturating_sub(open.last_batch.load(Relaxed)) / (2 * self.resources.workers.size);
            let size =
                |lane: &AsyncMutex<Option<RowGroup>>| Some(lane.try_lock().ok()?.as_ref()?.size.in_memory);
            let sizes = open.lanes.iter().enumerate().filter_map(|(at, lane)| Some((at, size(lane)?)));
            groups.extend(sizes.map(|(lane, size)| (size.saturating_mul(1 + idle), open.clone(), lane)));
        }
        groups.sort_by_key(|(weight, ..)| *weight);
        while let Some((_, open, lane)) = groups.pop().filter(|_| self.reservation.size() > budget) {
            if let Some(group) = open.lanes[lane].try_lock().ok().and_then(|mut lane| lane.take()) {
                self.append(&open, group).await?;
            }
        }
        Ok(())
    }

    /// Writes the remaining rows on all workers, and returns the add actions in order of path.
    pub fn finish(&self) -> Result<Vec<Add>> {
        let workers = &self.resources.workers;
        self.close_all()?;
        let waiting = std::mem::take(&mut *self.waiting.lock());
        for (wave, handles) in waiting {
            if !self.layout.z_order.is_empty() {
                zorder::write(self, handles)?;
                continue;
            }
            workers.each(workers.size, async |worker| {
                let mut writer = Writer::new(self, Some(wave));
                for handle in handles.iter().skip(worker).step_by(workers.size) {
                    writer.push(self.resources.spill_buffer.get(handle)?).await?;
                }
                writer.flush().await
            })?;
            self.close_all()?;
        }
        let mut written = std::mem::take(&mut *self.written.lock());
        written.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(written)
    }

    pub(super) fn format(&self) -> Result<&Format> {
        self.format.get_or_init(|| Format::new(&self.layout.schema())).as_ref().map_err(Error::clone)
    }

    fn open_partitions(&self, runs: &[Run]) -> Vec<Arc<OpenPartition>> {
        let new = |id| {
            let lanes = (0..self.resources.workers.size).map(|_| AsyncMutex::default()).collect();
            Arc::new(OpenPartition {
                id,
                lanes,
                file: AsyncMutex::default(),
                file_size: AtomicU64::new(0),
                last_batch: AtomicUsize::new(0),
            })
        };
        let mut open = self.open.lock();
        runs.iter().map(|&(id, _)| open.entry(id).or_insert_with(|| new(id)).clone()).collect()
    }

    async fn encode(
        &self,
        open: &OpenPartition,
        lane: &mut Option<RowGroup>,
        batch: &RecordBatch,
        rows: Range<usize>,
    ) -> Result<()> {
        // Each step is small relative to the target size, so that a file does not overshoot the target.
        let step = (self.target_size as usize / 32 / self.layout.fields.len()).max(16);
        for start in rows.clone().step_by(step) {
            let mut group = lane.take().map_or_else(|| RowGroup::new(self.format()?), Ok)?;
            let before = group.size.in_memory;
            group.write(batch, start..rows.end.min(start + step))?;
            self.reservation.grow(group.size.in_memory);
            self.reservation.shrink(before);
            let fills_file = open.file_size.load(Relaxed) + group.size.in_file as u64 >= self.target_size;
            if fills_file || group.rows >= ROW_GROUP_ROWS {
                self.append(open, group).await?
            } else {
                *lane = Some(group)
            }
        }
        Ok(())
    }

    async fn append(&self, open: &OpenPartition, group: RowGroup) -> Result<()> {
        self.reservation.shrink(group.size.in_memory);
        let sealed = group.seal()?;
        self.appended.fetch_add(sealed.size() as usize, Relaxed);
        let mut slot = open.file.lock().await;
        // Another lane may have filled the file meanwhile.
        if let Some(full) =
            slot.take_if(|file| file.has_rows() && file.size() + sealed.size() > self.target_size / 4 * 5)
        {
            self.close(open.id, full).await?;
        }
        let mut file = match slot.take() {
            Some(file) => file,
            None => self.create(open.id).await?,
        };
        file.append(sealed).await?;
        if file.size() >= self.target_size / 4 * 3 {
            self.close(open.id, file).await?;
        } else {
            *slot = Some(file);
        }
        open.file_size.store(slot.as_ref().map_or(0, OpenFile::size), Relaxed);
        Ok(())
    }

    fn close_all(&self) -> Result<()> {
        let open: Vec<_> = std::mem::take(&mut *self.open.lock()).into_values().collect();
        self.each_file(open.len(), async |index, permits| {
            let open = &open[index];
            for lane in &open.lanes {
                if let Some(group) = lane.lock().await.take() {
                    // Creating a file may sync a new folder, so do it before taking a permit that other files wait
                    // for.
                    if let none @ None = &mut *open.file.lock().await {
                        *none = Some(self.create(open.id).await?);
                    }
                    let _permit = permits.acquire().await;
                    self.append(open, group).await?;
                }
            }
            match open.file.lock().await.take() {
                Some(file) => self.close(open.id, file).await,
                None => Ok(()),
            }
        })
    }

    /// Calls `write` for `count` files on all workers, which keep encoding while the disk syncs. `write` must hold a
    /// permit while it has bytes in memory.
    ///
    /// After a failure, no new file is started. No started file is abandoned either, because it could appear after the
    /// clean-up.
    pub(super) fn each_file(
        &self,
        count: usize,
        write: impl AsyncFn(usize, &Semaphore) -> Result<()> + Sync,
    ) -> Result<()> {
        let workers = &self.resources.workers;
        let cursor = Cursor::default();
        let lane = async |permits: &Semaphore| {
            while let Some(index) = cursor.next_below(count) {
                workers.check()?;
                write(index, permits).await?;
            }
            Ok(())
        };
        let lanes = count.div_ceil(workers.size).min(FILES_IN_FLIGHT);
        let worker = async |_| {
            let permits = Semaphore::new(FILES_IN_MEMORY);
            join_all((0..lanes).map(|_| lane(&permits))).await.into_iter().collect::<Result<()>>()
        };
        workers.each(workers.size.min(count), worker).map(drop)
    }

    pub(super) async fn create(&self, partition: u32) -> Result<OpenFile> {
        // Paths appear in messages, so a sensitive value gets no folder. Readers take partition values from the log.
        let reveals_value = |field: &PartitionField| {
            self.layout.sensitive.contains(&field.column) && !matches!(field.grain, Partition::Bucket(_))
        };
        let folder = if self.layout.partition_fields.iter().any(reveals_value) {
            String::new()
        } else {
            self.partitions.folder(&self.partitions.values(partition))
        };
        let name =
            format!("{}{folder}part-{:05}-{}", self.prefix, self.files.fetch_add(1, Relaxed), self.suffix);
        let path = Path::parse(name).map_err(Error::internal)?;
        self.staging.register(&self.store, &path);
        OpenFile::create(&self.store, path, self.format()?).await
    }

    pub(super) async fn close(&self, partition: u32, file: OpenFile) -> Result<()> {
        let file = file.close().await?;
        let add = Add {
            path: file.path.to_string(),
            partition_values: self
                .layout
                .partition_names()
                .into_iter()
                .zip(self.partitions.values(partition))
                .collect(),
            size: file.size as i64,
            modification_time: chrono::Utc::now().timestamp_millis(),
            data_change: true,
            stats: stats::to_json(&file, &self.layout, &self.indexed),
            ..Add::default()
        };
        self.written.lock().push(add);
        Ok(())
    }
}

/// Whether a sink generated this file name, which has a number and then the sink's id of 32 hex digits.
pub fn is_ours(name: &str) -> bool {
    let parts = name.strip_prefix("part-").and_then(|name| name.strip_suffix(".snappy.parquet"));
    parts.and_then(|parts| parts.split('-').nth(1)).is_some_and(|sink| sink.len() == 32)
}
