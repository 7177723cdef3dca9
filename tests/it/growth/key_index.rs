//! The index of stored keys.

use std::fs;

use serde_json::json;

use super::{apply, deliver, files, keyed};
use crate::support::Sandbox;

const ROWS: u64 = 110_000;

/// A table with one large file, whose keys are the even numbers in no order.
fn large(write_mode: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed(write_mode));
    let properties = json!({"delta.enableDeletionVectors": "true"});
    sandbox.define("t", &json!({"table": {"table_properties": properties}}));
    deliver(&sandbox, "t/0", (0..ROWS).map(|row| format!("{},a", row * 7919 % ROWS * 2)));
    apply(&sandbox, &[]);
    assert_eq!(files(&sandbox, "_ingestia/keys").len(), 1);
    sandbox
}

#[test]
fn an_append_of_new_keys_reads_no_data_file_and_a_damaged_index_is_built_again() {
    let sandbox = large("append");
    let (data, index) = (files(&sandbox, "/t/part-").remove(0), files(&sandbox, "_ingestia/keys").remove(0));
    let (rows, sound) = (fs::read(&data).unwrap(), fs::read(&index).unwrap());
    fs::remove_file(&data).unwrap();
    deliver(&sandbox, "t/1", ["1,b", "3001,b"]);
    assert_eq!(apply(&sandbox, &[])["rows"]["inserted"], 2);
    fs::write(&data, rows).unwrap();

    deliver(&sandbox, "t/2", ["5,b", "3000,b"]);
    for bytes in [Some(sound.clone()), Some(vec![0; sound.len()]), Some(sound[..100].to_vec()), None] {
        bytes.map_or_else(|| fs::remove_file(&index), |bytes| fs::write(&index, bytes)).unwrap();
        sandbox.run(&["apply", "d"]).exits(1).says("a stored row has the same");
        assert!(fs::read(&index).unwrap() == sound);
    }
}

#[test]
fn a_merge_finds_its_rows_past_a_deletion_vector_and_old_indexes_are_deleted() {
    let sandbox = large("merge");
    for (file, keys) in [(1, [0, 2000, 2001]), (2, [2000, 150_000, 2 * ROWS - 2])] {
        deliver(&sandbox, &format!("t/{file}"), keys.map(|k| format!("{k},b{file}")));
        assert_eq!(apply(&sandbox, &[])["rows"]["updated"], file + 1);
    }
    let changed = "count(*), count(DISTINCT k), sum(k) FILTER (WHERE v <> 'a')";
    assert_eq!(sandbox.select("t", changed), [format!("{0} | {0} | 373999", ROWS + 1)]);
    sandbox.run(&["vacuum", "d", "--retain", "0s", "--force"]).exits(0);
    let old = files(&sandbox, "_ingestia/keys").remove(0);
    sandbox.run(&["erase", "d", "--table", "t", "--match", "k=4", "--yes"]).exits(0);
    assert!(!old.exists());
    deliver(&sandbox, "t/3", ["6,c"]);
    assert_eq!(apply(&sandbox, &[])["rows"]["updated"], 1);
    sandbox.run(&["optimize", "d"]).exits(0);
    assert_eq!(files(&sandbox, "_ingestia/keys").len(), 1);
    sandbox.run(&["vacuum", "d"]).exits(0);
    assert_eq!(files(&sandbox, "_ingestia/keys").len(), 0);
}
