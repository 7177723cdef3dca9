//! Clusters a partition's rows on its z-order columns, so that readers can skip files by any of those columns.
//!
//! The rows are halved recursively, each time on the column whose ranks are spread widest. Using ranks treats all
//! columns equally, whatever their type and range.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{interleave, take};
use ingestia_common::error::Result;
use ingestia_common::keys;
use ingestia_common::spill::{SpillHandle, is_constant};
use xxhash_rust::xxh3::xxh3_64;

use super::divide::divide;
use super::file::RowGroup;
use super::sink::Sink;
use crate::schema::Layout;

/// Rows within a cell this small are left in any order.
const CELL_ROWS: usize = 256;

const GATHER_ROWS: usize = 8192;

/// Short row groups let readers skip more of a clustered file, and take less memory to write.
const ROW_GROUP_ROWS: usize = 1 << 17;

/// Returns the tag in a clustered file's name, from which `optimize` sees that the file is clustered and on which
/// columns.
pub(super) fn name_tag(layout: &Layout) -> String {
    let names: Vec<_> = layout.z_order.iter().map(|&column| layout.fields[column].name.as_str()).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("-z{:08x}", xxh3_64(names.join(",").as_bytes()) as u32)
    }
}

/// Returns the id that files share if they were clustered together on this layout's columns.
pub fn cube_of<'a>(path: &'a str, layout: &Layout) -> Option<&'a str> {
    let stem = path.strip_suffix(".snappy.parquet")?.strip_suffix(&name_tag(layout))?;
    stem.rsplit('-').next()
}

/// Clusters and writes spilled rows. Rows that do not fit in memory are first split on disk.
pub(super) fn write(sink: &Sink, handles: Vec<SpillHandle>) -> Result<()> {
    if handles.len() <= 1
        || handles.iter().map(|handle| handle.bytes).sum::<usize>() <= sink.resources.limit / 4
    {
        return write_in_memory(sink, &handles);
    }
    divide(sink, handles)?.into_iter().try_for_each(|part| write(sink, part))
}

fn write_in_memory(sink: &Sink, handles: &[SpillHandle]) -> Result<()> {
    let workers = &sink.resources.workers;
    let batches = workers.each(handles.len(), async |at| sink.resources.spill_buffer.get(&handles[at]))?;
    let mut partitioner = sink.partitions.partitioner();
    let mut partitions = BTreeMap::<u32, Vec<Address>>::new();
    for (at, batch) in (0..).zip(&batches) {
        let ids = partitioner.ids(batch.columns(), batch.num_rows())?;
        let mut rows = 0..;
        for alike in ids.chunk_by(|a, b| a == b) {
            partitions
                .entry(alike[0])
                .or_default()
                .extend(rows.by_ref().take(alike.len()).map(|row| (at, row)));
        }
    }
    let batches = Batches::new(&batches);
    let partitions: Vec<_> = partitions.into_iter().collect();
    let files = workers.each(partitions.len(), async |at| {
        let (id, rows) = &partitions[at];
        let threads = workers.size / partitions.len();
        Ok(arrange(sink, &batches, rows, threads)?.into_iter().map(|rows| (*id, rows)).collect::<Vec<_>>())
    })?;
    let files: Vec<_> = files.into_iter().flatten().collect();
    sink.each_file(files.len(), async |at, permits| {
        let (id, rows) = &files[at];
        let mut file = sink.create(*id).await?;
        for rows in rows.chunks(ROW_GROUP_ROWS) {
            let _permit = permits.acquire().await;
            file.append(encode(sink, &batches, rows)?.seal()?).await?;
        }
        sink.close(*id, file).await
    })
}

/// The index of a batch, and of a row in it.
type Address = (u32, u32);

/// Batches from which rows are gathered.
struct Batches<'a> {
    all: &'a [RecordBatch],
    /// For each column, whether all rows have the same value, as in a control column.
    is_constant: Vec<bool>,
}

impl<'a> Batches<'a> {
    fn new(all: &'a [RecordBatch]) -> Self {
        let is_constant = |column: usize| {
            let first = all[0].column(column).slice(0, 1);
            all.iter()
                .map(|batch| batch.column(column))
                .all(|values| is_constant(values) && *values.slice(0, 1) == *first)
        };
        Self {
            all,
            is_constant: (0..all.first().map_or(0, RecordBatch::num_columns)).map(is_constant).collect(),
        }
    }

