//! The merge and scd2 operator: decides which row each key ends up with, and rewrites only the files that change.
//!
//! [`MergeStage`] keeps the incoming rows in the spill buffer, and searches the stored files by their key columns
//! alone. It resolves the keys one hash bucket at a time into [`MergeActions`]. Each affected file then streams to the
//! writer, so no file is ever held in memory whole. With deletion vectors, its changed rows are only marked.

mod actions;
mod bucket;
mod change_data;
mod decide;
mod distributed;
mod emit;
mod history;
mod incoming;
mod key_log;
mod observed;
mod origin;
mod replay_guard;
mod resolve;
mod rewrite;
mod search;
mod state;
mod times;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use deltalake::kernel::Add;
use futures::StreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::{Cursor, OnceBarrier};
use ingestia_core::outcome::Rows;
use ingestia_core::plan::{Check, Plan, Severity, Test, WriteMode};
use ingestia_table::delta::{SnapshotReader, VectorWriter};
use ingestia_table::run_log::TombstoneFiles;
use ingestia_table::writer::Sink;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::actions::MergeActions;
pub use self::change_data::ChangeDataWriter;
pub use self::distributed::{KeyResolver, needs_all_keys};
use self::emit::{Copies, Emitter};
use self::incoming::{IncomingRows, Piece};
pub use self::incoming::{hashes, overruled, tag_fields, tags};
pub use self::observed::InputObservations;
pub use self::resolve::BucketActions;
use self::resolve::ResolvedKeys;
pub use self::rewrite::RewriteStage;
pub use self::search::{file_of, search_file};
pub use self::state::MergeState;
use crate::context::LoadContext;
use crate::stage::{Batches, Stage};

/// Whether an accepted row could match a stored row or a later incoming row. If not, the merge operator is skipped, and
/// the rows are simply written.
pub fn is_needed(load: &LoadContext) -> bool {
    let plan = &load.table.plan;
    let is_first_load =
        load.surviving_rows().is_none() && load.inputs.len() == 1 && enforced_key(plan).is_some();
    let is_plain = plan.version_column().is_none() && plan.delete_when.is_none() && !plan.delete_missing;
    plan.write_mode.upserts() && !(is_first_load && is_plain && !load.has_ranked_inputs())
}

/// Returns the primary key check, if it fails every row that repeats a key.
fn enforced_key(plan: &Plan) -> Option<&Check> {
    plan.checks.iter().find(|check| {
        matches!(check.test, Test::PrimaryKey { .. })
            && check.severity != Severity::Warn
            && check.filter.is_none()
    })
}

/// The stage that merges the incoming rows into the stored rows, for the `merge` and `scd2` write modes.
pub struct MergeStage {
    load: Arc<LoadContext>,
    state: Arc<MergeState>,
    /// In one task of a distributed run: the decisions that other tasks made for its rows and its stored files.
    actions: Option<Arc<MergeActions>>,
    incoming: IncomingRows,
    decided: OnceBarrier<MergeDecision>,
    files: Cursor,
    effects: Mutex<RewriteEffects>,
    rewritten: OnceBarrier<bool>,
    replayed: Cursor,
    feed: Option<Sink>,
    vectors: Option<VectorWriter>,
    end: OnceBarrier<MergeResult>,
}

struct MergeDecision {
    pieces: Vec<Piece>,
    actions: Arc<MergeActions>,
    /// None if other tasks resolved the keys.
    resolved: Option<ResolvedKeys>,
}

/// The effects of a run on the stored rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RewriteEffects {
    /// The indices of the stored files that are rewritten or marked.
    pub touched: Vec<usize>,
    /// The marked files, with their new deletion vectors.
    pub marked: Vec<Add>,
    /// The number of rows that were copied from those files.
    pub carried: u64,
    /// The number of stored rows that were removed or, in scd2, closed because a snapshot lacks them.
    pub removed: u64,
}

