//! The commit protocol: a file loads once, and a run's quarantine commit happens exactly once.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;

use crate::support::Sandbox;

/// A table that quarantines negative keys and repeated ones.
fn keyed() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define(
        "t",
        &json!({
            "columns": {"k": {"data_type": "int", "key": true}},
            "quality_rules": {"positive": {"type": "expression", "expr": "k > 0", "severity": "QUARANTINE"}},
            "constraints": {"pk": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"}},
        }),
    );
    sandbox
}

fn load(sandbox: &Sandbox, number: i32) {
    sandbox.write(format!("in/t/{number:02}.csv"), format!("k\n{number}\n-{number}\n"));
    sandbox.json(&["apply", "d"], 0);
}

fn records(sandbox: &Sandbox) -> Vec<PathBuf> {
    let folder = sandbox.table_path("t").join("_ingestia/runs");
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_quarantine_commit_that_a_crash_interrupted_is_finished_once() {
    let sandbox = keyed();
    for number in 1..=2 {
        load(&sandbox, number);
        // This is all that is missing when the process dies between the two commits.
        let entry = format!("_delta_log/{:020}.json", number - 1);
        fs::remove_file(sandbox.table_path("t_quarantine").join(entry)).unwrap();
        for _ in 0..2 {
            assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["status"], "unchanged");
            assert_eq!(sandbox.select("t_quarantine", "count(*)"), [number.to_string()]);
        }
    }
}

#[test]
fn a_run_record_without_a_commit_is_ignored() {
    let sandbox = keyed();
    (1..=2).for_each(|number| load(&sandbox, number));
    for table in ["t", "t_quarantine"] {
        fs::remove_file(sandbox.table_path(table).join(format!("_delta_log/{:020}.json", 1))).unwrap();
    }
    assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["rows"]["read"], 2);
    assert_eq!(sandbox.select("t", "k"), ["1", "2"]);
    assert_eq!(sandbox.select("t_quarantine", "count(*)"), ["2"]);

    let vacuumed = sandbox.json(&["vacuum", "d", "--retain", "0h", "--force"], 0);
    let removed = |table: usize| vacuumed["tables"][table]["files_removed"].as_array().unwrap().len();
    assert_eq!((removed(0), removed(1), records(&sandbox).len()), (2, 1, 2));
    assert_eq!(sandbox.select("t", "k"), ["1", "2"]);
}

#[test]
fn racing_runs_share_neither_a_file_nor_a_key() {
    let sandbox = keyed();
    let racers = [0, 0, 1, 1, 2, 2].map(|file| {
        let name = format!("{file}.csv");
        if !sandbox.path(&name).exists() {
            sandbox.write(
                &name,
                format!("k\n{}", String::from_iter((1..=200).map(|k| format!("{}\n", k + 100 * file)))),
            );
        }
        sandbox.command(&["apply", "d/t.yaml", "--source", &name]).stdout(Stdio::null()).spawn().unwrap()
    });
    assert_eq!(racers.map(|mut racer| racer.wait().unwrap().code()), [Some(0); 6]);
    assert_eq!(sandbox.select("t", "count(*), count(DISTINCT k)"), ["400 | 400"]);
    assert_eq!(sandbox.select("t_quarantine", "count(*)"), ["200"]);
    assert_eq!((sandbox.version("t"), records(&sandbox).len()), (Some(2), 3));
}

#[test]
fn a_long_history_is_read_without_most_of_its_records() {
    let sandbox = keyed();
    load(&sandbox, 1);
    let first = records(&sandbox);
    load(&sandbox, 2);
    let second = records(&sandbox).into_iter().find(|record| !first.contains(record)).unwrap();
    (3..=18).for_each(|number| load(&sandbox, number));
    assert_eq!(sandbox.json(&["history", "d"], 0)["tables"][0]["runs"].as_array().unwrap().len(), 18);
    fs::remove_file(second).unwrap();
    assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["status"], "unchanged");
}

#[test]
fn an_unreadable_record_is_never_taken_for_nothing_loaded() {
    let sandbox = keyed();
    load(&sandbox, 1);
    let record = records(&sandbox).remove(0);
    let text = fs::read_to_string(&record).unwrap();
    let damages = [
        (text.replace("01.csv", "91.csv"), "checksum"),
        (text[..text.len() / 2].to_owned(), "damaged"),
        (text.replace("\"format_version\":2", "\"format_version\":3"), "upgrade"),
    ];
    for (damaged, words) in damages {
        fs::write(&record, damaged).unwrap();
        sandbox.run(&["apply", "d"]).exits(3).says(words);
    }
    fs::remove_file(&record).unwrap();
    sandbox.run(&["apply", "d"]).exits(3).says("missing");
    assert_eq!(sandbox.version("t"), Some(0));
}

#[test]
fn sensitive_values_are_only_in_data_files() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &json!({
        "table": {"write_mode": "merge", "delete_when": "n = 9", "on_invalid_row": "QUARANTINE"},
        "columns": {
            "k": {"data_type": "string", "key": true, "sensitive": true},
            "n": {"data_type": "int", "delta_column": true},
        },
        "quality_rules": {"short": {"type": "expression", "expr": "length(k) < 9", "severity": "QUARANTINE"}},
    }));
    sandbox.write("in/t/1.csv", "k,n\nhush-1,1\nhush-2,9\nhush-too-long,1\nhush-4,x\n");
    assert!(!sandbox.run(&["apply", "d", "-v"]).exits(0).text().contains("hush"));
    for (path, content) in sandbox.lake() {
        let is_data = path.file_name().unwrap().to_string_lossy().starts_with("part-");
        assert_eq!(memchr::memmem::find(&content, b"hush").is_some(), is_data, "{}", path.display());
    }
}
