//! The lake in `fixtures/lake_v1_full` stays fully usable, in another folder and with other modification times.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Sandbox, repository};

const TABLES: usize = 17;
const EVENTS: [&str; 5] = ["1 | 10", "1 | 11", "2 | 3", "5 | 50", "8 | 80"];

fn old_lake() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository("fixtures/lake_v1_full"), "");
    sandbox
}

/// The output's entry for each table, of a command that succeeds.
#[track_caller]
fn tables(sandbox: &Sandbox, args: &[&str]) -> Vec<Value> {
    sandbox.json(args, 0)["tables"].as_array().unwrap().clone()
}

/// Runs a command on one table's dictionary.
#[track_caller]
fn on(sandbox: &Sandbox, table: &str, args: &[&str]) -> Value {
    tables(sandbox, &[args, &[&format!("d/{table}.yaml")]].concat()).remove(0)
}

fn edit(sandbox: &Sandbox, table: &str, old: &str, new: &str) {
    let file = format!("d/{table}.yaml");
    sandbox.write(&file, fs::read_to_string(sandbox.path(&file)).unwrap().replace(old, new));
}

fn revert_last_run(sandbox: &Sandbox, table: &str) {
    let history = on(sandbox, table, &["history"]);
    let last = history["runs"].as_array().unwrap().last().unwrap();
    on(sandbox, table, &["revert", "--run", last["run_id"].as_str().unwrap()]);
}

#[test]
fn nothing_is_loaded_again_and_nothing_has_changed() {
    let sandbox = old_lake();
    let before = sandbox.lake();
    let applied = tables(&sandbox, &["apply", "d"]);
    assert_eq!(applied.len(), TABLES);
    for table in applied {
        assert_eq!((&table["status"], &table["changes"]), (&json!("unchanged"), &json!([])), "{table}");
    }
    // Only the two tables that have a compressed file are written to: each records the hash of that file's content.
    let after = sandbox.lake();
    assert!(before.iter().all(|(path, content)| after.get(path) == Some(content)));
    let is_note = |path: &&PathBuf| {
        ["main/s/events", "main/s/stock"].iter().any(|table| path.starts_with(table))
            && path.extension().is_some_and(|ending| ending == "json")
    };
    let new = Vec::from_iter(after.keys().filter(|path| !before.contains_key(*path)));
    assert!(new.len() == 4 && new.iter().all(is_note), "{new:?}");
    tables(&sandbox, &["apply", "d"]);
    assert!(sandbox.lake() == after);
}

#[test]
fn each_dictionary_has_the_fingerprint_that_its_last_run_stored() {
    let sandbox = old_lake();
    for planned in tables(&sandbox, &["plan", "d"]) {
        let folder = match planned["table"].as_str().unwrap() {
            "main.s.everything" => "lake/x/everything",
            name => name,
        };
        let files = sandbox.table_path(folder).join("_ingestia/runs").read_dir().unwrap();
        let records = files.map(|file| {
            serde_json::from_slice::<Value>(&fs::read(file.unwrap().path()).unwrap()).unwrap()["record"]
                .take()
        });
        let last = records.max_by_key(|record| record["sequence"].as_u64()).unwrap();
        assert_eq!(planned["fingerprint"], last["told"]["fingerprint"], "{folder}");
    }
}

#[test]
fn history_reports_and_quarantined_rows_can_be_read() {
    let sandbox = old_lake();
    assert_eq!(tables(&sandbox, &["history", "d"]).len(), TABLES);
    assert_eq!(tables(&sandbox, &["report", "d", "--report", "all.html"]).len(), TABLES);
    let history = on(&sandbox, "events", &["history"]);
    let runs = history["runs"].as_array().unwrap();
    let operations: Vec<_> = runs.iter().map(|run| &run["operation"]).collect();
    assert_eq!(operations, ["append", "append", "discard", "replay", "append", "revert", "append"]);
    for id in runs.iter().map(|run| run["run_id"].as_str().unwrap()) {
        on(&sandbox, "events", &["report", "--run", id, "--report", "run.html"]);
        assert!(fs::read_to_string(sandbox.path("run.html")).unwrap().contains(id));
    }
    for (table, open) in [("events", 2), ("customers", 1), ("orders", 1)] {
        assert_eq!(on(&sandbox, table, &["quarantine", "list"])["open"], open, "{table}");
    }
}

