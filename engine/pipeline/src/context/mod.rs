//! The context that the operators of a run share: the table, the attempt and the inputs.
//!
//! A [`LoadContext`] combines a [`TableContext`], a [`RunContext`] and the list of [`Input`]s. It is complete when it
//! is built, and holds nothing that grows with the table's rows. Such state, for example tombstones, is loaded only by
//! a process that reads rows, and is passed to the operator that needs it.

mod input;
mod role;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray, StringViewBuilder, TimestampMicrosecondArray};
use chrono::{DateTime, Utc};
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::Cursor;
use ingestia_core::plan::{Column, Plan, Severity, TableRef};
use ingestia_eval::Environment;
use ingestia_sources::database::Extraction;
use ingestia_sources::scan::{Scan, ScanSplits};
use ingestia_table::delta::{Snapshot, SnapshotReader, Staging, TableMetadata, TableStore, VectorWriter};
use ingestia_table::run_log::LoadOrder;
use ingestia_table::schema::{BATCH_ID, Layout};
use ingestia_table::writer::Sink;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::input::{Input, Novelty};
pub use self::role::{Arrival, InputRole, Mirror, clock_time, typed_time};

/// One version of a table, and the layout and metadata that it will have once the run has committed.
#[derive(Clone)]
pub struct TableContext {
    /// The dictionary's plan, plus the CHECK constraints that other tools put on the table.
    pub plan: Arc<Plan>,
    pub layout: Layout,
    pub metadata: TableMetadata,
    pub store: TableStore,
    pub quarantine: TableStore,
    /// The reader of the stored rows. None for a new table.
    pub stored: Option<Arc<SnapshotReader>>,
    /// Whether every stored file is to be rewritten.
    pub migrating: bool,
    /// Whether the inputs replace every stored row, whatever the write mode.
    pub rebuilding: bool,
    /// The indices of the key columns, in the order in which tombstones hash them.
    pub key: Vec<usize>,
}

impl TableContext {
    /// Hides the stored rows with these `_batch_id` values, because the run replaces them.
    pub fn replacing(mut self, batches: &[String]) -> Self {
        if let Some(column) = self.layout.position(BATCH_ID).filter(|_| !batches.is_empty()) {
            self.stored =
                self.stored.map(|reader| Arc::new(reader.hiding(column, batches.iter().cloned().collect())));
        }
        self
    }
}

/// One attempt at a run. A run makes another attempt whenever another writer commits first.
#[derive(Clone)]
pub struct RunContext {
    /// The `_ingestion_id` of the rows that the attempt writes.
    pub id: String,
    pub environment: Environment,
    pub resources: Arc<ExecResources>,
    /// The files that the attempt has written. They are deleted unless it commits.
    pub staging: Arc<Staging>,
}

impl RunContext {
    pub fn new(id: String, clock: DateTime<Utc>, resources: Arc<ExecResources>) -> Self {
        Self { id, environment: Environment { now: clock }, resources, staging: Arc::default() }
    }
}

/// One attempt at loading some inputs into one table.
#[derive(Clone)]
pub struct LoadContext {
    pub table: TableContext,
    pub run: RunContext,
    pub inputs: Vec<Input>,
    /// The ranks of the loaded files, against which ranked inputs are compared.
    pub load_order: Arc<LoadOrder>,
    /// The parent tables that foreign keys reference.
    pub parents: Arc<BTreeMap<TableRef, Snapshot>>,
    /// Whether the quarantine has open rows, which a later replay may load.
    pub has_open_rows: bool,
    /// Whether some input may be newer than an input that is applied after it.
    pub has_doubtful_order: bool,
    /// Whether some input is a snapshot, which lists every key that the table should have.
    pub ends_missing_keys: bool,
    /// The values of `snapshot_time` that have been evaluated so far, as text, by input index.
    pub snapshot_times: Arc<Mutex<BTreeMap<usize, String>>>,
    /// This task's part of a distributed run. None if the run is not distributed.
    pub assignment: Option<Arc<TaskAssignment>>,
    /// Those of the input that was read last. Its chunks share them.
    pub constant_columns: Arc<Mutex<Option<ConstantColumns>>>,
}

/// An input's index, and the control columns that are the same for all of its rows.
pub type ConstantColumns = (usize, [ArrayRef; 4]);

/// One task's part of a distributed run, and the flags that the other tasks have raised.
///
/// A task has one worker, so its rows are numbered in source order as they arrive.
pub struct TaskAssignment {
    pub splits: ScanSplits,
    /// The indices of the stored files that the task is responsible for.
    pub files: Vec<usize>,
    pub flags: RunFlags,
}

/// Flags that are OR-ed across all tasks of a distributed run.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct RunFlags {
    /// The run will be rejected, so nothing more is written.
    pub rejected: bool,
    /// A merge rewrites some stored file.
    pub rewrites: bool,
}

impl RunFlags {
    pub fn union(self, other: Self) -> Self {
        Self { rejected: self.rejected || other.rejected, rewrites: self.rewrites || other.rewrites }
    }

    /// Returns the flags implied by the severity of a row's strictest failure.
    pub fn of_severity(severity: Option<Severity>) -> Self {
        Self { rejected: severity == Some(Severity::Error), rewrites: false }
    }
}

impl LoadContext {
    pub fn new(
        table: TableContext,
        run: RunContext,
        inputs: Vec<Input>,
        load_order: LoadOrder,
        parents: BTreeMap<TableRef, Snapshot>,
    ) -> Self {
        Self {
            has_doubtful_order: Arrival::has_doubts(inputs.iter().map(|input| &input.role.arrival)),
            ends_missing_keys: inputs.iter().any(|input| input.role.is_snapshot),
            load_order: Arc::new(load_order),
            parents: Arc::new(parents),
            snapshot_times: Arc::default(),
            has_open_rows: false,
            assignment: None,
            constant_columns: Arc::default(),
            table,
            run,
            inputs,
        }
    }

