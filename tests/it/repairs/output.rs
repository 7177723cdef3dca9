//! What `revert` prints, and repairs of lakes that cases cannot set up.

use fastrand::Rng;
use serde_json::json;

use super::load;
use crate::support::{Sandbox, repository};

#[test]
fn a_revert_lists_the_keys_that_it_leaves_even_when_quiet() {
    let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(0));
    let columns = json!({"k": {"data_type": "string", "key": true}, "v": {"data_type": "string"}});
    sandbox.define("t", &json!({"table": {"write_mode": "merge"}, "columns": columns}));
    let files = ["k,v\na,1\n", "k,v\na,2\nb\u{1b}[2J,2\n", "k,v\nb\u{1b}[2J,3\n"].into_iter().enumerate();
    let runs = files.map(|(at, text)| {
        sandbox.write(format!("in/t/{at}.csv"), text);
        load(&sandbox, random)
    });
    let run = Vec::from_iter(runs).swap_remove(1);
    let start = run[..run.len() - 4].to_uppercase();
    let text = sandbox.run(&["revert", "d", "--run", &start, "-q"]).exits(0).text().replace(&run, "ID");
    insta::assert_snapshot!(text, @r#"
    ✓ main.s.t  reverted  run ID · version 3
        removed      1  rows that the run wrote
        restored     1  rows that it replaced or deleted
        left         1  changed by later runs, and so not undone
          ! k = "b\u{1b}[2J"
    "#);
    sandbox.run(&["history", "d"]).exits(0).says("revert");
}

#[test]
fn every_run_of_the_first_format_can_be_reverted() {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository("fixtures/lake_v1"), "");
    for table in ["events", "customers", "prices"] {
        let dictionary = format!("d/{table}.yaml");
        let history = sandbox.json(&["history", &dictionary], 0);
        let runs = history["tables"][0]["runs"].as_array().unwrap().iter().rev();
        assert!(!sandbox.select(table, "id").is_empty());
        for run in runs.filter(|run| run["status"] == "applied") {
            sandbox.json(&["revert", &dictionary, "--run", run["run_id"].as_str().unwrap()], 0);
        }
        assert_eq!(sandbox.select(table, "id"), [""; 0], "{table}");
        assert_eq!(sandbox.json(&["apply", &dictionary], 0)["tables"][0]["status"], "unchanged");
    }
    assert_eq!(sandbox.select("events_quarantine", "_row"), [""; 0]);
}

#[test]
fn a_revert_is_refused_if_a_later_run_has_an_incomplete_key_log() {
    let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(0));
    sandbox.define(
        "t",
        &json!({"table": {"write_mode": "merge"}, "columns": {"k": {"data_type": "int", "key": true}}}),
    );
    sandbox.write("in/t/1.csv", "k\n1\n2\n3\n");
    let first = load(&sandbox, random);
    sandbox.write("in/t/2.csv", "k\n1\n2\n");
    load(&sandbox, random);
    let (path, key_log) =
        sandbox.lake().into_iter().find(|(path, _)| path.iter().any(|part| part == "traces")).unwrap();
    sandbox.write(sandbox.path("lake").join(path), &key_log[..key_log.len() / 2]);
    sandbox.run(&["revert", "d", "--run", &first]).exits(2).says("order_unknown").says("--rebuild");
}

#[test]
fn a_deleted_table_starts_over_without_quarantining_a_row_twice() {
    let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(0));
    let table = json!({"on_invalid_row": "QUARANTINE"});
    sandbox.define("t", &json!({"table": table, "columns": {"k": {"data_type": "int"}}}));
    sandbox.write("in/t/1.csv", "k\n1\nx\n");
    load(&sandbox, random);
    std::fs::remove_dir_all(sandbox.table_path("t")).unwrap();
    load(&sandbox, random);
    assert_eq!(sandbox.select("t_quarantine", "_source_line, _status"), ["3 | open"]);
}
