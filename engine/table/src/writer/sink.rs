//! Sends each row to its partition's file.
//!
//! A limited number of partitions are open at once. Rows of the others, and all rows of a clustered
//! table, wait in the spool until the input ends.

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
use super::writer::{Run, Writer};
use super::{stats, zorder};
use crate::delta::{PartitionField, Staging, TableMetadata, TableStore};
use crate::schema::Layout;

pub(super) const ROW_GROUP_ROWS: usize = 1 << 20;

/// The memory that each column of an open partition should get, or its row groups would be tiny.
const OPEN_COLUMN_BYTES: usize = 16 << 10;

/// What open row groups may take at first: for each worker, or for each column of an open partition.
const FIRST_WORKER_BYTES: usize = 48 << 20;
const FIRST_COLUMN_BYTES: usize = 64 << 10;

/// Enough rows to be worth a row group of their own rather than a wait for another worker's.
const LANE_ROWS: usize = 512;

/// How many files each worker may have on their way to the disk, which syncs many as fast as one.
const FILES_IN_FLIGHT: usize = 16;

/// How many of those may have their bytes in memory.
const FILES_IN_HAND: usize = 2;

pub struct Sink {
    pub resources: Arc<ExecResources>,
    pub layout: Layout,
    pub target_size: u64,
    pub(super) partitions: Partitions,
    place: TableStore,
    staging: Arc<Staging>,
    /// The folder of its files within the table's: empty, or ending in a slash.
    prefix: &'static str,
    /// What its files' names end with.
    suffix: String,
    indexed: Vec<usize>,
    format: OnceLock<Result<Format>>,
    /// How many partitions may be open. They are opened in waves of that many, by their number.
    wave_size: u32,
    open: Mutex<BTreeMap<u32, Arc<Open>>>,
    waiting: Mutex<BTreeMap<u32, Vec<SpillHandle>>>,
    /// The memory of the open row groups.
    held: MemoryReservation,
    /// The size of the row groups that are in files.
    appended: AtomicUsize,
    /// How many batches have come, which is the clock by which a partition lies idle.
    batches: AtomicUsize,
    files: AtomicUsize,
    written: Mutex<Vec<Add>>,
}

