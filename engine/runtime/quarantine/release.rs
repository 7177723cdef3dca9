//! Replay and discard, as runs.
//!
//! Such a run's step takes out every open row of the batches that it touches, and adds each back once
//! in its new state. So the step names no single row, and holds through a compaction of the quarantine.

use std::sync::Arc;

use ingestia_core::diagnostic::Diagnostic;
use object_store::path::Path;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::export::{Corrections, correct};
use super::filter::HeldFilter;
use super::open_rows::{Entry, OpenRows};
use super::reset::Reset;
use super::row::{Row, Which, scan, to_batch};
use super::shelf::Shelf;
use super::{
    DISCARDED, OPEN, QuarantineStep, RELEASED, Sweep, is_out_of_step, sink, staged_view, stored_already,
};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::lake::{Storage, View};
use crate::ledger::{DISCARD, REPLAY};
use crate::options::Options;
use crate::outcome::Outcome;
use crate::project::{Project, Table};
use crate::run::{Input, Novelty, Opened, Release, carry_out, release};
use crate::source::SourceFile;
use crate::source::held::{Family, HeldRecord, HeldRows, Members};
use crate::work::Work;

/// The bytes of `_row` that are written at a time.
const BATCH_BYTES: usize = 4 << 20;

/// Loads a table's open rows under today's dictionary, as one run. With `from`, only the rows of that
/// export, as it corrects them. Rows that fail again stay open.
pub async fn replay_quarantine(
    table: &Table,
    filter: &HeldFilter,
    from: Option<&Corrections>,
    options: &Options,
) -> Outcome {
    settle(table, Storage::new(options.dry_run), filter, Way::Replay(from.cloned()), options).await
}

/// Replays every table of a project in the order of their references, so that rows find the parents
/// that were just released. Calls `on_outcome` as each ends.
pub async fn replay_quarantines(
    project: &Project,
    filter: &HeldFilter,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let (storage, mut outcomes) = (Storage::new(options.dry_run), Vec::new());
    for table in project.tables() {
        let outcome = settle(table, storage.clone(), filter, Way::Replay(None), options).await;
        on_outcome(&outcome);
        outcomes.push(outcome);
    }
    outcomes
}

pub(crate) async fn replay_open_rows(table: &Table, storage: Result<Storage>, options: &Options) -> Outcome {
    settle(table, storage, &HeldFilter::default(), Way::Replay(None), options).await
}

/// Closes a table's open rows without loading them, as one run in which they count as skipped.
/// With no filter, it also settles a quarantine that no longer fits its table.
pub async fn discard_quarantine(table: &Table, filter: &HeldFilter, options: &Options) -> Outcome {
    let outcome = settle(table, Storage::new(options.dry_run), filter, Way::Discard, options).await;
    if filter.is_empty() && outcome.diagnostics.iter().any(is_out_of_step) {
        return carry_out(table, Storage::new(options.dry_run), options, Reset).await;
    }
    outcome
}

async fn settle(
    table: &Table,
    storage: Result<Storage>,
    filter: &HeldFilter,
    way: Way,
    options: &Options,
) -> Outcome {
    let warnings = Arc::<Mutex<Vec<Diagnostic>>>::default();
    let request =
        Request { way, filter: filter.clone(), taken: Mutex::default(), warnings: warnings.clone() };
    let mut outcome = release(table, storage, options, request).await;
    // A run that found nothing to do has not told them.
    for mut warning in std::mem::take(&mut *warnings.lock()) {
        warning.table = Some(table.name());
        outcome.diagnostics.push(warning);
    }
    outcome
}

enum Way {
    Replay(Option<Corrections>),
    Discard,
}

struct Request {
    way: Way,
    filter: HeldFilter,
    /// The rows of the attempt that is under way, and whether an export corrected any.
    taken: Mutex<Option<(OpenRows, bool)>>,
    warnings: Arc<Mutex<Vec<Diagnostic>>>,
}