/// The result of a merge, or of one task's part of it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MergeResult {
    /// The outcomes of the accepted rows.
    pub rows: Rows,
    pub effects: RewriteEffects,
    pub change_feed: Vec<Add>,
    pub tombstones: Vec<String>,
    /// Whether the merge adds a tombstone that the table did not have yet.
    pub adds_tombstone: bool,
    pub observed: InputObservations,
}

impl RewriteEffects {
    pub fn absorb(&mut self, other: Self) {
        self.touched.extend(other.touched);
        self.marked.extend(other.marked);
        (self.carried, self.removed) = (self.carried + other.carried, self.removed + other.removed);
    }
}

impl MergeResult {
    /// Builds the part of the result that follows from the keys alone. Writes their tombstones, and lists them after
    /// the `earlier` ones.
    async fn of_keys(load: &LoadContext, earlier: &TombstoneFiles, resolved: &ResolvedKeys) -> Result<Self> {
        let (keys, versions) = &resolved.deleted;
        Ok(Self {
            effects: RewriteEffects { removed: resolved.removed, ..RewriteEffects::default() },
            observed: resolved.observed.clone(),
            adds_tombstone: resolved.adds_tombstone,
            tombstones: earlier.extend(&load.table.store, &load.run.staging, keys, versions).await?,
            ..Self::default()
        })
    }

    pub fn absorb(&mut self, other: Self) {
        let rows = &mut self.rows;
        let more = other.rows;
        (rows.inserted, rows.updated) = (rows.inserted + more.inserted, rows.updated + more.updated);
        (rows.unchanged, rows.deleted) = (rows.unchanged + more.unchanged, rows.deleted + more.deleted);
        rows.superseded += more.superseded;
        self.effects.absorb(other.effects);
        self.change_feed.extend(other.change_feed);
        self.tombstones.extend(other.tombstones);
        self.adds_tombstone |= other.adds_tombstone;
        self.observed.absorb(other.observed);
    }
}

impl MergeStage {
    pub fn new(load: Arc<LoadContext>, state: Arc<MergeState>, actions: Option<Arc<MergeActions>>) -> Self {
        let workers = &load.run.resources.workers;
        // Change feed readers treat a migration, which replaces every file, as a delete and an insert of all rows.
        let feed = (load.table.metadata.change_feed() && !load.table.migrating)
            .then(|| ChangeDataWriter::sink(&load));
        Self {
            incoming: IncomingRows::new(state.clone()),
            decided: OnceBarrier::new(workers),
            files: Cursor::default(),
            effects: Mutex::default(),
            rewritten: OnceBarrier::new(workers),
            replayed: Cursor::default(),
            feed,
            vectors: load.vector_writer(),
            state,
            actions,
            end: OnceBarrier::new(workers),
            load,
        }
    }

    pub fn merged(&self) -> Option<&MergeResult> {
        self.end.value()
    }

    /// Writes the key log, once the stage has run. Returns each file with its input index.
    pub async fn write_key_log(&self) -> Result<Vec<(usize, String)>> {
        match self.decided.value() {
            Some(MergeDecision { pieces, actions, .. }) => {
                key_log::write(&self.load, &self.state, pieces, actions).await
            }
            None => Err(Error::internal("the merge did not conclude")),
        }
    }

    async fn decide(&self, input: Batches<'_>) -> Result<&MergeDecision> {
        let load = &self.load;
        let incoming = &self.incoming;
        incoming.receive(load, input).await?;
        let decide = async {
            let pieces = incoming.take_pieces();
            if let Some(actions) = self.actions.clone() {
                return Ok(MergeDecision { pieces, actions, resolved: None });
            }
            let ranges: Vec<_> = pieces.iter().map(|piece| piece.bounds.as_slice()).collect();
            let candidates = search::search(load, incoming, &ranges, Some(&pieces))?;
            let actions = MergeActions::new(load, incoming.rows());
            let resolved = resolve::resolve(load, &self.state, incoming, &candidates, |bucket_actions| {
                actions.keep(load, bucket_actions)
            })
            .await?;
            Ok(MergeDecision { pieces, actions: Arc::new(actions), resolved: Some(resolved) })
        };
        self.decided.wait(&load.run.resources.workers, decide).await
    }

