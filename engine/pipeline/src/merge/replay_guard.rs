//! Keeps the rows of a replay, or of a late or changed file, from replacing rows that rank after them.
//!
//! A greater version wins and a smaller one loses, as in any merge. So only a tie needs the load order, and rows are
//! identified here by key and version together. A tie that the load order cannot settle fails the run. A database's
//! versions may go back, so there a row that was read later wins even at a lower version.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::{KeyIndex, Keys};
use ingestia_common::resources::ExecResources;
use ingestia_core::plan::{Plan, WriteMode};
use ingestia_table::delta::SnapshotReader;
use ingestia_table::run_log::{self, Digest, LoadOrder, LoadedFile, RunRecord, digests};
use ingestia_table::schema::{BATCH_ID, SOURCE_LINE, VALID_TO};

use super::enforced_key;
use super::origin::{self, PositionRange};
use crate::context::LoadContext;
use crate::key_log::{KeyEvent, KeyEventKind, KeyLog, order_unknown};
use crate::table_state::TableState;

/// The load positions of the stored rows and key events that may rank after some input.
#[derive(Default)]
pub struct ReplayGuard {
    /// The key columns, followed by the version column.
    columns: Vec<usize>,
    /// The stored rows that may be as new as some input, and the position of each.
    stored: KeyIndex,
    positions: Vec<PositionRange>,
    /// For a database: the rank of each key's last stored row, and its key and version as sortable bytes.
    last_read: HashMap<Digest, (u32, Vec<u8>)>,
    /// From the key log: the position of the last row that deleted each key, or left it unchanged.
    logged: HashMap<Digest, PositionRange>,
    /// The ranks of the snapshots. If the table has versions, `current` has the keys that the last snapshot left
    /// current.
    snapshots: BTreeSet<u32>,
    current: KeyIndex,
    /// Pairs of a key and the rank of a snapshot that listed the key in a failed row.
    failed: HashSet<(Digest, u32)>,
}

impl ReplayGuard {
    pub async fn load(table_state: &TableState, load: &LoadContext) -> Result<Self> {
        let plan = table_state.plan();
        let order = &*load.load_order;
        let inputs = &load.inputs;
        let resources = &load.run.resources;
        let columns = table_state.evolution.key.iter().copied().chain(plan.version_column()).collect();
        let mut replay_guard = Self { columns, ..Self::default() };
        let Some(reader) = &table_state.stored else { return Ok(replay_guard) };
        let first = inputs.iter().filter_map(|input| input.rank).min().unwrap_or(0);
        let live = table_state
            .run_log
            .loaded_files
            .iter()
            .filter(|batch| batch.gone.is_none() && !batch.is_unread_copy());
        let ranked = live.filter_map(|batch| Some((batch, order.of_batch(&batch.own_id())?)));
        let recent: Vec<_> = ranked.filter(|&(_, rank)| rank >= first).collect();
        let snapshots = recent.iter().filter(|(batch, _)| plan.delete_missing && !batch.old);
        replay_guard.snapshots.extend(snapshots.map(|&(_, rank)| rank));
        let records = run_log::chain(&reader.snapshot, |_| false).await?;
        replay_guard.read_key_log(table_state, &records, &recent).await?;
        replay_guard.read_stored(table_state, reader, &records, order, first, resources).await?;
        Ok(replay_guard)
    }

