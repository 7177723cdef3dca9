//! Sends each row to its partition's file.
//!
//! A limited number of partitions are open at once. Rows of the others, and all rows of a clustered
//! table, wait in the spool until the input ends.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use deltalake::kernel::Add;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use uuid::Uuid;

use super::file::{OpenFile, RowGroup};
use super::format::{Format, target_file_size};
use super::partition::Partitions;
use super::writer::Writer;
use super::{cluster, stats};
use crate::error::{Error, Result};
use crate::lake::{Definition, Place, Staging};
use crate::layout::Layout;
use crate::work::{Slot, Work};

pub(super) const ROW_GROUP_ROWS: usize = 1 << 20;

/// About what one column of an open row group holds before it is encoded.
const OPEN_COLUMN_BYTES: usize = 64 << 10;

/// Enough rows to be worth a row group of their own rather than a wait for another worker's.
pub(super) const LANE_ROWS: usize = 4096;

pub(crate) struct Sink {
    pub work: Arc<Work>,
    pub layout: Layout,
    pub(super) target_size: u64,
    pub(super) partitions: Partitions,
    place: Place,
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
    waiting: Mutex<BTreeMap<u32, Vec<Slot>>>,
    /// The memory and the number of the open row groups.
    held: AtomicUsize,
    groups: AtomicUsize,
    files: AtomicUsize,
    written: Mutex<Vec<Add>>,
}

/// A partition that is being written. Each lane is a row group that one worker at a time adds to.
struct Open {
    id: u32,
    lanes: Vec<AsyncMutex<Option<RowGroup>>>,
    file: AsyncMutex<Option<OpenFile>>,
    file_size: AtomicU64,
}

impl Sink {
    pub fn new(
        work: Arc<Work>,
        staging: Arc<Staging>,
        place: Place,
        layout: Layout,
        definition: &Definition,
    ) -> Self {
        let wave_size = (work.share / 2 / (layout.fields.len() * OPEN_COLUMN_BYTES)).clamp(1, 1024) as u32;
        Self {
            target_size: target_file_size(definition),
            partitions: Partitions::new(&layout.helpers),
            indexed: stats::indexed_columns(&layout, definition),
            prefix: "",
            suffix: format!("{}{}.snappy.parquet", Uuid::new_v4().simple(), cluster::name_tag(&layout)),
            format: OnceLock::new(),
            wave_size,
            open: Mutex::default(),
            waiting: Mutex::default(),
            held: AtomicUsize::new(0),
            groups: AtomicUsize::new(0),
            files: AtomicUsize::new(0),
            written: Mutex::default(),
            work,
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

    /// The first rows decide the encodings.
    pub(super) fn sample(&self, rows: &RecordBatch) {
        self.format.get_or_init(|| Format::new(self.layout.schema(), rows));
    }

    pub(super) fn route(&self, id: u32, open_wave: Option<u32>) -> Route {
        let wave = id / self.wave_size;
        if open_wave == Some(wave) { Route::Partition(id) } else { Route::Wave(wave) }
    }

    pub(super) async fn send(&self, route: Route, rows: &RecordBatch) -> Result<()> {
        self.work.crew.check()?;
        match route {
            Route::Partition(id) => self.write(id, rows).await?,
            Route::Wave(wave) => {
                let slot = self.work.spool.put(rows)?;
                self.waiting.lock().entry(wave).or_default().push(slot);
            }
        }
        Ok(())
    }

    /// Writes what is left, on all workers, and gives the files in order of path.
    pub fn finish(&self) -> Result<Vec<Add>> {
        let crew = &self.work.crew;
        self.close_all()?;
        let waiting = std::mem::take(&mut *self.waiting.lock());
        for (wave, slots) in waiting {
            if !self.layout.z_order.is_empty() {
                cluster::write(self, slots)?;
                continue;
            }
            crew.each(crew.size, async |worker| {
                let mut writer = Writer::new(self, Some(wave));
                for slot in slots.iter().skip(worker).step_by(crew.size) {
                    writer.push(self.work.spool.get(slot)?).await?;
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
        let format = self.format.get().ok_or_else(|| Error::internal("a file was begun before its rows"))?;
        format.as_ref().map_err(Error::clone)
    }

    async fn write(&self, id: u32, rows: &RecordBatch) -> Result<()> {
        let open = Arc::clone(self.open.lock().entry(id).or_insert_with(|| {
            let lanes = (0..self.work.crew.size).map(|_| AsyncMutex::default()).collect();
            Arc::new(Open { id, lanes, file: AsyncMutex::default(), file_size: AtomicU64::new(0) })
        }));
        let choice = if rows.num_rows() >= LANE_ROWS { open.lanes.len() } else { 1 };
        let mut lane = match open.lanes[..choice].iter().find_map(|lane| lane.try_lock().ok()) {
            Some(free) => free,
            None => open.lanes[0].lock().await,
        };
        // Steps that are short beside the target size, so that a file does not overshoot it.
        let step = (self.target_size as usize / 32 / self.layout.fields.len()).max(16);
        for start in (0..rows.num_rows()).step_by(step) {
            let (before, mut group) = match lane.take() {
                Some(group) => (group.memory(), group),
                None => {
                    self.groups.fetch_add(1, Relaxed);
                    (0, RowGroup::new(self.format()?)?)
                }
            };
            group.write(self.format()?, &rows.slice(start, step.min(rows.num_rows() - start)))?;
            self.held.fetch_add(group.memory().wrapping_sub(before), Relaxed);
            match self.is_due(&open, &group) {
                true => self.append(&open, group).await?,
                false => *lane = Some(group),
            }
        }
        Ok(())
    }

    /// A row group ends when it is full, when its file is, or when memory is short and it is among the larger.
    fn is_due(&self, open: &Open, group: &RowGroup) -> bool {
        let held = self.held.load(Relaxed);
        group.rows >= ROW_GROUP_ROWS
            || open.file_size.load(Relaxed) + group.estimated_size() >= self.target_size
            || (held > self.work.share && group.memory() >= held / self.groups.load(Relaxed).max(1))
    }

    async fn append(&self, open: &Open, group: RowGroup) -> Result<()> {
        self.held.fetch_sub(group.memory(), Relaxed);
        self.groups.fetch_sub(1, Relaxed);
        let sealed = group.seal()?;
        let mut slot = open.file.lock().await;
        // Another lane may have filled the file meanwhile.
        if let Some(full) = slot.take_if(|file| file.size() + sealed.size() > self.target_size / 4 * 5) {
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
        let closed = self.work.crew.each(open.len(), async |index| {
            let open = &open[index];
            for lane in &open.lanes {
                if let Some(group) = lane.lock().await.take() {
                    self.append(open, group).await?;
                }
            }
            match open.file.lock().await.take() {
                Some(file) => self.close(open.id, file).await,
                None => Ok(()),
            }
        });
        closed.map(drop)
    }

    pub(super) async fn create(&self, partition: u32) -> Result<OpenFile> {
        let folder = self.partitions.folder(&self.partitions.values(partition));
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
pub(crate) fn is_ours(name: &str) -> bool {
    let parts = name.strip_prefix("part-").and_then(|name| name.strip_suffix(".snappy.parquet"));
    parts.and_then(|parts| parts.split('-').nth(1)).is_some_and(|sink| sink.len() == 32)
}

/// Where a partition's rows go next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Route {
    Partition(u32),
    Wave(u32),
}