    async fn conclude(&self, decided: &MergeDecision) -> Result<MergeResult> {
        let mut merged = match &decided.resolved {
            Some(resolved) => MergeResult::of_keys(&self.load, &self.state.tombstones, resolved).await?,
            None => MergeResult::default(),
        };
        merged.rows = decided.actions.rows();
        merged.observed.undoing = self.incoming.undoing(&decided.actions);
        merged.change_feed = self.feed.as_ref().map(Sink::finish).transpose()?.unwrap_or_default();
        merged.effects.absorb(self.effects.lock().clone());
        if let Some(vectors) = &self.vectors {
            merged.effects.marked = vectors.finish(&self.load.table.store, &self.load.run.staging).await?;
        }
        Ok(merged)
    }

    /// Applies the edits of one stored file, and yields the rows of it that must be written again.
    fn edit_file<'a>(
        &'a self,
        (reader, file): (&'a SnapshotReader, usize),
        emitter: &'a Emitter<'_>,
        feed: &'a mut ChangeDataWriter<'_>,
    ) -> Batches<'a> {
        let batches = async_stream::try_stream! {
            if !(self.load.table.migrating || emitter.may_change(file)) {
                return;
            }
            let open = reader.open(file).await?;
            let mut spans = Vec::from_iter(std::iter::once(0..open.physical_rows()));
            let mut copies = Copies::Staying;
            if let Some(vectors) = &self.vectors {
                let marks = emitter.marks(reader, &open).await?;
                if marks.rows.is_empty() {
                    return;
                }
                if VectorWriter::can_mark(&open, marks.rows.len()) {
                    vectors.mark(&open, &marks.rows)?;
                    spans = if marks.have_new_ends || self.feed.is_some() { marks.spans } else { Vec::new() };
                    copies = Copies::WithNewEnd;
                }
            } else if !(self.load.table.migrating || emitter.changes(reader, &open).await?) {
                return;
            }
            self.effects.lock().touched.push(file);
            for span in spans {
                for await rows in reader.read_span(&open, span, reader.all_columns()) {
                    let copied = emitter.copied_rows(file, rows?, copies, feed).await?;
                    self.effects.lock().carried += copied.num_rows() as u64;
                    yield copied;
                }
            }
        };
        batches.boxed()
    }
}

impl Stage for MergeStage {
    fn name(&self) -> &'static str {
        if self.load.table.plan.write_mode == WriteMode::Scd2 { "HistoryMergeExec" } else { "MergeExec" }
    }

    fn describe(&self) -> String {
        let plan = &self.load.table.plan;
        let key: Vec<_> =
            self.load.table.key.iter().map(|&column| plan.columns[column].name.as_str()).collect();
        let version = plan.version_column().map_or("source order", |column| &plan.columns[column].name);
        let missing = plan.delete_missing;
        let feed = self.feed.is_some();
        format!("key=[{}], version={version}, delete_missing={missing}, change_feed={feed}", key.join(", "))
    }

    fn schema(&self) -> SchemaRef {
        self.load.table.layout.schema()
    }

    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a> {
        let load = &*self.load;
        let workers = &self.load.run.resources.workers;
        let batches = async_stream::try_stream! {
            let decided @ MergeDecision { pieces, actions, .. } = self.decide(input).await?;
            let emitter = Emitter::new(load, actions);
            let mut feed = ChangeDataWriter::new(self.feed.as_ref());
            while let Some(file) = load.next_file(&self.files) {
                for await copied in self.edit_file(file, &emitter, &mut feed) {
                    yield copied?;
                }
            }
            // Only now is it known which incoming rows equal their stored ones.
            let any_touched = self.rewritten.wait(workers, async { Ok(load.flags().rewrites || !self.effects.lock().touched.is_empty()) }).await?;
            while let Some(piece) = self.replayed.next_below(pieces.len()) {
                yield emitter.new_rows(&pieces[piece], *any_touched, &mut feed).await?;
            }
            feed.flush().await?;
            self.end.wait(workers, self.conclude(decided)).await?;
        };
        batches.boxed()
    }
}
