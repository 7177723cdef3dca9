//! Merge and scd2: decides which row each key ends with, and rewrites only the files that change.
//!
//! The incoming rows wait in the spool. Stored files are then searched by their key columns alone,
//! keys are decided a bucket at a time, and each touched file streams through to the writer, so no file is ever held whole.

mod bucket;
mod carry;
mod decide;
mod emit;
mod feed;
mod history;
mod incoming;
mod later;
mod search;
pub(crate) mod traces;
mod verdicts;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use deltalake::kernel::Add;
use futures::StreamExt;
use ingestia_core::outcome::Rows;
use ingestia_core::plan::{Severity, Test, WriteMode};
use parking_lot::Mutex;

pub(crate) use self::carry::CarryStage;
use self::emit::Emitter;
pub(crate) use self::feed::Feed;
use self::incoming::{Incoming, Piece};
pub(crate) use self::incoming::{tag_fields, tags};
pub(crate) use self::later::{Later, LoadOrder};
use self::verdicts::Verdicts;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::work::{Batches, Cursor, Meeting, Stage};
use crate::write::Sink;

/// Whether an accepted row could meet a stored row or a later one. If not, it is simply written.
pub(crate) fn is_needed(job: &Job) -> bool {
    let plan = &job.plan;
    let repeats_fail = plan.checks.iter().any(|check| {
        matches!(check.test, Test::PrimaryKey { .. })
            && check.severity != Severity::Warn
            && check.filter.is_none()
    });
    let is_first_load = job.survivors().is_none() && job.inputs.len() == 1 && repeats_fail;
    let is_plain = plan.version_column().is_none() && plan.delete_when.is_none() && !plan.delete_missing;
    plan.write_mode.upserts() && !(is_first_load && is_plain && job.later.is_none())
}

pub(crate) struct MergeStage {
    job: Arc<Job>,
    incoming: Incoming,
    decided: Meeting<(Vec<Piece>, Verdicts)>,
    files: Cursor,
    effects: Mutex<Effects>,
    rewritten: Meeting<bool>,
    replayed: Cursor,
    feed: Option<Sink>,
    end: Meeting<Merged>,
}

/// What has happened to the stored rows.
#[derive(Clone, Default)]
pub(crate) struct Effects {
    /// The stored files that the new ones replace.
    pub touched: Vec<usize>,
    /// Their rows that were written again.
    pub carried: u64,
    /// Stored rows that were taken out or, in scd2, closed because a snapshot lacks them.
    pub removed: u64,
}

pub(crate) struct Merged {
    /// The fates of the accepted rows.
    pub rows: Rows,
    pub effects: Effects,
    pub change_feed: Vec<Add>,
    pub tombstones: Vec<String>,
    pub deletes_anew: bool,
}

impl MergeStage {
    pub fn new(job: Arc<Job>) -> Self {
        let crew = &job.work.crew;
        // Readers take a migration, which replaces every file, as all rows deleted and inserted.
        let feed = (job.definition.change_feed() && !job.migrating).then(|| Feed::sink(&job));
        Self {
            incoming: Incoming::default(),
            decided: Meeting::new(crew),
            files: Cursor::default(),
            effects: Mutex::default(),
            rewritten: Meeting::new(crew),
            replayed: Cursor::default(),
            feed,
            end: Meeting::new(crew),
            job,
        }
    }

    pub fn merged(&self) -> Option<&Merged> {
        self.end.value()
    }

    /// Once the stage has run: stores each input's [`traces`]. Only a replay needs those of unchanged rows.
    pub async fn leave_traces(&self, for_replay: bool) -> Result<Vec<Option<String>>> {
        match self.decided.value() {
            Some((pieces, verdicts)) => traces::leave(&self.job, pieces, verdicts, for_replay).await,
            None => Err(Error::internal("the merge did not conclude")),
        }
    }

    async fn decide(&self, input: Batches<'_>) -> Result<&(Vec<Piece>, Verdicts)> {
        let (job, incoming) = (&self.job, &self.incoming);
        incoming.receive(job, input).await?;
        let decide = async {
            let pieces = incoming.take_pieces();
            let found = search::search(job, incoming, &pieces)?;
            Ok((pieces, Verdicts::reach(job, incoming, &found)?))
        };
        self.decided.attend(&job.work.crew, decide).await
    }

    async fn conclude(&self, verdicts: &Verdicts) -> Result<Merged> {
        let (job, (keys, versions)) = (&self.job, &verdicts.deleted);
        let deletes_anew = job.tombstones.lacks_any(keys, versions)?;
        let tombstones = job.tombstones.extend(&job.place, &job.staging, keys, versions).await?;
        let change_feed = self.feed.as_ref().map(Sink::finish).transpose()?.unwrap_or_default();
        let effects = Effects { removed: verdicts.removed, ..self.effects.lock().clone() };
        Ok(Merged { rows: verdicts.rows(), effects, change_feed, tombstones, deletes_anew })
    }
}

impl Stage for MergeStage {
    fn name(&self) -> &'static str {
        if self.job.plan.write_mode == WriteMode::Scd2 { "HistoryMergeExec" } else { "MergeExec" }
    }

    fn describe(&self) -> String {
        let plan = &self.job.plan;
        let key: Vec<_> = self.job.key.iter().map(|&column| plan.columns[column].name.as_str()).collect();
        let version = plan.version_column().map_or("source order", |column| &plan.columns[column].name);
        let (missing, feed) = (plan.delete_missing, self.feed.is_some());
        format!("key=[{}], version={version}, delete_missing={missing}, change_feed={feed}", key.join(", "))
    }

    fn schema(&self) -> SchemaRef {
        self.job.layout.schema()
    }

    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a> {
        let (job, crew) = (&*self.job, &self.job.work.crew);
        let batches = async_stream::try_stream! {
            let (pieces, verdicts) = self.decide(input).await?;
            let emitter = Emitter::new(job, verdicts);
            let mut feed = Feed::new(self.feed.as_ref());
            while let Some((view, file)) = job.survivors().and_then(|view| Some((view, self.files.next_below(view.files.len())?))) {
                if !(job.migrating || emitter.changes(view, file).await?) {
                    continue;
                }
                self.effects.lock().touched.push(file);
                for await rows in view.read(file, view.all_columns()) {
                    let survivors = emitter.survivors(file, rows?, &mut feed).await?;
                    self.effects.lock().carried += survivors.num_rows() as u64;
                    yield survivors;
                }
            }
            // Only now is it known which incoming rows equal their stored ones.
            let any_touched = self.rewritten.attend(crew, async { Ok(!self.effects.lock().touched.is_empty()) }).await?;
            while let Some(piece) = self.replayed.next_below(pieces.len()) {
                yield emitter.arrivals(&pieces[piece], *any_touched, &mut feed).await?;
            }
            feed.flush().await?;
            self.end.attend(crew, self.conclude(verdicts)).await?;
        };
        batches.boxed()
    }
}