    /// Reads the key log of these loaded files, each of which comes with its rank.
    async fn read_key_log(
        &mut self,
        table_state: &TableState,
        records: &[RunRecord],
        batches: &[(&LoadedFile, u32)],
    ) -> Result<()> {
        let by_id: HashMap<_, _> = batches.iter().map(|entry| (entry.0.own_id(), entry)).collect();
        let index = KeyLog::new(&table_state.store, records);
        for (run, record) in records.iter().enumerate() {
            let id = &record.summary.run_id;
            let mut read = record.summary.files.iter().filter_map(|file| by_id.get(&file.batch_id));
            // The earliest records of format version 1 do not name a loaded file's run.
            let is_own = |batch: &LoadedFile| {
                batch.run.is_empty() || batch.run == *id || batch.replays.values().any(|replay| replay == id)
            };
            if !read.any(|(batch, _)| is_own(batch)) {
                continue;
            }
            let note = |batch: &str, event: KeyEvent| match (by_id.get(batch), event.kind) {
                (Some((_, rank)), KeyEventKind::Unchanged | KeyEventKind::Deleted) => {
                    let position = PositionRange::at(*rank, event.line);
                    let known = self.logged.entry(event.digest).or_insert(position);
                    *known = position.max(*known);
                }
                (Some((_, rank)), KeyEventKind::Failed) => _ = self.failed.insert((event.digest, *rank)),
                _ => {}
            };
            index.read_complete(run, table_state.evolution.declared.digest_epoch, note).await?;
        }
        Ok(())
    }

    /// Indexes the stored rows whose rank may be `first` or later.
    async fn read_stored(
        &mut self,
        table_state: &TableState,
        reader: &SnapshotReader,
        records: &[RunRecord],
        order: &LoadOrder,
        first: u32,
        resources: &ExecResources,
    ) -> Result<()> {
        let [batch, line, end] =
            [BATCH_ID, SOURCE_LINE, VALID_TO].map(|name| table_state.layout.position(name));
        let projection: Vec<_> = self.columns.iter().copied().chain(batch).chain(line).chain(end).collect();
        let mut unnamed = None;
        for file in 0..reader.files.len() {
            let mut batches = reader.read(file, projection.clone());
            while let Some(rows) = batches.try_next().await? {
                resources.workers.check()?;
                let keys = Keys::of(&rows.columns, &self.columns)?;
                let mut of_key = digests(&rows.columns, &table_state.evolution.key);
                for row in 0..rows.len {
                    let named = batch.zip(line).and_then(|(batch, line)| {
                        named_position(order, &rows.columns[batch], &rows.columns[line], row)
                    });
                    let position = match named.or(unnamed) {
                        Some(position) => position,
                        None => *unnamed.insert(unnamed_position(table_state, reader, records, order).await?),
                    };
                    if position.latest.0 < Some(first) {
                        continue;
                    }
                    if let Some(rank) =
                        position.earliest.0.filter(|_| table_state.plan().source.database.is_some())
                    {
                        let last = self.last_read.entry(of_key(row)?).or_default();
                        *last = std::mem::take(last).max((rank, keys.get(row).to_vec()));
                    }
                    match self.positions.get_mut(self.stored.intern(keys.get(row)) as usize) {
                        Some(known) => *known = position.max(*known),
                        None => self.positions.push(position),
                    }
                }
                if table_state.plan().delete_missing && table_state.plan().version_column().is_some() {
                    let keys = Keys::of(&rows.columns, &table_state.evolution.key)?;
                    let current =
                        (0..rows.len).filter(|&row| end.is_none_or(|end| rows.columns[end].is_null(row)));
                    current.for_each(|row| _ = self.current.intern(keys.get(row)));
                }
            }
        }
        self.stored.prepare_for_lookups();
        self.current.prepare_for_lookups();
        Ok(())
    }

