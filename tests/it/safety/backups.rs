//! After a table or its quarantine is restored or deleted, each open row is quarantined exactly once, or the run is
//! refused.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use super::loaded;
use crate::support::{Sandbox, repository};

const QUARANTINE: &str = "t_quarantine";

fn back_up(sandbox: &Sandbox, name: &str) {
    sandbox.copy(&sandbox.path("lake/main/s"), name);
}

fn restore(sandbox: &Sandbox, name: &str, table: &str) {
    fs::remove_dir_all(sandbox.table_path(table)).unwrap();
    sandbox.copy(&sandbox.path(name).join(table), &format!("lake/main/s/{table}"));
}

/// Loads `<number>.csv`, which has one good row and one for the quarantine.
fn load(sandbox: &Sandbox, number: u32) -> Value {
    sandbox.write(format!("in/t/{number}.csv"), format!("k,v\n{number}0,a\n{number}1,bad\n"));
    sandbox.json(&["apply", "d"], 0)
}

fn allow_bad_rows(sandbox: &Sandbox, allowed: bool) {
    sandbox.define("t", &json!({"quality_rules": {"r": {"active": !allowed}}}));
}

fn revert(sandbox: &Sandbox, run: &Value, exit: i32) {
    sandbox.json(&["revert", "d", "--run", run["tables"][0]["run_id"].as_str().unwrap()], exit);
}

/// Asserts that the quarantine has exactly one row for each of these files, and that the row is open.
#[track_caller]
fn assert_open(sandbox: &Sandbox, files: &[u32]) {
    let rows: Vec<_> = files.iter().map(|number| format!("in/t/{number}.csv | open")).collect();
    assert_eq!(sandbox.select(QUARANTINE, "_source_file, _status"), rows);
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox) {
    let before = sandbox.lake();
    for command in [
        &["apply", "d"][..],
        &["quarantine", "replay", "d"],
        &["quarantine", "list", "d"],
        &["quarantine", "discard", "d", "--file", "1.csv"],
        &["vacuum", "d", "--retain", "0s", "--force"],
    ] {
        sandbox.run(command).exits(2).says("--rebuild");
    }
    assert!(sandbox.lake() == before);
}

#[test]
fn rows_of_forgotten_runs_are_quarantined_once() {
    let sandbox = loaded();
    back_up(&sandbox, "backup");
    (2..=3).for_each(|number| drop(load(&sandbox, number)));
    sandbox.json(&["optimize", "d"], 0);
    restore(&sandbox, "backup", "t");
    let before = sandbox.lake();
    assert_eq!(sandbox.json(&["quarantine", "list", "d"], 0)["tables"][0]["open"], 1);
    sandbox.json(&["apply", "d", "--dry-run"], 0);
    assert!(sandbox.lake() == before);
    assert_eq!(load(&sandbox, 4)["diagnostics"][0]["code"], "quarantine_rolled_back");
    assert_eq!(load(&sandbox, 5)["diagnostics"], json!([]));
    assert_open(&sandbox, &[1, 2, 3, 4, 5]);
}

#[test]
fn a_backup_may_be_older_than_the_quarantine() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &super::keyed());
    sandbox.write("in/t/1.csv", "k,v\n1,a\n");
    sandbox.json(&["apply", "d"], 0);
    back_up(&sandbox, "backup");
    load(&sandbox, 2);
    restore(&sandbox, "backup", "t");
    load(&sandbox, 3);
    assert_open(&sandbox, &[2, 3]);
}

#[test]
fn rows_that_forgotten_runs_released_discarded_or_deleted_are_open_again() {
    let forgotten: [fn(&Sandbox); 3] = [
        |sandbox| {
            allow_bad_rows(sandbox, true);
            sandbox.json(&["quarantine", "replay", "d"], 0);
        },
        |sandbox| drop(sandbox.json(&["quarantine", "discard", "d"], 0)),
        // The table starts over, with a new chain of records.
        |sandbox| {
            allow_bad_rows(sandbox, true);
            fs::remove_dir_all(sandbox.table_path("t")).unwrap();
            sandbox.json(&["apply", "d"], 0);
        },
    ];
    for run in forgotten {
        let sandbox = loaded();
        back_up(&sandbox, "backup");
        run(&sandbox);
        restore(&sandbox, "backup", "t");
        allow_bad_rows(&sandbox, false);
        load(&sandbox, 2);
        assert_open(&sandbox, &[1, 2]);
    }
}

#[test]
fn runs_on_either_side_of_a_restore_can_be_reverted() {
    let sandbox = loaded();
    let earlier = sandbox.json(&["quarantine", "discard", "d"], 0);
    back_up(&sandbox, "backup");
    load(&sandbox, 2);
    restore(&sandbox, "backup", "t");
    let later = load(&sandbox, 3);
    revert(&sandbox, &later, 0);
    revert(&sandbox, &earlier, 0);
    assert_open(&sandbox, &[1]);
}

#[test]
fn a_run_with_the_same_number_is_not_taken_for_the_same_run() {
    let sandbox = loaded();
    back_up(&sandbox, "first");
    load(&sandbox, 2);
    back_up(&sandbox, "second");
    restore(&sandbox, "first", "t");
    load(&sandbox, 3);
    restore(&sandbox, "second", "t");
    fs::remove_file(sandbox.path("in/t/3.csv")).unwrap();
    load(&sandbox, 4);
    assert_open(&sandbox, &[1, 2, 4]);
}

