//! Runs seeded histories of two kinds, [`races`] and [`layers`], and counts the events in them.
//!
//! `SEEDS=1000` runs that many seeds on all cores, and `SEED=7` sets the first seed. `--nocapture` shows the counts.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use parking_lot::Mutex;

use super::journal::Journal;
use super::{layers, races};

type Scenario = fn(u64, &mut Journal);

const RACE_EVENTS: &[&str] =
    &["race: Load Applied", "race: Replay Applied", "race: Revert Applied", "fault: Crash", "writers: 3"];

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
    "fix: --migrate",
    "fix: apply the move first",
    "fix: on_duplicate_file",
    "fix: source.order",
    "file: archived",
    "file: content sent again",
    "file: copied",
    "file: late",
    "file: marked done",
    "file: corrected",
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
    "fault: Crash",
    "fault: Error",
    "fault: FullDisk",
    "fault: Signal",
];

/// Runs one seed. Returns the journal as an error if the lake diverged from the model.
fn simulate(play: Scenario, seed: u64) -> Result<Journal, Journal> {
    let mut journal = Journal::default();
    journal.record(format!("SEED={seed}"));
    let ran = catch_unwind(AssertUnwindSafe(|| play(seed, &mut journal)));
    if ran.is_ok() { Ok(journal) } else { Err(journal) }
}

/// Runs the `default_seeds`, which together must cover all of `events`, unless the environment names other seeds.
fn check_seeds(play: Scenario, default_seeds: &[u64], events: &[&str]) {
    let number = |name: &str| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (seeds, events) = match (number("SEED"), number("SEEDS")) {
        (None, None) => (default_seeds.to_vec(), events),
        (first, count) => (Vec::from_iter((first.unwrap_or(0)..).take(count.unwrap_or(1) as usize)), &[][..]),
    };
    let waiting = Mutex::new(seeds.iter());
    let start = Instant::now();
    let counts = Mutex::new(BTreeMap::<String, u64>::new());
    let failed = Mutex::new(Vec::new());
    let next = || waiting.lock().next();
    let work = || {
        while let Some(&seed) = next() {
            let journal = simulate(play, seed);
            let is_failure = journal.is_err();
            let journal = journal.unwrap_or_else(|journal| journal);
            if is_failure || seeds.len() == 1 {
                eprintln!("{}", journal.trace);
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
    let counts = counts.into_inner();
    let failed = failed.into_inner();
    let histogram = String::from_iter(counts.iter().map(|(event, count)| format!("{count:>7}  {event}\n")));
    eprintln!("{histogram}{} seeds in {:.1?}", seeds.len(), start.elapsed());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    let missing = Vec::from_iter(events.iter().filter(|event| !counts.contains_key(**event)));
    assert!(missing.is_empty(), "the usual seeds no longer cover {missing:?}");
}

#[test]
fn races_match_the_model() {
    check_seeds(races::play, &[0, 1, 2, 3, 4, 5, 6, 7, 8], RACE_EVENTS);
}

#[test]
fn layers_match_the_model() {
    check_seeds(
        layers::play,
        &[0, 1, 2, 3, 4, 5, 10, 12, 27, 30, 34, 35, 39, 57, 77, 80, 81, 86],
        LAYER_EVENTS,
    );
}

/// Each of these seeds has a rare order of replays, late snapshots, other writers, or moved and corrected files.
#[test]
fn layers_match_the_model_in_rare_histories() {
    check_seeds(layers::play, &[20, 26, 93, 455, 469, 793, 914, 1014, 1135, 1462, 1616, 1714, 1718], &[]);
}

#[test]
fn a_revert_loses_no_quarantined_row_to_vacuum() {
    for seed in [378, 509, 530] {
        let trace = simulate(races::play, seed).unwrap().trace;
        assert!(trace.contains("\"vacuumed\""), "{trace}");
    }
}

#[test]
fn a_seed_is_reproducible() {
    assert_eq!(simulate(races::play, 1), simulate(races::play, 1));
    assert_eq!(simulate(layers::play, 1), simulate(layers::play, 1));
}
