//! Damage to the run log, by other tools or by accident, is detected, and the suggested fix works.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::loaded;
use crate::support::Sandbox;

/// Two runs have committed, and a third file is pending.
fn twice_loaded() -> Sandbox {
    let sandbox = loaded();
    sandbox.write("in/t/2.csv", "k,v\n3,b\n4,bad\n");
    sandbox.json(&["apply", "d"], 0);
    sandbox.write("in/t/3.csv", "k,v\n5,c\n");
    sandbox
}

fn record(sandbox: &Sandbox, sequence: u64) -> PathBuf {
    let records = sandbox.table_path("t").join("_ingestia/runs").read_dir().unwrap();
    let is_it = |path: &PathBuf| {
        serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["record"]["sequence"] == sequence
    };
    records.map(|entry| entry.unwrap().path()).find(is_it).unwrap()
}

fn entry(sandbox: &Sandbox, table: &str, version: u64) -> PathBuf {
    sandbox.table_path(table).join(format!("_delta_log/{version:020}.json"))
}

fn actions(entry: PathBuf) -> Vec<Value> {
    fs::read_to_string(entry).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn write_entry(entry: PathBuf, actions: impl IntoIterator<Item = Value>) {
    fs::write(entry, actions.into_iter().map(|action| format!("{action}\n")).collect::<String>()).unwrap();
}

fn drop_markers(sandbox: &Sandbox) {
    for version in 0..=1 {
        let others =
            actions(entry(sandbox, "t", version)).into_iter().filter(|action| action["txn"].is_null());
        write_entry(entry(sandbox, "t", version), others);
    }
}

#[track_caller]
fn stops_until_rebuilt(sandbox: &Sandbox, exit: i32) {
    let before = sandbox.lake();
    sandbox.run(&["apply", "d"]).exits(exit).says("--rebuild");
    assert!(sandbox.lake() == before);
    sandbox.json(&["apply", "d", "--rebuild"], 0);
    assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["status"], "unchanged");
    sandbox.json(&["history", "d"], 0);
    sandbox.json(&["vacuum", "d", "--retain", "0h", "--force"], 0);
    assert_eq!(sandbox.select("t", "k"), ["1", "3", "5"]);
    assert_eq!(sandbox.select("t_quarantine", "count(*)"), ["2"]);
}

#[test]
fn a_rebuild_fixes_any_damaged_or_missing_record() {
    let damages: [fn(&Sandbox); 4] = [
        |sandbox| fs::write(record(sandbox, 2), "").unwrap(),
        |sandbox| fs::remove_file(record(sandbox, 1)).unwrap(),
        |sandbox| fs::remove_dir_all(sandbox.table_path("t").join("_ingestia")).unwrap(),
        // A deep clone copies the rows alone.
        |sandbox| {
            fs::remove_dir_all(sandbox.table_path("t").join("_ingestia")).unwrap();
            drop_markers(sandbox);
        },
    ];
    for damage in damages {
        let sandbox = twice_loaded();
        damage(&sandbox);
        sandbox.run(&["vacuum", "d", "--retain", "0h", "--force"]).exits(3).says("damaged");
        stops_until_rebuilt(&sandbox, 3);
    }
}

#[test]
fn not_even_a_rebuild_passes_over_a_newer_format() {
    let sandbox = twice_loaded();
    fs::write(record(&sandbox, 2), r#"{"format_version": 99}"#).unwrap();
    sandbox.run(&["apply", "d", "--rebuild"]).exits(3).says("upgrade");
}

#[test]
fn a_rebuild_after_damage_still_misses_a_file_that_is_gone() {
    let sandbox = twice_loaded();
    fs::remove_file(record(&sandbox, 2)).unwrap();
    fs::remove_file(sandbox.path("in/t/2.csv")).unwrap();
    assert_ne!(sandbox.run(&["apply", "d", "--rebuild"]).says("in/t/2.csv").exit, 0);
    assert_eq!(sandbox.select("t", "k"), ["1", "3"]);
}

#[test]
fn a_restore_as_spark_records_it_is_noticed() {
    for table in ["t", "t_quarantine"] {
        let sandbox = twice_loaded();
        let now = chrono::Utc::now().timestamp_millis();
        let information = json!({"commitInfo": {
            "timestamp": now, "operation": "RESTORE", "operationParameters": {"version": 0, "timestamp": null},
            "readVersion": 1, "isolationLevel": "Serializable", "isBlindAppend": false,
        }});
        let added = actions(entry(&sandbox, table, 1)).into_iter().filter(|action| action["add"].is_object());
        let removed = added.map(|action| {
            json!({"remove": {"path": action["add"]["path"], "deletionTimestamp": now, "dataChange": true}})
        });
        write_entry(entry(&sandbox, table, 2), [information].into_iter().chain(removed));
        stops_until_rebuilt(&sandbox, 2);
    }
}