impl Release for Request {
    fn operation(&self) -> &'static str {
        match self.way {
            Way::Replay(_) => REPLAY,
            Way::Discard => DISCARD,
        }
    }

    fn tries_all(&self) -> bool {
        matches!(self.way, Way::Replay(None)) && self.filter.is_empty()
    }

    async fn inputs(&self, opened: &Opened, work: &Arc<Work>) -> Result<Option<Vec<Input>>> {
        let mut rows = OpenRows::load(Shelf::open(opened, work).await?, &self.filter, work).await?;
        let mut is_corrected = false;
        if let Way::Replay(from) = &self.way {
            let mut warnings = Vec::new();
            if let Some(from) = from {
                (is_corrected, warnings) = correct(&mut rows, from, work)?;
            }
            warnings.extend(stored_already::pass_over(&mut rows, opened, work).await?);
            *self.warnings.lock() = warnings;
        }
        if rows.chosen().next().is_none() {
            return Ok(None);
        }
        let mut inputs = if matches!(self.way, Way::Discard) { Vec::new() } else { inputs(&rows) };
        inputs.iter_mut().filter(|_| is_corrected).for_each(|input| input.novelty = Novelty::Corrected);
        *self.taken.lock() = Some((rows, is_corrected));
        Ok(Some(inputs))
    }

    async fn step(
        &self,
        job: &Job,
        step: QuarantineStep,
        outcome: &mut Outcome,
    ) -> Result<Option<QuarantineStep>> {
        let taken = self.taken.lock().take();
        let (mut rows, is_corrected) = taken.ok_or_else(|| Error::internal("no rows were taken"))?;
        outcome.diagnostics.append(&mut self.warnings.lock());
        let (closed, again) = match self.way {
            Way::Discard => {
                outcome.rows.read = rows.chosen().count() as u64;
                outcome.rows.skipped = outcome.rows.read;
                (DISCARDED, Again::none(&rows))
            }
            Way::Replay(_) => (RELEASED, Again::find(&mut rows, job, &step).await?),
        };
        if !is_corrected && !again.has_news && rows.chosen().all(|at| again.rows[at]) {
            return Ok(None);
        }
        rewrite(&rows, &again.rows, closed, job).await.map(Some)
    }
}

/// One input for each batch that has such rows.
pub(crate) async fn rows_as_inputs(opened: &Opened, which: Which, work: &Work) -> Result<Vec<Input>> {
    Ok(inputs(&OpenRows::load(Shelf::of(opened, which, work).await?, &HeldFilter::default(), work).await?))
}

/// As [`rows_as_inputs`], for every row in some files of the quarantine's folder.
pub(crate) async fn files_as_inputs(opened: &Opened, files: View, work: &Work) -> Result<Vec<Input>> {
    let shelf = Shelf::over(opened, Some(files), Which::All, work).await?;
    Ok(inputs(&OpenRows::load(shelf, &HeldFilter::default(), work).await?))
}

/// One input for each batch that has chosen rows.
fn inputs(rows: &OpenRows) -> Vec<Input> {
    let input = |entries: &[Entry]| {
        let chosen: Vec<_> = entries.iter().filter(|entry| entry.is_chosen).copied().collect();
        let (batch, file) = rows.shelf.files.get_index(chosen.first()?.file as usize)?;
        // Two keys that fit one column are found again, if the dictionary still has it so.
        let is_json = file.form.family == Family::Json && !file.is_guessed;
        let (count, spill) = (chosen.len(), rows.spill.clone());
        let get = move |at: usize| {
            let row = spill.get(chosen[at].slot)?;
            let is_line = || matches!(&Members::of(&row.json).0[..], [(name, _)] if name == Members::LINE);
            let flaw = row.flaw().filter(|_| !chosen[at].is_mended && (!is_json || is_line()));
            let malformed = flaw.map(str::to_owned);
            Ok(HeldRecord { malformed, json: row.json, line: row.line })
        };
        let held = HeldRows { form: file.form.clone(), count, get: Box::new(get) };
        Some(Input::held(SourceFile::held(file.identity.clone(), held), batch.clone()))
    };
    rows.entries.chunk_by(|a, b| a.file == b.file).filter_map(input).collect()
}