#[test]
fn racing_runs_roll_the_quarantine_back_once() {
    let sandbox = loaded();
    back_up(&sandbox, "backup");
    (2..=5).for_each(|number| drop(load(&sandbox, number)));
    restore(&sandbox, "backup", "t");
    let racers = [2, 3, 4, 5].map(|number| {
        let file = format!("in/t/{number}.csv");
        sandbox.command(&["apply", "d/t.yaml", "--source", &file]).stdout(Stdio::null()).spawn().unwrap()
    });
    assert_eq!(racers.map(|mut racer| racer.wait().unwrap().code()), [Some(0); 4]);
    assert_open(&sandbox, &[1, 2, 3, 4, 5]);
}

#[test]
fn both_folders_may_be_restored() {
    let sandbox = loaded();
    back_up(&sandbox, "backup");
    load(&sandbox, 2);
    restore(&sandbox, "backup", "t");
    restore(&sandbox, "backup", QUARANTINE);
    assert_eq!(load(&sandbox, 3)["diagnostics"], json!([]));
    assert_open(&sandbox, &[1, 2, 3]);
}

/// Each of these leaves a quarantine that cannot be reconciled with its table. Files 1 to 3 are loaded, and `backup`
/// has only the first.
const LOSSES: [fn(&Sandbox); 5] = [
    |sandbox| restore(sandbox, "backup", QUARANTINE),
    |sandbox| fs::remove_dir_all(sandbox.table_path(QUARANTINE)).unwrap(),
    // A crash came between the two commits, and then another tool's vacuum.
    |sandbox| restore(sandbox, "before_the_last", QUARANTINE),
    |sandbox| {
        sandbox.json(&["optimize", "d"], 0);
        sandbox.json(&["vacuum", "d", "--retain", "0s", "--force"], 0);
        restore(sandbox, "backup", "t");
    },
    // Another tool deleted the first rows, which must not come back with a rollback.
    |sandbox| {
        let entry =
            |version: u64| sandbox.table_path(QUARANTINE).join(format!("_delta_log/{version:020}.json"));
        let first = fs::read_to_string(entry(0)).unwrap();
        let mut actions = first.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let path = actions.find_map(|action| action["add"].get("path").cloned()).unwrap();
        fs::write(entry(3), json!({"remove": {"path": path, "dataChange": true}}).to_string()).unwrap();
        restore(sandbox, "backup", "t");
    },
];

fn after(loss: fn(&Sandbox)) -> (Sandbox, Value) {
    let sandbox = loaded();
    back_up(&sandbox, "backup");
    let run = load(&sandbox, 2);
    back_up(&sandbox, "before_the_last");
    load(&sandbox, 3);
    loss(&sandbox);
    (sandbox, run)
}

#[test]
fn what_cannot_be_exact_is_refused_until_a_rebuild() {
    for loss in LOSSES {
        let (sandbox, _) = after(loss);
        assert_refused(&sandbox);
        let rebuild = sandbox.json(&["apply", "d", "--rebuild"], 0);
        revert(&sandbox, &rebuild, 2);
        load(&sandbox, 4);
        assert_open(&sandbox, &[1, 2, 3, 4]);
    }
}

#[test]
fn a_discard_settles_it_without_the_source() {
    for loss in LOSSES {
        let (sandbox, earlier) = after(loss);
        let rows = sandbox.select("t", "k");
        fs::remove_dir_all(sandbox.path("in")).unwrap();
        let discard = sandbox.json(&["quarantine", "discard", "d"], 0);
        assert_eq!(sandbox.select("t", "k"), rows);
        revert(&sandbox, &discard, 2);
        revert(&sandbox, &earlier, 2);
        load(&sandbox, 4);
        assert_open(&sandbox, &[4]);
    }
}

#[test]
fn a_step_is_not_taken_again_once_its_marker_has_expired() {
    let sandbox = loaded();
    load(&sandbox, 2);
    sandbox.json(&["optimize", "d"], 0);
    for entry in sandbox.table_path(QUARANTINE).join("_delta_log").read_dir().unwrap() {
        let (path, is_kept) = (entry.unwrap().path(), |line: &&str| !line.starts_with(r#"{"txn""#));
        let text = fs::read_to_string(&path).unwrap();
        fs::write(path, Vec::from_iter(text.lines().filter(is_kept)).join("\n")).unwrap();
    }
    load(&sandbox, 3);
    assert_open(&sandbox, &[1, 2, 3]);
}

/// The frozen lake's `events`, with the log of one of its two tables cut back to this version.
fn old_lake_at(table: &str, version: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository("fixtures/lake_v1_full"), "");
    let entry = |version| sandbox.table_path(table).join(format!("_delta_log/{version:020}.json"));
    (version + 1..).map_while(|later| fs::remove_file(entry(later)).ok()).for_each(drop);
    sandbox
}

#[test]
fn a_table_of_format_version_1_can_be_restored() {
    let sandbox = old_lake_at("events", 0);
    sandbox.json(&["apply", "d/events.yaml"], 0);
    let quarantined = ["1.csv | 3 | open", "1.csv | 4 | open", "1.csv | 5 | open", "2.csv.gz | 3 | open"];
    assert_eq!(
        sandbox.select("events_quarantine", "substr(_source_file, 11), _source_line, _status"),
        quarantined
    );
}

#[test]
fn a_quarantine_of_format_version_1_catches_up_or_is_refused() {
    let sandbox = old_lake_at("events_quarantine", 0);
    sandbox.json(&["apply", "d/events.yaml"], 0);
    assert_eq!(sandbox.select("events_quarantine", "_status"), ["discarded", "open", "open", "released"]);

    let sandbox = old_lake_at("events", 6);
    fs::remove_dir_all(sandbox.table_path("events_quarantine")).unwrap();
    sandbox.run(&["apply", "d/events.yaml"]).exits(2).says("--rebuild");
    sandbox.json(&["apply", "d/events.yaml", "--rebuild", "--migrate"], 0);
    assert_eq!(sandbox.select("events_quarantine", "_status"), ["open"; 3]);
}