    /// Creates a context for work on the stored rows alone, such as a check or a revert.
    pub fn without_inputs(
        table: TableContext,
        run: RunContext,
        parents: BTreeMap<TableRef, Snapshot>,
    ) -> Self {
        Self::new(table, run, Vec::new(), LoadOrder::default(), parents)
    }

    /// Whether a merge receives rows that rank below some loaded rows: replayed rows, or a late or changed file.
    pub fn has_ranked_inputs(&self) -> bool {
        self.table.plan.write_mode.upserts() && self.inputs.iter().any(|input| input.rank.is_some())
    }

    /// Whether `delete_missing` applies to this load. If so, even a failed row shows that its key still exists.
    pub fn reads_snapshots(&self) -> bool {
        self.table.plan.delete_missing && self.ends_missing_keys
    }

    pub fn mirror(&self) -> Option<&Mirror> {
        self.inputs.first()?.role.mirror.as_ref()
    }

    /// Whether the input is the current state of a database. Its rows then win even over stored rows with greater
    /// versions.
    pub fn reads_database(&self) -> bool {
        self.inputs.first().is_some_and(|input| input.file.batch_source::<Extraction>().is_some())
    }

    /// Selects the declared columns in which a row must equal the stored row to count as unchanged.
    ///
    /// An increment reads some rows again, and must not update them only because the run clock has moved. So it ignores
    /// the columns that read the clock, except for the version.
    pub fn compared(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        let is_increment = self.reads_database() && self.table.plan.watermark_column().is_some();
        let counts = |(column, _): &(&Column, _)| !is_increment || column.version || !column.reads_clock();
        self.table.plan.columns.iter().zip(columns).filter(counts).map(|(_, values)| values.clone()).collect()
    }

    /// Returns the reader of the stored rows, if any of them can outlive this run.
    pub fn surviving_rows(&self) -> Option<&SnapshotReader> {
        self.table.stored.as_deref().filter(|reader| !reader.files.is_empty() && !self.replaces_table())
    }

    /// Claims the next stored file that this process must rewrite if it changes. Each file goes to one worker.
    pub fn next_file(&self, cursor: &Cursor) -> Option<(&SnapshotReader, usize)> {
        let reader = self.surviving_rows()?;
        Some(match &self.assignment {
            Some(assignment) => (reader, assignment.files[cursor.next_below(assignment.files.len())?]),
            None => (reader, cursor.next_below(reader.files.len())?),
        })
    }

    /// Returns the flags that the run's other tasks have raised.
    pub fn flags(&self) -> RunFlags {
        self.assignment.as_ref().map(|assignment| assignment.flags).unwrap_or_default()
    }

    /// Creates the scan of the splits that this process is to read.
    pub fn scan(&self) -> Result<Scan> {
        let files = self.inputs.iter().map(|input| input.file.clone()).collect();
        let splits = self
            .assignment
            .as_ref()
            .map_or_else(|| ScanSplits::all(self.inputs.len()), |assignment| assignment.splits.clone());
        Scan::new(self.table.plan.clone(), files, self.run.environment, splits)
    }

    pub fn replaces_table(&self) -> bool {
        self.table.rebuilding || self.table.plan.replaces_table()
    }

    /// Returns a writer of deletion vectors, if the run marks the rows that go instead of rewriting their files.
    pub fn vector_writer(&self) -> Option<VectorWriter> {
        let stored = self.surviving_rows().filter(|_| !self.table.migrating)?;
        VectorWriter::of(&stored.snapshot, &self.table.metadata)
    }

    pub fn sink(&self, layout: Layout) -> Sink {
        Sink::new(
            self.run.resources.clone(),
            self.run.staging.clone(),
            self.table.store.clone(),
            layout,
            &self.table.metadata,
        )
    }

    /// Builds the control columns of an input's rows, in the order of [`ingestia_table::schema::control_fields`].
    pub fn control_columns(&self, input: usize, lines: Int64Array) -> [ArrayRef; 5] {
        let rows = lines.len();
        // A chunk without invalid rows asks for none, and must not evict the columns.
        let mut none = None;
        let mut shared = self.constant_columns.lock();
        let last = if rows == 0 { &mut none } else { &mut *shared };
        last.take_if(|(own, columns)| *own != input || !(rows..=rows * 2).contains(&columns[0].len()));
        let (_, columns) = last.get_or_insert_with(|| {
            let (Input { batch_id, file, .. }, rows) = (&self.inputs[input], rows + rows / 16);
            let clock =
                TimestampMicrosecondArray::from_value(self.run.environment.now.timestamp_micros(), rows);
            let clock: ArrayRef = Arc::new(clock.with_timezone("UTC"));
            (
                input,
                [
                    repeated(batch_id, rows),
                    repeated(&self.run.id, rows),
                    clock,
                    repeated(&file.identity, rows),
                ],
            )
        });
        let [batch_id, run, clock, file] = columns.each_ref().map(|column| column.slice(0, rows));
        [batch_id, run, clock, file, Arc::new(lines)]
    }
}

/// Builds an array that repeats `text`, and stores its bytes only once.
pub fn repeated(text: &str, rows: usize) -> ArrayRef {
    let mut once = StringViewBuilder::with_capacity(1).with_fixed_block_size(text.len().max(1) as u32);
    once.append_value(text);
    let (views, buffers, _) = once.finish().into_parts();
    // SAFETY: every view is the valid one that the builder made for these buffers.
    Arc::new(unsafe { StringViewArray::new_unchecked(vec![views[0]; rows].into(), buffers, None) })
}