/// The chosen rows that failed again.
struct Again {
    /// For each entry.
    rows: Vec<bool>,
    /// Whether any failed otherwise than before.
    has_news: bool,
}

impl Again {
    fn none(rows: &OpenRows) -> Self {
        Self { rows: vec![false; rows.entries.len()], has_news: false }
    }

    /// Gives those rows today's violations, from the files that the pipeline staged. These files then
    /// go, since a row keeps the run that first held it.
    async fn find(rows: &mut OpenRows, job: &Job, step: &QuarantineStep) -> Result<Self> {
        let mut again = Self::none(rows);
        if step.add.is_empty() {
            return Ok(again);
        }
        let key = |row: &Row| xxh3_128(format!("{}\0{}\0{}", row.batch, row.line, row.json).as_bytes());
        let keys = rows.chosen().map(|at| Ok((key(&rows.row(at)?), at)));
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        keys.sort_unstable();
        let note = |failed: Row| {
            // Of rows that are alike in everything, the first that is not yet taken.
            let wanted = key(&failed);
            let place = keys.partition_point(|&(key, at)| key < wanted || (key == wanted && again.rows[at]));
            let found = keys.get(place).filter(|(key, _)| *key == wanted);
            let &(_, at) = found.ok_or_else(|| Error::internal("a replay held a row that it never read"))?;
            let held = rows.row(at)?;
            let today = Row { violations: failed.violations, messages: failed.messages, ..held.clone() };
            again.rows[at] = true;
            if today != held {
                (again.has_news, rows.entries[at].slot) = (true, rows.spill.put(&today)?);
            }
            Ok(())
        };
        let staged = staged_view(&job.quarantine, &step.add).await?;
        scan(&staged, Which::All, &staged.all_columns(), &job.work, note).await?;
        for file in &step.add {
            job.quarantine.delete(&Path::from(file.path.as_str())).await?;
        }
        Ok(again)
    }
}

/// Stages every open row of the batches that have chosen ones: `closed` and blanked if it was chosen
/// and did not fail `again`, else still open.
async fn rewrite(rows: &OpenRows, again: &[bool], closed: &'static str, job: &Job) -> Result<QuarantineStep> {
    let mut is_touched = vec![false; rows.shelf.files.len()];
    rows.chosen().for_each(|at| is_touched[rows.entries[at].file as usize] = true);
    let sink = sink(&job.quarantine, &job.work, &job.staging);
    let (mut writer, mut batch, mut bytes) = (sink.writer(), Vec::new(), 0);
    for (at, entry) in rows.entries.iter().enumerate().filter(|(_, entry)| is_touched[entry.file as usize]) {
        let (row, secrets) = (rows.row(at)?, &rows.shelf.files[entry.file as usize].secrets);
        bytes += row.json.len() + size_of::<Row>();
        batch.push(if entry.is_chosen && !again[at] {
            (secrets.cover(row, "null"), closed)
        } else {
            (row, OPEN)
        });
        if bytes >= BATCH_BYTES {
            job.work.crew.check()?;
            writer.push(to_batch(&std::mem::take(&mut batch))?).await?;
            // A flush for each batch keeps the rows in order.
            writer.flush().await?;
            bytes = 0;
        }
    }
    writer.push(to_batch(&batch)?).await?;
    writer.flush().await?;
    let batches = rows.shelf.files.keys().zip(is_touched).filter(|(_, is_touched)| *is_touched);
    let sweep = Sweep::Batches(batches.map(|(batch, _)| batch.clone()).collect());
    Ok(QuarantineStep { add: sink.finish()?, sweep: Some(sweep), ..QuarantineStep::default() })
}
