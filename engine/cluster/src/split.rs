//! Chooses the number of tasks for a run, and divides the source files among them.

use std::ops::RangeInclusive;

use ingestia_sources::bytes::RecordBoundary;
use ingestia_sources::scan::{Slice, SplitPoints};

/// Less input than this is not worth a task.
const MIN_TASK_BYTES: u64 = 4 << 20;
/// A task's input is at most as large as its memory, clamped to this range. Ballista buffers in memory everything that
/// one task sends to another, which can be all of the task's keys. On the other hand, more tasks write smaller files.
const MAX_TASK_BYTES: RangeInclusive<u64> = 256 << 20..=4 << 30;
/// The number of messages between two steps grows with the square of the task count.
pub(super) const MAX_TASKS: usize = 1024;

/// The approximate ratio of the size of stored rows as text to their size in Parquet.
pub(super) const TEXT_EXPANSION: u64 = 4;

/// The size assumed for a file whose size is unknown.
pub(super) const UNKNOWN_SIZE: u64 = MIN_TASK_BYTES;

/// Returns the number of tasks for `bytes` of input. Given enough input, that is a multiple of the number of slots, so
/// that all tasks finish at about the same time.
pub(super) fn task_count(bytes: u64, slots: usize, task_memory: u64) -> usize {
    let waves =
        bytes.div_ceil(task_memory.clamp(*MAX_TASK_BYTES.start(), *MAX_TASK_BYTES.end()) * slots as u64);
    (bytes / MIN_TASK_BYTES).min(waves * slots as u64).clamp(1, MAX_TASKS as u64) as usize
}

/// Returns the size above which a file is worth splitting, and the distance in bytes between its split points.
pub(super) fn split_granularity(bytes: u64, task_count: usize) -> (u64, u64) {
    let task_bytes = bytes / task_count as u64;
    (task_bytes / 4, (task_bytes / 64).max(1))
}

/// Gives each task a contiguous range of the files, in file order. The ranges have about the same size.
pub(super) fn divide(files: &[(u64, SplitPoints)], task_count: usize) -> Vec<Vec<Slice>> {
    let total = files.iter().map(|(size, _)| u128::from(*size)).sum::<u128>().max(1);
    let mut divided = vec![Vec::<Slice>::new(); task_count];
    let mut before = 0;
    for (file, (size, survey)) in files.iter().enumerate() {
        let marks = || survey.marks.iter().copied().map(Some);
        for (from, to) in [None].into_iter().chain(marks()).zip(marks().chain([None])) {
            let offset = |mark: Option<RecordBoundary>, or| u128::from(mark.map_or(or, |mark| mark.offset));
            let middle = before + (offset(from, 0) + offset(to, *size)) / 2;
            let slices = &mut divided[((middle * task_count as u128 / total) as usize).min(task_count - 1)];
            match slices.last_mut().filter(|last| last.file == file) {
                Some(last) => last.to = to,
                None => slices.push(Slice { file, from, to, content_hash: survey.content_hash.clone() }),
            }
        }
        before += u128::from(*size);
    }
    divided
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_task_count_follows_the_size_and_fills_whole_waves() {
        assert_eq!(
            [0, 1 << 20, 9 << 20, 1 << 30].map(|bytes| task_count(bytes, 16, u64::MAX)),
            [1, 1, 2, 16]
        );
        assert_eq!(
            [65 << 30, 1 << 40, 1 << 50].map(|bytes| task_count(bytes, 16, u64::MAX)),
            [32, 256, MAX_TASKS]
        );
        assert_eq!([1, 1 << 30].map(|memory| task_count(7 << 30, 2, memory)), [28, 8]);
    }

    #[test]
    fn the_slices_cover_every_file_once_and_in_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let files: Vec<_> = (0..random.usize(..6))
                .map(|_| {
                    let size = random.u64(..1000);
                    let marks =
                        (1..size).step_by(10).map(|offset| RecordBoundary { offset, line: offset }).collect();
                    (size, SplitPoints { marks, content_hash: None })
                })
                .collect();
            let count = random.usize(1..9);
            let mut next = (0, None);
            let even = files.iter().map(|(size, _)| size).sum::<u64>() / count as u64;
            for slices in divide(&files, count) {
                let mut bytes = 0;
                for Slice { file, from, to, .. } in slices {
                    assert_eq!((file, from), next, "seed {seed}");
                    next = (file + usize::from(to.is_none()), to);
                    bytes += to.map_or(files[file].0, |to| to.offset) - from.map_or(0, |from| from.offset);
                }
                assert!(bytes.abs_diff(even) <= 12, "seed {seed}: {bytes} of {even}");
            }
            assert_eq!(next, (files.len(), None), "seed {seed}");
        }
    }
}
