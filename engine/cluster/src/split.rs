//! Into how many shares a run is split, and what each reads.

use std::ops::RangeInclusive;

use ingestia_sources::bytes::RecordBoundary;
use ingestia_sources::scan::{Slice, SplitPoints};

/// Less is not worth a task.
const LEAST_SHARE: u64 = 4 << 20;
/// The largest share is as large as a task's memory, within these bounds. Ballista holds in memory all that one
/// task sends another, which can be a share's keys; while each task more makes the files smaller.
const MOST_SHARE: RangeInclusive<u64> = 256 << 20..=4 << 30;
/// The mail between two steps grows with the square of this.
pub(super) const MOST_SHARES: usize = 1024;

/// About how much larger stored rows are as text.
pub(super) const UNPACKED: u64 = 4;

/// What a file counts for whose size is not known.
pub(super) const UNKNOWN_SIZE: u64 = LEAST_SHARE;

/// As many as there are slots, or a multiple of that, so that all end at about the same time.
pub(super) fn shares(bytes: u64, slots: usize, task_memory: u64) -> usize {
    let waves = bytes.div_ceil(task_memory.clamp(*MOST_SHARE.start(), *MOST_SHARE.end()) * slots as u64);
    (bytes / LEAST_SHARE).min(waves * slots as u64).clamp(1, MOST_SHARES as u64) as usize
}

/// The size above which a file is worth splitting, and the bytes between its marks.
pub(super) fn grain(bytes: u64, shares: usize) -> (u64, u64) {
    let share = bytes / shares as u64;
    (share / 4, (share / 64).max(1))
}

/// Gives each share a stretch of the files, in their order, of about the same size.
pub(super) fn divide(files: &[(u64, SplitPoints)], shares: usize) -> Vec<Vec<Slice>> {
    let total = files.iter().map(|(size, _)| u128::from(*size)).sum::<u128>().max(1);
    let (mut divided, mut before) = (vec![Vec::<Slice>::new(); shares], 0);
    for (file, (size, survey)) in files.iter().enumerate() {
        let marks = || survey.marks.iter().copied().map(Some);
        for (from, to) in [None].into_iter().chain(marks()).zip(marks().chain([None])) {
            let offset = |mark: Option<RecordBoundary>, or| u128::from(mark.map_or(or, |mark| mark.offset));
            let middle = before + (offset(from, 0) + offset(to, *size)) / 2;
            let slices = &mut divided[((middle * shares as u128 / total) as usize).min(shares - 1)];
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
    fn shares_follow_the_size_and_fill_whole_waves() {
        assert_eq!([0, 1 << 20, 9 << 20, 1 << 30].map(|bytes| shares(bytes, 16, u64::MAX)), [1, 1, 2, 16]);
        assert_eq!(
            [65 << 30, 1 << 40, 1 << 50].map(|bytes| shares(bytes, 16, u64::MAX)),
            [32, 256, MOST_SHARES]
        );
        assert_eq!([1, 1 << 30].map(|memory| shares(7 << 30, 2, memory)), [28, 8]);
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
            let (count, mut next) = (random.usize(1..9), (0, None));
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
