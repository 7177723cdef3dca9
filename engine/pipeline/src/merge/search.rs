//! Finds the stored rows that a merge may change, reading only key and version columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, UInt64Array};
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::{BloomFilter, Keys};
use ingestia_common::partitioned_spill::HashPartitioned;
use ingestia_common::spill::{pick, unnamed};
use ingestia_table::delta::{Bounds, SnapshotReader};
use ingestia_table::schema::{INGESTION_ID, VALID_FROM, VALID_TO};

use super::incoming::IncomingRows;
use crate::context::LoadContext;

/// Each candidate row's key, version, `_valid_from`, `_valid_to` and [`row_address`], and whether a repair of the
/// source puts it in doubt. A few candidates match no incoming key.
pub(super) type StoredCandidates = HashPartitioned<6>;

/// Packs a stored row's file index and its index among that file's live rows into one number.
pub(super) fn row_address(file: usize, row: usize) -> u64 {
    (file as u64) << 32 | row as u64
}

pub fn file_of(address: u64) -> usize {
    (address >> 32) as usize
}

/// Searches the stored files. Each of `ranges` bounds some of the incoming keys, and they are used to skip files.
pub(super) fn search(
    load: &LoadContext,
    incoming: &IncomingRows,
    ranges: &[&[(usize, Bounds)]],
) -> Result<StoredCandidates> {
    let candidates = StoredCandidates::default();
    let Some(reader) = load.surviving_rows() else { return Ok(candidates) };
    let filter = incoming.entries.filter(&load.run.resources, load.run.resources.keys() / 2)?;
    load.run.resources.workers.each(reader.files.len(), async |file| {
        if load.ends_missing_keys || ranges.iter().any(|range| reader.may_contain(file, range)) {
            search_file(load, (reader, file), Some(&filter), |rows| {
                candidates.put(&load.run.resources.spill_buffer, &rows)
            })
            .await
        } else {
            Ok(())
        }
    })?;
    Ok(candidates)
}

/// Passes the candidate rows of one file to `take`, with the columns of `StoredCandidates`. Without a filter, every
/// row is a candidate.
pub async fn search_file(
    load: &LoadContext,
    (reader, file): (&SnapshotReader, usize),
    filter: Option<&BloomFilter>,
    take: impl Fn(RecordBatch) -> Result<()>,
) -> Result<()> {
    let version = load.table.plan.version_column();
    let [start, end] = [VALID_FROM, VALID_TO].map(|name| load.table.layout.position(name));
    let runs_in_doubt = load.mirror().map_or(&[][..], |mirror| &mirror.runs_in_doubt);
    let run = load.table.layout.position(INGESTION_ID).filter(|_| !runs_in_doubt.is_empty());
    let mut batches = reader.read(
        file,
        load.table.key.iter().copied().chain([version, start, end, run].into_iter().flatten()).collect(),
    );
    let mut coalescer = load.run.resources.coalescer();
    while let Some(stored) = batches.try_next().await? {
        load.run.resources.workers.check()?;
        let keys = Keys::of(&stored.columns, &load.table.key)?;
        let can_go_missing = |row: usize| {
            load.ends_missing_keys
                && (run.is_some() || end.is_none_or(|end| stored.columns[end].is_null(row)))
        };
        let rows: Vec<_> = (0..stored.len)
            .filter(|&row| {
                can_go_missing(row) || filter.is_none_or(|filter| filter.may_contain(keys.get(row)))
            })
            .collect();
        if rows.is_empty() {
            continue;
        }
        let column = |at: Option<usize>| {
            at.map_or_else(
                || Arc::new(NullArray::new(stored.len)) as ArrayRef,
                |at| stored.columns[at].clone(),
            )
        };
        let mut columns = pick(
            &[keys.into_array(), column(version), column(start), column(end)],
            rows.iter().map(|&row| row as u32),
        )?;
        columns.push(Arc::new(UInt64Array::from_iter_values(
            rows.iter().map(|row| row_address(file, stored.offset + row)),
        )));
        let is_in_doubt =
            |&row: &usize| {
                let run = run.map(|at| stored.columns[at].as_string_view().value(row));
                Some(run.is_some_and(|run| {
                    runs_in_doubt.binary_search_by(|other| other.as_str().cmp(run)).is_ok()
                }))
            };
        columns.push(Arc::new(rows.iter().map(is_in_doubt).collect::<BooleanArray>()));
        coalescer.add(unnamed(columns)?)?.map_or(Ok(()), &take)?;
    }
    coalescer.take()?.map_or(Ok(()), &take)
}