/// A partition that is being written. Each lane is a row group that one worker at a time adds to.
struct Open {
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
        place: TableStore,
        layout: Layout,
        definition: &TableMetadata,
    ) -> Self {
        let wave_size =
            (resources.share / 2 / (layout.fields.len() * OPEN_COLUMN_BYTES)).clamp(1, 1024) as u32;
        Self {
            target_size: target_file_size(definition),
            partitions: Partitions::new(&layout.helpers),
            indexed: stats::indexed_columns(&layout, definition),
            prefix: "",
            suffix: format!("{}{}.snappy.parquet", Uuid::new_v4().simple(), zorder::name_tag(&layout)),
            format: OnceLock::new(),
            wave_size,
            open: Mutex::default(),
            waiting: Mutex::default(),
            held: resources.memory.reserve("open row groups"),
            appended: AtomicUsize::new(0),
            batches: AtomicUsize::new(0),
            files: AtomicUsize::new(0),
            written: Mutex::default(),
            resources,
            staging,
            place,
            layout,
        }
    }

    pub fn in_folder(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    /// One worker's way in. It must be flushed before the sink is finished.
    pub fn writer(&self) -> Writer<'_> {
        Writer::new(self, self.layout.z_order.is_empty().then_some(0))
    }

    pub(super) fn wave_of(&self, partition: u32) -> u32 {
        partition / self.wave_size
    }

    /// Keeps rows until their wave is open.
    pub(super) fn put_off(&self, wave: u32, rows: &RecordBatch) -> Result<()> {
        self.resources.workers.check()?;
        let slot = self.resources.spill_buffer.put(rows)?;
        self.waiting.lock().entry(wave).or_default().push(slot);
        Ok(())
    }

    /// Encodes rows of open partitions. Those that another worker is busy with come last.
    pub(super) async fn write(&self, batch: &RecordBatch, runs: &[Run]) -> Result<()> {
        self.resources.workers.check()?;
        let (mut busy, now) = (Vec::new(), self.batches.fetch_add(1, Relaxed));
        for (open, (_, rows)) in self.opened(runs).into_iter().zip(runs) {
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

    /// The memory for open row groups. To touch new memory costs more than to encode what it would hold, so it
    /// grows to the run's share only as the output does.
    fn budget(&self) -> usize {
        let columns = self.open.lock().len() * self.layout.fields.len();
        let first = (FIRST_WORKER_BYTES * self.resources.workers.size).max(FIRST_COLUMN_BYTES * columns);
        first.max(self.appended.load(Relaxed) / 2).min(self.resources.share)
    }

    /// Writes row groups out until the others fit in memory: the large ones, and those that have lain idle.
    async fn make_room(&self, now: usize) -> Result<()> {
        let budget = self.budget();
        if self.held.size() <= budget {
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
        while let Some((_, open, lane)) = groups.pop().filter(|_| self.held.size() > budget) {
            if let Some(group) = open.lanes[lane].try_lock().ok().and_then(|mut lane| lane.take()) {
                self.append(&open, group).await?;
            }
        }
        Ok(())
    }

    /// Writes what is left, on all workers, and gives the files in order of path.
    pub fn finish(&self) -> Result<Vec<Add>> {
        let workers = &self.resources.workers;
        self.close_all()?;
        let waiting = std::mem::take(&mut *self.waiting.lock());
        for (wave, slots) in waiting {
            if !self.layout.z_order.is_empty() {
                zorder::write(self, slots)?;
                continue;
            }
            workers.each(workers.size, async |worker| {
                let mut writer = Writer::new(self, Some(wave));
                for slot in slots.iter().skip(worker).step_by(workers.size) {
                    writer.push(self.resources.spill_buffer.get(slot)?).await?;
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

    fn opened(&self, runs: &[Run]) -> Vec<Arc<Open>> {
        let new = |id| {
            let lanes = (0..self.resources.workers.size).map(|_| AsyncMutex::default()).collect();
            Arc::new(Open {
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
        open: &Open,
        lane: &mut Option<RowGroup>,
        batch: &RecordBatch,
        rows: Range<usize>,
    ) -> Result<()> {
        // Steps that are short beside the target size, so that a file does not overshoot it.
        let step = (self.target_size as usize / 32 / self.layout.fields.len()).max(16);
        for start in rows.clone().step_by(step) {
            let mut group = lane.take().map_or_else(|| RowGroup::new(self.format()?), Ok)?;
            let before = group.size.in_memory;
            group.write(batch, start..rows.end.min(start + step))?;
            self.held.grow(group.size.in_memory);
            self.held.shrink(before);
            let fills_file = open.file_size.load(Relaxed) + group.size.in_file as u64 >= self.target_size;
            match fills_file || group.rows >= ROW_GROUP_ROWS {
                true => self.append(open, group).await?,
                false => *lane = Some(group),
            }
        }
        Ok(())
    }

    async fn append(&self, open: &Open, group: RowGroup) -> Result<()> {
        self.held.shrink(group.size.in_memory);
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
        self.each_file(open.len(), async |index, hands| {
            let open = &open[index];
            for lane in &open.lanes {
                if let Some(group) = lane.lock().await.take() {
                    // A new folder is synced, which is no reason to keep other files waiting.
                    if let none @ None = &mut *open.file.lock().await {
                        *none = Some(self.create(open.id).await?);
                    }
                    let _hand = hands.acquire().await;
                    self.append(open, group).await?;
                }
            }
            match open.file.lock().await.take() {
                Some(file) => self.close(open.id, file).await,
                None => Ok(()),
            }
        })
    }

    /// Writes files on all workers, which go on encoding while the disk syncs. After a failure no
    /// file is begun, but none is abandoned either: it could appear after the clean-up.
    /// `write` holds a permit while it holds bytes.
    pub(super) fn each_file(
        &self,
        count: usize,
        write: impl AsyncFn(usize, &Semaphore) -> Result<()> + Sync,
    ) -> Result<()> {
        let (workers, cursor) = (&self.resources.workers, Cursor::default());
        let lane = async |hands: &Semaphore| {
            while let Some(index) = cursor.next_below(count) {
                workers.check()?;
                write(index, hands).await?;
            }
            Ok(())
        };
        let lanes = count.div_ceil(workers.size).min(FILES_IN_FLIGHT);
        let worker = async |_| {
            let hands = Semaphore::new(FILES_IN_HAND);
            join_all((0..lanes).map(|_| lane(&hands))).await.into_iter().collect::<Result<()>>()
        };
        workers.each(workers.size.min(count), worker).map(drop)
    }

    pub(super) async fn create(&self, partition: u32) -> Result<OpenFile> {
        // Paths are shown in messages, and readers take a partition's values from the log.
        let tells = |helper: &PartitionField| {
            self.layout.sensitive.contains(&helper.column) && !matches!(helper.grain, Partition::Bucket(_))
        };
        let folder = match self.layout.helpers.iter().any(tells) {
            true => String::new(),
            false => self.partitions.folder(&self.partitions.values(partition)),
        };
        let name =
            format!("{}{folder}part-{:05}-{}", self.prefix, self.files.fetch_add(1, Relaxed), self.suffix);
        let path = Path::parse(name).map_err(Error::internal)?;
        self.staging.note(&self.place, &path);
        OpenFile::create(&self.place, path, self.format()?).await
    }

    pub(super) async fn close(&self, partition: u32, file: OpenFile) -> Result<()> {
        let file = file.close().await?;
        let add = Add {
            path: file.path.to_string(),
            partition_values: self
                .layout
                .helper_names()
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

/// Whether a file has the name that a sink gives: a number, then the sink's own 32 digits.
pub fn is_ours(name: &str) -> bool {
    let parts = name.strip_prefix("part-").and_then(|name| name.strip_suffix(".snappy.parquet"));
    parts.and_then(|parts| parts.split('-').nth(1)).is_some_and(|sink| sink.len() == 32)
}
