//! Deletion vectors.

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use super::{apply, deliver, files, keyed};
use crate::support::Sandbox;

fn with_vectors(write_mode: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed(write_mode));
    let properties = json!({"delta.enableDeletionVectors": "true", "delta.enableChangeDataFeed": "true"});
    sandbox.define("t", &json!({"table": {"table_properties": properties}}));
    sandbox
}

/// The rows in all data files that were ever written and still exist.
fn written(sandbox: &Sandbox) -> i64 {
    let rows = |path| {
        SerializedFileReader::new(std::fs::File::open(path).unwrap())
            .unwrap()
            .metadata()
            .file_metadata()
            .num_rows()
    };
    files(sandbox, "/t/part-").into_iter().map(rows).sum()
}

#[test]
fn a_merge_and_its_revert_write_only_the_changed_rows() {
    let sandbox = with_vectors("merge");
    sandbox.define("t", &json!({"table": {"delete_when": "v = 'gone'"}}));
    deliver(&sandbox, "t/1", (0..100).map(|k| format!("{k},a")));
    apply(&sandbox, &[]);
    deliver(&sandbox, "t/2", ["7,b", "8,gone", "50,a"]);
    assert_eq!(apply(&sandbox, &[])["rows"]["unchanged"], 1);
    deliver(&sandbox, "t/3", ["9,b", "100,new"]);
    let run = apply(&sandbox, &[])["run_id"].take();
    assert_eq!(written(&sandbox), 103);
    sandbox.run(&["revert", "d", "--run", run.as_str().unwrap()]).exits(0);
    assert_eq!(written(&sandbox), 104);
    let expected = ["99 | 4942 | b"];
    assert_eq!(sandbox.select("t", "count(*), sum(k), max(v)"), expected);
    assert_eq!(sandbox.replay_feed("t", "k, v"), sandbox.select("t", "k, v"));

    sandbox.run(&["vacuum", "d"]).exits(0);
    assert_eq!(files(&sandbox, "deletion_vector").len(), 2);
    sandbox.run(&["vacuum", "d", "--retain", "0s", "--force"]).exits(0);
    assert_eq!(files(&sandbox, "deletion_vector").len(), 1);
    assert_eq!(sandbox.select("t", "count(*), sum(k), max(v)"), expected);
    sandbox.run(&["optimize", "d"]).exits(0);
    sandbox.run(&["vacuum", "d", "--retain", "0s", "--force"]).exits(0);
    assert_eq!((written(&sandbox), files(&sandbox, "deletion_vector").len()), (99, 0));
}

#[test]
fn a_file_that_would_be_mostly_marked_is_rewritten() {
    let sandbox = with_vectors("merge");
    for (file, keys, rows) in [(1, 0..100, 100), (2, 0..50, 150), (3, 50..51, 200)] {
        deliver(&sandbox, &format!("t/{file}"), keys.map(|k| format!("{k},{file}")));
        apply(&sandbox, &[]);
        assert_eq!(written(&sandbox), rows);
    }
    assert_eq!(sandbox.select("t", "count(*), sum(CAST(v AS INT))"), ["100 | 152"]);
}

#[test]
fn scd2_writes_the_closed_version_and_the_new_one() {
    let sandbox = with_vectors("scd2");
    sandbox.define("t", &json!({"columns": {"v": {"delta_column": true, "data_type": "int"}}}));
    deliver(&sandbox, "t/1", (0..100).map(|k| format!("{k},1")));
    apply(&sandbox, &[]);
    deliver(&sandbox, "t/2", ["7,2"]);
    apply(&sandbox, &[]);
    assert_eq!(written(&sandbox), 102);
    assert_eq!(sandbox.select("t", "count(*), count(_valid_to), max(_valid_to)"), ["101 | 1 | 2"]);
}

#[test]
fn a_replaced_file_is_marked_and_an_erasure_rewrites_what_a_vector_hides() {
    let sandbox = with_vectors("append");
    sandbox.define("t", &json!({"source": {"on_changed_file": "replace"}}));
    deliver(&sandbox, "t/1", (0..100).map(|k| format!("{k},a")));
    deliver(&sandbox, "t/2", ["100,hidden"]);
    apply(&sandbox, &[]);
    deliver(&sandbox, "t/2", ["100,b", "101,b"]);
    assert_eq!(apply(&sandbox, &[])["rows"]["removed"], 1);
    assert_eq!(written(&sandbox), 103);
    sandbox.run(&["erase", "d", "--table", "t", "--match", "v=hidden", "--yes"]).exits(0);
    assert_eq!(written(&sandbox), 102);
    assert_eq!(sandbox.select("t", "count(*), max(v)"), ["102 | b"]);
}
