//! Everything that is settled before the first row is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray, StringViewBuilder, TimestampMicrosecondArray};
use ingestia_core::plan::{Plan, TableRef};

use crate::functions::Environment;
use crate::increment::Increment;
use crate::lake::{Definition, Place, Staging, Stored, View};
use crate::layout::Layout;
use crate::ledger::Tombstones;
use crate::merge::Later;
use crate::run::Input;
use crate::work::Work;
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
    /// In a merge of rows that were held back: what was loaded after them.
    pub later: Option<Arc<Later>>,
    /// For a database that is read from its watermark.
    pub increment: Option<Arc<Increment>>,
    /// The tables that foreign keys point at.
    pub parents: Arc<BTreeMap<TableRef, Stored>>,
    pub tombstones: Arc<Tombstones>,
    /// The key's columns, in the order in which tombstones hash them.
    pub key: Vec<usize>,
    pub work: Arc<Work>,
    pub staging: Arc<Staging>,
}

impl Job {
    /// Whether each input lists all the keys that the table should have.
    pub fn reads_snapshots(&self) -> bool {
        self.plan.delete_missing && !self.inputs.is_empty()
    }

    /// The stored rows, if any can outlive this run.
    pub fn survivors(&self) -> Option<&View> {
        self.stored.as_deref().filter(|view| !view.files.is_empty() && !self.replaces_table())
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