    fn gather(&self, column: usize, rows: &[(usize, usize)]) -> Result<ArrayRef> {
        if self.is_constant[column] {
            return Ok(take(self.all[0].column(column), &UInt32Array::from_value(0, rows.len()), None)?);
        }
        let pieces: Vec<&dyn Array> = self.all.iter().map(|batch| batch.column(column).as_ref()).collect();
        Ok(interleave(&pieces, rows)?)
    }
}

fn widened(rows: &[Address]) -> Vec<(usize, usize)> {
    rows.iter().map(|&(batch, row)| (batch as usize, row as usize)).collect()
}

fn encode(sink: &Sink, batches: &Batches, rows: &[Address]) -> Result<RowGroup> {
    let mut group = RowGroup::new(sink.format()?)?;
    for rows in rows.chunks(GATHER_ROWS).map(widened) {
        let columns = (0..batches.is_constant.len()).map(|column| batches.gather(column, &rows));
        group.write(
            &RecordBatch::try_new(batches.all[0].schema(), columns.collect::<Result<_>>()?)?,
            0..rows.len(),
        )?;
    }
    Ok(group)
}

/// Splits one partition's rows into files, and returns the rows of each file in their final order.
fn arrange(sink: &Sink, batches: &Batches, rows: &[Address], threads: usize) -> Result<Vec<Vec<Address>>> {
    let (columns, wide) = (&sink.layout.z_order, widened(rows));
    let rank = |at: usize| keys::ranks(&batches.gather(columns[at], &wide)?);
    let ranks = match threads {
        0 | 1 => (0..columns.len()).map(rank).collect::<Result<Vec<_>>>()?,
        _ => sink.resources.workers.each(columns.len(), async |at| rank(at))?,
    };
    drop(wide);
    let sample = &rows[..rows.len().min(GATHER_ROWS)];
    let size = encode(sink, batches, sample)?.seal()?.size() * rows.len() as u64 / sample.len() as u64;
    let count = (size.div_ceil(sink.target_size) as usize).clamp(1, rows.len());
    let mut order = (0..rows.len() as u32).collect::<Vec<_>>();
    let mut lengths = Vec::new();
    split(&mut order, count, &ranks, &mut lengths);
    let starts =
        Vec::from_iter(lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))));
    let sort = |file: usize| {
        let mut order = order[starts[file]..][..lengths[file]].to_vec();
        split(&mut order, 0, &ranks, &mut Vec::new());
        Ok(order.into_iter().map(|row| rows[row as usize]).collect())
    };
    match threads {
        0 | 1 => (0..count).map(sort).collect(),
        _ => sink.resources.workers.each(count, async |file| sort(file)),
    }
}

/// Splits `rows` into `files` even parts, and appends their lengths to `lengths`. If `files` is zero, it only orders
/// the rows.
fn split(rows: &mut [u32], files: usize, ranks: &[Vec<u32>], lengths: &mut Vec<usize>) {
    if files == 1 {
        return lengths.push(rows.len());
    }
    let spread = |ranks: &&Vec<u32>| {
        // A sample of a large cell shows its spread well enough.
        let of_rows =
            || rows.iter().step_by(rows.len().div_ceil(CELL_ROWS).max(1)).map(|&row| ranks[row as usize]);
        of_rows().max().unwrap_or(0) - of_rows().min().unwrap_or(0)
    };
    let Some(widest) = ranks.iter().rev().max_by_key(spread) else { return };
    if files == 0 && (rows.len() <= CELL_ROWS || ranks.len() == 1) {
        return rows.sort_unstable_by_key(|&row| widest[row as usize]);
    }
    let middle = (rows.len() * (files / 2)).checked_div(files).unwrap_or(rows.len() / 2);
    rows.select_nth_unstable_by_key(middle, |&row| widest[row as usize]);
    let (low, high) = rows.split_at_mut(middle);
    split(low, files / 2, ranks, lengths);
    split(high, files - files / 2, ranks, lengths);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_column_gets_an_equal_share_of_the_cuts() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut shuffled = || {
            let mut ranks: Vec<u32> = (0..6400).collect();
            random.shuffle(&mut ranks);
            ranks
        };
        let ranks = [shuffled(), shuffled(), shuffled()];
        let mut rows = (0..6400).collect::<Vec<_>>();
        let mut lengths = Vec::new();
        split(&mut rows, 64, &ranks, &mut lengths);
        assert_eq!(lengths, [100; 64]);
        for ranks in &ranks {
            let holds = |file: &&[u32]| {
                file.iter().any(|&row| ranks[row as usize] <= 700)
                    && file.iter().any(|&row| ranks[row as usize] >= 700)
            };
            assert!(rows.chunks(100).filter(holds).count() <= 20);
        }
    }
}
