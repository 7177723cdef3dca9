//! Finds the stored rows that a merge may change, reading only key and version columns.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, UInt64Array};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use ingestia_common::error::Result;
use ingestia_common::keys::{BloomFilter, Keys};
use ingestia_common::partitioned_spill::HashPartitioned;
use ingestia_common::spill::{pick, unnamed};
use ingestia_core::plan::WriteMode;
use ingestia_table::delta::{Bounds, StoredRows};
use ingestia_table::key_index::FileIndex;
use ingestia_table::schema::{INGESTION_ID, VALID_FROM, VALID_TO};

use super::incoming::{IncomingRows, Piece};
use crate::context::LoadContext;
use crate::stored_keys;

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

/// Searches the stored files. Each of `ranges` bounds some of the incoming keys, and they are used to skip files. The
/// key indexes are used only if the incoming rows are at hand, as `pieces`.
pub(super) fn search(
    load: &LoadContext,
    incoming: &IncomingRows,
    ranges: &[&[(usize, Bounds)]],
    pieces: Option<&[Piece]>,
) -> Result<StoredCandidates> {
    let candidates = StoredCandidates::default();
    let Some(reader) = load.surviving_rows() else { return Ok(candidates) };
    let resources = &load.run.resources;
    // Every stored row may be missing from a snapshot, except for the closed versions of scd2.
    let filter = (!load.ends_missing_keys || load.table.plan.write_mode == WriteMode::Scd2)
        .then(|| incoming.entries.filter(resources, 0, resources.keys() / 2))
        .transpose()?;
    let hashes = LazyLock::new(|| {
        let of_piece = |piece: &Piece| {
            stored_keys::hashes(resources.spill_buffer.get(&piece.slot).ok()?.columns(), &load.table.key)
        };
        pieces?.iter().map(of_piece).collect::<Option<Vec<_>>>().map(|hashes| hashes.concat())
    });
    resources.workers.each(reader.files.len(), async |file| {
        if !load.ends_missing_keys && !ranges.iter().any(|range| reader.may_contain(file, range)) {
            return Ok(());
        }
        let index = FileIndex::of(reader, file, &load.table.key, resources)
            .filter(|index| !load.ends_missing_keys && index.suits(incoming.rows()));
        let read = |projection| match index.as_ref().and_then(|index| Some((index, hashes.as_ref()?))) {
            Some((index, hashes)) => stored_keys::rows_near(reader, index, hashes, projection),
            None => reader.read(file, projection),
        };
        search_file(load, file, read, filter.as_ref(), |rows| candidates.put(&resources.spill_buffer, &rows))
            .await
    })?;
    Ok(candidates)
}

/// Passes the candidate rows of one file to `take`, with the columns of `StoredCandidates`. `read` reads some columns
/// of that file. Without a filter, every row is a candidate.
pub async fn search_file<'a>(
    load: &LoadContext,
    file: usize,
    read: impl FnOnce(Vec<usize>) -> BoxStream<'a, Result<StoredRows>>,
    filter: Option<&BloomFilter>,
    take: impl Fn(RecordBatch) -> Result<()>,
) -> Result<()> {
    let version = load.table.plan.version_column();
    let [start, end] = [VALID_FROM, VALID_TO].map(|name| load.table.layout.position(name));
    let runs_in_doubt = load.mirror().map_or(&[][..], |mirror| &mirror.runs_in_doubt);
    let run = load.table.layout.position(INGESTION_ID).filter(|_| !runs_in_doubt.is_empty());
    let mut batches = read(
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