    /// Returns the rows of an input that are superseded by rows which rank after them. Fails if the order cannot be
    /// determined.
    pub fn overtaken(
        &self,
        load: &LoadContext,
        input: usize,
        columns: &[ArrayRef],
        lines: Option<&Int64Array>,
    ) -> Result<Vec<usize>> {
        let input = &load.inputs[input];
        let Some(rank) = input.rank else { return Ok(Vec::new()) };
        let keys = Keys::of(columns, &load.table.key)?;
        let versioned = Keys::of(columns, &self.columns)?;
        let mut of_key = digests(columns, &load.table.key);
        let mut of_row = digests(columns, &self.columns);
        let snapshots: Vec<_> = self.snapshots.iter().copied().filter(|&snapshot| snapshot > rank).collect();
        let keeps_first = keeps_first_row(&load.table.plan);
        let mut overtaken = Vec::new();
        for row in 0..keys.len() {
            let has_gone_back =
                |(last, version): &(u32, Vec<u8>)| *last > rank && **version < *versioned.get(row);
            if !self.last_read.is_empty() && self.last_read.get(&of_key(row)?).is_some_and(has_gone_back) {
                overtaken.push(row);
                continue;
            }
            if !snapshots.is_empty() && self.current.find(keys.get(row)).is_none() {
                let key = of_key(row)?;
                if !snapshots.iter().all(|&snapshot| self.failed.contains(&(key, snapshot))) {
                    overtaken.push(row);
                    continue;
                }
            }
            let stored = self.stored.find(versioned.get(row)).map(|at| self.positions[at as usize]);
            let logged = if self.logged.is_empty() { None } else { self.logged.get(&of_row(row)?).copied() };
            let rival = stored.into_iter().chain(logged).reduce(PositionRange::max);
            let line = lines.map(|lines| lines.value(row));
            let own = if keeps_first { PositionRange::start_of(rank) } else { PositionRange::at(rank, line) };
            let location = || {
                format!("{}{}", input.file.identity, line.map_or_else(String::new, |line| format!(":{line}")))
            };
            // The last snapshot lists the key, but one before it may have lacked it, which would end this version.
            if load.table.plan.write_mode == WriteMode::Scd2
                && let Some((_, between @ [_, ..])) = snapshots.split_last()
                && rival.is_none_or(|rival| rival.earliest <= own.latest)
            {
                let key = of_key(row)?;
                if !between.iter().all(|&snapshot| self.failed.contains(&(key, snapshot))) {
                    return Err(order_unknown(format!(
                        "nothing records whether the snapshots after {} all had its key, so the end of its version is unknown",
                        location()
                    )));
                }
            }
            let Some(rival) = rival else { continue };
            // Records may share a line. But a row that was replayed upstream again can only match itself on that line.
            let is_itself = input.belongs_to.is_some() && rival.latest == own.earliest;
            if rival.earliest > own.latest {
                overtaken.push(row);
            } else if rival.latest >= own.earliest && !is_itself {
                return Err(order_unknown(format!(
                    "a row of {} ties with one that is loaded, and nothing records which came later",
                    location()
                )));
            }
        }
        Ok(overtaken)
    }
}

/// Whether a file's first accepted row of a key stays. Otherwise its last row wins a tie.
pub(super) fn keeps_first_row(plan: &Plan) -> bool {
    plan.version_column().is_none() && enforced_key(plan).is_some()
}

fn named_position(
    order: &LoadOrder,
    batches: &ArrayRef,
    lines: &ArrayRef,
    row: usize,
) -> Option<PositionRange> {
    let rank = order.of_batch(batches.is_valid(row).then(|| batches.as_string_view().value(row))?)?;
    Some(PositionRange::at(rank, lines.is_valid(row).then(|| lines.as_primitive::<Int64Type>().value(row))))
}

/// Returns the position of a stored row that has no known `_batch_id`, and ties with a quarantined row.
async fn unnamed_position(
    table_state: &TableState,
    reader: &SnapshotReader,
    records: &[RunRecord],
    order: &LoadOrder,
) -> Result<PositionRange> {
    let plan = table_state.plan();
    let batches = &table_state.run_log.loaded_files;
    let mut position = origin::of_unnamed_rows(&reader.snapshot, records, batches, order).await?;
    // If the last file repeated no key, a row that it quarantined can only compete with a row of an earlier file.
    let key = enforced_key(plan).filter(|_| keeps_first_row(plan));
    if let Some((key, last)) = key.zip(batches.iter().rfind(|batch| batch.has_rows()))
        && let Some(rank) = order.of_batch(&last.own_id())
        && let Some(load) = records.iter().find(|record| record.summary.run_id == last.run)
        && last.replays.is_empty()
        && load.summary.rules.iter().all(|rule| rule.name != key.name || rule.failed == 0)
        && position.latest == PositionRange::at(rank, None).latest
    {
        position.latest = (Some(rank), i64::MIN);
    }
    Ok(position)
}
