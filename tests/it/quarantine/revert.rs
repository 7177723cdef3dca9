//! Sequences of replays, discards and reverts, in cases where a row's source line does not identify it.

use serde_json::{Value, json};

use super::{Sheet, open, orders, relax, table};
use crate::support::{Output, Sandbox};

fn revert(sandbox: &Sandbox, run: &Value) -> Output {
    sandbox.run(&["revert", "d/t.yaml", "--run", run["run_id"].as_str().unwrap()])
}

fn apply(sandbox: &Sandbox) -> Value {
    sandbox.json(&["apply", "d"], 0)["tables"][0].take()
}

fn on_one_line(records: &Value) -> Sandbox {
    let sandbox = orders();
    sandbox.write("in/t/1.json", records.to_string());
    apply(&sandbox);
    sandbox
}

/// Replays an export whose first rows are given these values of `k`.
fn replay_as(sandbox: &Sandbox, keys: &[&str]) -> Value {
    let mut sheet = Sheet::export(sandbox);
    keys.iter().enumerate().for_each(|(row, key)| sheet.set(row, "k", key));
    sandbox.write("fix.csv", sheet.text(b','));
    table(sandbox, &["replay", "--from", "fix.csv"], 0)
}

#[test]
fn each_record_of_one_line_is_reopened_by_the_revert_of_its_own_run() {
    let sandbox = on_one_line(&json!([{"k": "x", "v": "a"}, {"k": "x", "v": "a"}, {"k": 3, "v": "bad"}]));
    let (first, second) = (replay_as(&sandbox, &["1"]), replay_as(&sandbox, &["2"]));
    let discard = table(&sandbox, &["discard"], 0);
    revert(&sandbox, &first).exits(0).says("reopened");
    assert_eq!(sandbox.select("t", "k"), ["2"]);
    assert_eq!(sandbox.select("t_quarantine", "_status"), ["discarded", "open", "released"]);
    revert(&sandbox, &second).exits(0);
    revert(&sandbox, &discard).exits(0);
    let (twin, bad) = (r#"{"k":"x","v":"a"} | open"#, r#"{"k":3,"v":"bad"} | open"#);
    assert_eq!(sandbox.select("t_quarantine", "_row, _status"), [twin, twin, bad]);
}

#[test]
fn a_revert_is_refused_where_it_could_reopen_the_wrong_record() {
    let sandbox = on_one_line(&json!([{"k": "x", "v": "a"}, {"k": "y", "v": "b"}]));
    let (first, second) = (replay_as(&sandbox, &["1", "z"]), replay_as(&sandbox, &["2"]));
    revert(&sandbox, &first).exits(2).says("settled_since");
    revert(&sandbox, &second).exits(0);
    revert(&sandbox, &first).exits(0);
    let rows = [r#"{"k":"x","v":"a"} | open"#, r#"{"k":"y","v":"b"} | open"#];
    assert_eq!(sandbox.select("t_quarantine", "_row, _status"), rows);
}

/// The row with `k` 2 is quarantined and then replayed, so it is alone in its partition.
fn replayed_into_a_partition() -> (Sandbox, Value) {
    let sandbox = orders();
    let mode = json!({"write_mode": "overwrite", "overwrite_scope": "partitions"});
    sandbox.define("t", &json!({"table": mode, "columns": {"k": {"partition": true}}}));
    sandbox.write("in/t/1.csv", "k,v\n1,a\n2,bad\n");
    apply(&sandbox);
    let replay = replay_relaxed(&sandbox);
    (sandbox, replay)
}

fn replay_relaxed(sandbox: &Sandbox) -> Value {
    relax(sandbox);
    let replay = table(sandbox, &["replay"], 0);
    sandbox.define("t", &json!({"quality_rules": {"good": {"active": true}}}));
    replay
}

#[test]
fn a_row_that_its_partition_still_has_is_not_replayed_twice() {
    let (sandbox, _) = replayed_into_a_partition();
    sandbox.write("in/t/2.csv", "k,v\n3,a\n");
    apply(&sandbox);
    relax(&sandbox);
    sandbox.run(&["quarantine", "replay", "d"]).exits(0).says("stored_already");
    assert_eq!(sandbox.select("t", "k"), ["1", "2", "3"]);
    assert_eq!(open(&sandbox), ["3"]);
}

#[test]
fn a_replay_is_reopened_once_the_overwrites_after_it_are_reverted() {
    let (sandbox, replay) = replayed_into_a_partition();
    std::fs::remove_file(sandbox.path("in/t/1.csv")).unwrap();
    sandbox.write("in/t/2.csv", "k,v\n3,a\n");
    let overwrite = apply(&sandbox);
    revert(&sandbox, &replay).exits(2).says("later_run");
    revert(&sandbox, &overwrite).exits(0);
    revert(&sandbox, &replay).exits(0);
    assert_eq!(sandbox.select("t", "k"), ["1"]);
    assert_eq!(open(&sandbox), ["3"]);
}

#[test]
fn a_revert_brings_no_row_back_that_was_replayed_again() {
    let (sandbox, _) = replayed_into_a_partition();
    sandbox.write("in/t/2.csv", "k,v\n2,b\n");
    let overwrite = apply(&sandbox);
    sandbox.write("in/t/2.csv", "k,v\n3,c\n");
    apply(&sandbox);
    replay_relaxed(&sandbox);
    revert(&sandbox, &overwrite).exits(2).says("later_run");
    assert_eq!(sandbox.select("t", "v"), ["a", "b", "bad", "c"]);
}

#[test]
fn a_discard_reopens_no_row_of_an_overwrite_that_was_reverted() {
    let (sandbox, _) = replayed_into_a_partition();
    sandbox.write("in/t/2.csv", "k,v\n3,a\n");
    let overwrite = apply(&sandbox);
    let discard = table(&sandbox, &["discard"], 0);
    revert(&sandbox, &overwrite).exits(0);
    revert(&sandbox, &discard).exits(0);
    assert_eq!(open(&sandbox), [""; 0]);
}