#[test]
fn the_saved_plan_applies() {
    let sandbox = old_lake();
    sandbox.json(&["apply", "planned", "--plan", "plan.json"], 0);
    assert_eq!(sandbox.select("planned", "id"), ["1", "3"]);
}

#[test]
fn the_notes_of_discover_and_publish_are_read() {
    let sandbox = old_lake();
    let database = rusqlite::Connection::open(sandbox.path("shop.db")).unwrap();
    database.execute_batch("ALTER TABLE visits DROP COLUMN seen").unwrap();
    let found = tables(&sandbox, &["discover", "sqlite://shop.db", "--out", "discovered"]);
    assert_eq!(Vec::from_iter(found.iter().map(|table| &table["status"])), ["unchanged", "patched"]);
    // Only the notes record the location from which the table was published.
    let publish = ["publish", "datahub", "d/cities.yaml", "--out", "proposals.json"];
    sandbox.run(&publish).exits(0).says("stale").says("b/lake/main/s/cities");
}

#[test]
fn the_watermark_goes_on() {
    let sandbox = old_lake();
    let database = rusqlite::Connection::open(sandbox.path("shop.db")).unwrap();
    // The first row is behind the watermark and its lookback.
    database.execute_batch("INSERT INTO orders VALUES (5, 50, 1), (6, 60, 6)").unwrap();
    let rows = on(&sandbox, "orders", &["apply"])["rows"].take();
    assert_eq!([&rows["read"], &rows["inserted"], &rows["quarantined"]], [3, 1, 0]);
    assert_eq!(sandbox.select("orders", "id"), ["1", "2", "4", "6"]);
    assert_eq!(sandbox.select("orders_quarantine", "_status"), ["open"]);
}

#[test]
fn quarantined_rows_can_be_replayed_and_reach_the_readers() {
    let sandbox = old_lake();
    edit(&sandbox, "events", "amount > 0", "amount > -5");
    edit(&sandbox, "customers", "Nowhere", "Atlantis");
    for table in ["events", "customers"] {
        assert_eq!(on(&sandbox, table, &["quarantine", "replay"])["rows"]["inserted"], 1);
    }
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(sandbox.select("events_quarantine", "_status"), ["discarded", "open", "released", "released"]);
    assert_eq!(sandbox.select("events_copy", "id"), ["1", "1", "2", "3", "5", "8"]);
    assert_eq!(sandbox.select("events_latest", "id"), ["1", "2", "3", "5", "8"]);
    assert_eq!(sandbox.select("cities", "id"), ["1", "3", "9"]);
}

#[test]
fn the_last_run_of_each_write_mode_can_be_reverted() {
    let sandbox = old_lake();
    for (table, columns, rows) in [
        ("events", "id, amount", &["1 | 10", "2 | 3", "5 | 50"][..]),
        ("customers", "id, city", &["1 | Oslo", "2 | Lima", "3 | Graz"]),
        ("stock", "id, units", &["1 | 2", "2 | 1", "3 | 2"]),
        ("members", "id, name", &["1 | Ada", "2 | Bo"]),
        ("prices", "id, price, _is_current", &["1 | 10 | true", "2 | 20 | true"]),
        ("rates", "code", &["EUR", "NOK"]),
        ("daily", "visits", &["10", "20"]),
        ("orders", "id", &["1", "2"]),
    ] {
        revert_last_run(&sandbox, table);
        on(&sandbox, table, &["apply"]);
        assert_eq!(sandbox.select(table, columns), rows, "{table}");
    }
}

