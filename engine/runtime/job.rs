//! Everything that is settled before the first row is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray, StringViewBuilder, TimestampMicrosecondArray};
use ingestia_core::plan::{Column, Plan, Severity, TableRef};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::check::{KeyRulings, ParentKeys};
use crate::erased::Erased;
use crate::error::Result;
use crate::functions::Environment;
use crate::increment::Increment;
use crate::lake::{Definition, Place, Staging, Stored, View};
use crate::layout::Layout;
use crate::ledger::{LoadOrder, Tombstones};
use crate::merge::{Later, Mirror, Verdicts};
use crate::run::Input;
use crate::source::{Portion, Scan};
use crate::work::{Cursor, Work};
use crate::write::Sink;

/// One attempt at one table's run, on one version of the table.
#[derive(Clone)]
pub(crate) struct Job {
    /// The dictionary's plan, with the CHECKs that other tools put on the table.
    pub plan: Arc<Plan>,
    pub layout: Layout,
    /// The table's definition once the run has landed.
    pub definition: Definition,
    pub run_id: String,
    pub environment: Environment,
    pub inputs: Vec<Input>,
    pub place: Place,
    pub quarantine: Place,
    /// It hides the rows of the files that the run replaces.
    pub stored: Option<Arc<View>>,
    /// Whether every stored file is to be rewritten.
    pub migrating: bool,
    /// Whether the inputs take the place of every stored row, whatever the write mode.
    pub rebuilding: bool,
    /// Whether the quarantine has open rows, which a replay may yet bring.
    pub has_held_rows: bool,
    /// The ranks of the loaded batches, for the inputs that have one.
    pub load_order: Arc<LoadOrder>,
    /// Whether some input may be newer than one that is played after it.
    pub has_doubtful_order: bool,
    /// Whether some input lists all the keys that the table should have.
    pub ends_missing_keys: bool,
    /// By input: what `snapshot_time` has given so far, as text.
    pub snapshot_times: Arc<Mutex<BTreeMap<usize, String>>>,
    /// In a merge of rows that were held back: what was loaded after them.
    pub later: Option<Arc<Later>>,
    /// For a database that is read from its watermark.
    pub increment: Option<Arc<Increment>>,
    /// The tables that foreign keys point at.
    pub parents: Arc<BTreeMap<TableRef, Stored>>,
    pub tombstones: Arc<Tombstones>,
    /// Incoming rows with these values are skipped.
    pub erased: Arc<Erased>,
    /// The key's columns, in the order in which tombstones hash them.
    pub key: Vec<usize>,
    pub work: Arc<Work>,
    pub staging: Arc<Staging>,
    /// The keys of `parents`, once they are read.
    pub parent_keys: ParentKeys,
    /// None unless the run is spread over several tasks.
    pub share: Option<Arc<Share>>,
}

/// One task's part of a run, and what the other tasks have found out about it. It has one worker, so its
/// rows are numbered in source order as they come.
pub(crate) struct Share {
    pub portion: Portion,
    /// The stored files that it sees to.
    pub files: Vec<usize>,
    /// Which of its rows fail a key. None if that is not asked yet, or the run has no keys.
    pub keys: Option<KeyRulings>,
    /// In a merge, what becomes of its rows and its stored files.
    pub verdicts: Option<Arc<Verdicts>>,
    pub news: News,
}

/// What is true of a whole run as soon as it is of any of its tasks.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct News {
    /// The run will be rejected, so nothing more is written.
    pub doomed: bool,
    /// A merge rewrites some stored file.
    pub rewrites: bool,
}

impl News {
    pub fn and(self, other: Self) -> Self {
        Self { doomed: self.doomed || other.doomed, rewrites: self.rewrites || other.rewrites }
    }

    /// What a row's strictest failure means.
    pub fn of_fate(fate: Option<Severity>) -> Self {
        Self { doomed: fate == Some(Severity::Error), rewrites: false }
    }
}

impl Job {
    /// Whether keys end by `delete_missing`, under which even a failed row shows that its key is still there.
    pub fn reads_snapshots(&self) -> bool {
        self.plan.delete_missing && self.ends_missing_keys
    }

    pub fn mirror(&self) -> Option<&Mirror> {
        self.inputs.first()?.role.mirror.as_ref()
    }

    /// Whether the input is a database as it is now, whose rows are the truth even at lower versions than the stored.
    pub fn reads_database(&self) -> bool {
        self.inputs.first().is_some_and(|input| input.file.extraction().is_some())
    }

    /// The declared columns in which a row must equal the stored one to be unchanged. An increment reads rows again,
    /// and the clock alone must not change them then.
    pub fn compared(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        let counts =
            |(column, _): &(&Column, _)| self.increment.is_none() || column.version || !column.reads_clock();
        self.plan.columns.iter().zip(columns).filter(counts).map(|(_, values)| values.clone()).collect()
    }

    /// The stored rows, if any can outlive this run.
    pub fn survivors(&self) -> Option<&View> {
        self.stored.as_deref().filter(|view| !view.files.is_empty() && !self.replaces_table())
    }

    /// The surviving files that this process is to rewrite if they change, each given to one worker.
    pub fn next_file(&self, cursor: &Cursor) -> Option<(&View, usize)> {
        let view = self.survivors()?;
        Some(match &self.share {
            Some(share) => (view, share.files[cursor.next_below(share.files.len())?]),
            None => (view, cursor.next_below(view.files.len())?),
        })
    }

    /// From the run's other tasks.
    pub fn news(&self) -> News {
        self.share.as_ref().map(|share| share.news).unwrap_or_default()
    }

    /// Of the source that this process is to read.
    pub fn scan(&self) -> Result<Scan> {
        let files = self.inputs.iter().map(|input| input.file.clone()).collect();
        let portion = self
            .share
            .as_ref()
            .map_or_else(|| Portion::all(self.inputs.len()), |share| share.portion.clone());
        Scan::new(self.plan.clone(), files, self.environment, portion)
    }

    pub fn replaces_table(&self) -> bool {
        self.rebuilding || self.plan.replaces_table()
    }

    pub fn sink(&self, layout: Layout) -> Sink {
        Sink::new(self.work.clone(), self.staging.clone(), self.place.clone(), layout, &self.definition)
    }

    /// The control columns of an input's rows, in the order of [`crate::layout::control_fields`].
    pub fn control_columns(&self, input: usize, lines: Int64Array) -> [ArrayRef; 5] {
        let (input, rows) = (&self.inputs[input], lines.len());
        let clock = TimestampMicrosecondArray::from_value(self.environment.now.timestamp_micros(), rows);
        [
            repeated(&input.batch_id, rows),
            repeated(&self.run_id, rows),
            Arc::new(clock.with_timezone("UTC")),
            repeated(&input.file.identity, rows),
            Arc::new(lines),
        ]
    }
}

/// One text many times, its bytes held once.
pub(crate) fn repeated(text: &str, rows: usize) -> ArrayRef {
    let mut once = StringViewBuilder::with_capacity(1).with_fixed_block_size(text.len().max(1) as u32);
    once.append_value(text);
    let (views, buffers, _) = once.finish().into_parts();
    // SAFETY: every view is the valid one that the builder made for these buffers.
    Arc::new(unsafe { StringViewArray::new_unchecked(vec![views[0]; rows].into(), buffers, None) })
}
