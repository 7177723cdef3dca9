//! Plays seeded histories of two kinds, [`races`] and [`layers`], and counts what happened in them.
//!
//! `SEEDS=1000` runs that many seeds on all cores, and `SEED=7` starts at that one. `--nocapture` shows the counts.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use parking_lot::Mutex;

use super::journal::Journal;
use super::{layers, races};

type Play = fn(u64, &mut Journal);

const RACE_EVENTS: &[&str] =
    &["race: Load Applied", "race: Replay Applied", "race: Revert Applied", "trouble: Crash", "writers: 3"];

const LAYER_EVENTS: &[&str] = &[
    "compared: Append of Batches",
    "compared: Merge of Batches",
    "compared: Merge of Query",
    "compared: Merge of Whole",
    "compared: Overwrite of Batches",
    "compared: Overwrite of Query",
    "compared: Overwrite of Whole",
    "compared: Scd2 of Batches",
    "compared: Scd2 of Query",
    "compared: Scd2 of Whole",
    "cure: --migrate",
    "cure: apply the move first",
    "cure: on_duplicate_file",
    "cure: source.order",
    "file: archived",
    "file: content sent again",
    "file: copied",
    "file: late",
    "file: marked done",
    "file: mended",
    "file: new",
    "file: packed",
    "file: path taken again",
    "file: removed",
    "file: renamed",
    "files: Apply Applied",
    "files: Apply refused with duplicate_file",
    "files: Apply refused with old_snapshot",
    "files: Apply refused with order_in_doubt",
    "files: Discard Applied",
    "files: Rebuild Applied",
    "files: RebuildWithoutConsent Applied",
    "files: RebuildWithoutConsent refused with foreign_rows",
    "files: RebuildWithoutConsent refused with loaded_file_gone",
    "files: RebuildWithoutConsent refused with lost_revisions",
    "files: Replay Applied",
    "files: Revert Applied",
    "files: Revert refused with later_run",
    "files: Revert refused with reverted_before",
    "files: old snapshot passed over",
    "outsider: Append",
    "outsider: Compact",
    "outsider: Delete",
    "reader: Apply Applied",
    "reader: Apply refused with old_snapshot",
    "reader: Apply refused with order_in_doubt",
    "reader: RebuildWithoutConsent Applied",
    "restore: lake",
    "restore: reader",
    "restore: table",
    "trouble: Crash",
    "trouble: Error",
    "trouble: FullDisk",
    "trouble: Signal",
];

/// The journal is an error if the lake and the model parted.
fn simulate(play: Play, seed: u64) -> Result<Journal, Journal> {
    let mut journal = Journal::default();
    journal.tell(format!("SEED={seed}"));
    let ran = catch_unwind(AssertUnwindSafe(|| play(seed, &mut journal)));
    if ran.is_ok() { Ok(journal) } else { Err(journal) }
}

/// Unless the environment names other seeds, plays the `usual` ones, in which each of the `events` must occur.
fn hold(play: Play, usual: &[u64], events: &[&str]) {
    let number = |name: &str| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (seeds, events) = match (number("SEED"), number("SEEDS")) {
        (None, None) => (usual.to_vec(), events),
        (first, count) => (Vec::from_iter((first.unwrap_or(0)..).take(count.unwrap_or(1) as usize)), &[][..]),
    };
    let (waiting, start) = (Mutex::new(seeds.iter()), Instant::now());
    let (counts, failed) = (Mutex::new(BTreeMap::<String, u64>::new()), Mutex::new(Vec::new()));
    let next = || waiting.lock().next();
    let work = || {
        while let Some(&seed) = next() {
            let journal = simulate(play, seed);
            let is_failure = journal.is_err();
            let journal = journal.unwrap_or_else(|journal| journal);
            if is_failure || seeds.len() == 1 {
                eprintln!("{}", journal.story);
            }
            failed.lock().extend(is_failure.then_some(seed));
            for (event, count) in journal.counts {
                *counts.lock().entry(event).or_default() += count;
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work));
    });
    let (counts, failed) = (counts.into_inner(), failed.into_inner());
    let histogram = String::from_iter(counts.iter().map(|(event, count)| format!("{count:>7}  {event}\n")));
    eprintln!("{histogram}{} seeds in {:.1?}", seeds.len(), start.elapsed());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    let missing = Vec::from_iter(events.iter().filter(|event| !counts.contains_key(**event)));
    assert!(missing.is_empty(), "the usual seeds no longer cover {missing:?}");
}

#[test]
fn races_end_as_the_model_does() {
    hold(races::play, &[0, 1, 2, 3, 4, 5, 6, 7, 8], RACE_EVENTS);
}

#[test]
fn layers_end_as_their_files_call_for() {
    hold(layers::play, &[0, 1, 2, 3, 4, 5, 10, 12, 27, 30, 34, 35, 39, 57, 77, 80, 81, 86], LAYER_EVENTS);
}

/// Each of these has a rare order of events: of replays, late snapshots, other writers, or moves and mends.
#[test]
fn layers_hold_in_rare_histories() {
    hold(layers::play, &[20, 26, 93, 455, 469, 793, 914, 1014, 1135, 1462, 1616, 1714, 1718], &[]);
}

#[test]
fn a_revert_loses_no_held_row_to_vacuum() {
    for seed in [378, 509, 530] {
        let story = simulate(races::play, seed).unwrap().story;
        assert!(story.contains("\"vacuumed\""), "{story}");
    }
}

#[test]
fn a_seed_repeats() {
    assert_eq!(simulate(races::play, 1), simulate(races::play, 1));
    assert_eq!(simulate(layers::play, 1), simulate(layers::play, 1));
}