#[test]
fn new_files_load_and_flow_through_the_readers() {
    let sandbox = old_lake();
    sandbox.write("in/events/5.csv", "id,amount\n5,55\n9,-9\n");
    // Id 2 was deleted at version 5.
    sandbox.write("in/customers/3.csv", "id,city,version,op\n2,Lima,4,U\n4,Cork,1,U\n");
    sandbox.write("in/stock/4.csv", "id,units\n2,4\n");
    sandbox.write("in/members/3.json", r#"{"page": {"items": [{"id": 3, "name": "Cy"}]}}"#);
    sandbox.write("in/prices/3.tsv", "1\t11\t2024-02-01\n");
    sandbox.write("in/rates.csv", "code,rate\nCHF,1\n");
    sandbox.write("in/daily.jsonl", r#"{"day": "2024-01-03", "visits": 31}"#);
    for command in [&["apply", "d"][..], &["optimize", "d"], &["vacuum", "d", "--retain", "0h", "--force"]] {
        sandbox.json(command, 0);
    }
    let mut events = Vec::from(EVENTS);
    events.insert(4, "5 | 55");
    for (table, columns, rows) in [
        ("events", "id, amount", &events[..]),
        ("events_quarantine", "_status", &["discarded", "open", "open", "open", "released"]),
        ("events_copy", "id, amount", &events),
        ("events_latest", "id, amount", &["1 | 11", "2 | 3", "5 | 55", "8 | 80"]),
        ("events_total", "n, amount", &["6 | 209"]),
        ("cities", "id, city", &["1 | Bern", "3 | Graz", "4 | Cork"]),
        ("stock", "id, units", &["1 | 3", "2 | 4", "3 | 2"]),
        ("members", "id", &["3"]),
        ("prices", "price, _valid_to", &["10 | 2024-02-01", "11 | 2024-03-01", "12 | NULL", "20 | NULL"]),
        ("rates", "code", &["CHF"]),
        ("daily", "visits", &["10", "21", "31"]),
    ] {
        assert_eq!(sandbox.select(table, columns), rows, "{table}");
    }
}

/// Applies `housekeeping` to a loaded file of the append table `events` and of the merge table `stock`. Neither may
/// load anything again.
fn assert_still_loaded(file: &str, housekeeping: impl Fn(&Sandbox, &str, &str)) {
    let sandbox = old_lake();
    for (table, columns, rows) in
        [("events", "id, amount", &EVENTS[..]), ("stock", "id, units", &["1 | 3", "2 | 1", "3 | 2"])]
    {
        housekeeping(&sandbox, &format!("in/{table}"), file);
        for _ in 0..2 {
            assert_eq!(on(&sandbox, table, &["apply"])["rows"]["read"], 0, "{table}");
        }
        assert_eq!(sandbox.select(table, columns), rows, "{table}");
    }
    assert_eq!(sandbox.select("events_quarantine", "_status"), ["discarded", "open", "open", "released"]);
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(sandbox.select("events_copy", "id, amount"), EVENTS);
}

fn archive(sandbox: &Sandbox, folder: &str, file: &str) {
    let folder = sandbox.path(folder);
    fs::create_dir(folder.join("archive")).unwrap();
    fs::rename(folder.join(file), folder.join("archive").join(file)).unwrap();
}

#[test]
fn a_loaded_file_that_is_archived_is_not_loaded_again() {
    assert_still_loaded("1.csv", archive);
}

#[test]
fn a_loaded_gzip_file_that_is_archived_is_not_loaded_again() {
    assert_still_loaded("2.csv.gz", archive);
}

#[test]
fn a_loaded_file_that_is_compressed_is_not_loaded_again() {
    assert_still_loaded("1.csv", |sandbox, folder, file| {
        let plain = sandbox.path(folder).join(file);
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        packed.write_all(&fs::read(&plain).unwrap()).unwrap();
        sandbox.write(format!("{folder}/{file}.gz"), packed.finish().unwrap());
        fs::remove_file(plain).unwrap();
    });
}
