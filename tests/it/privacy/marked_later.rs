//! What earlier runs have stored of a column that becomes sensitive.

use serde_json::json;

use super::{apply, columns, metadata_containing, mode, rule, table};
use crate::support::Sandbox;

const MARK: &str = "zq7x";
const VACUUM_ALL: [&str; 5] = ["vacuum", "d", "--retain", "0s", "--force"];

/// A project in which `t` and its downstream table `u` have the values of `pin` in samples, a rejected run, statistics
/// and checkpoints.
fn exposed(pin: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut settings = mode("merge");
    settings["table_properties"] = json!({"delta.checkpointInterval": "2"});
    let own = columns(&["k: int key", pin, "amount: decimal(38,0)"]);
    sandbox
        .define("t", &json!({"table": settings, "columns": own, "quality_rules": rule("pin = ''", "WARN")}));
    let own = columns(&["k: int key", "pin: string"]);
    sandbox.define("u", &json!({"table": settings, "source": table("t"), "columns": own, "quality_rules": rule("k < 0", "WARN")}));
    for file in 1..4 {
        sandbox.write(
            format!("in/t/{file}.csv"),
            format!("k,pin,amount\n{file},{MARK}{file},{}\n", "9".repeat(30)),
        );
        apply(&sandbox);
    }
    sandbox.write("in/t/bad.csv", format!("k,pin,amount\nx,{MARK},1\n"));
    sandbox.run(&["apply", "d"]).exits(1);
    sandbox.remove("in/t/bad.csv");
    sandbox
}

#[test]
fn its_values_leave_the_records_at_once_and_the_log_with_vacuum() {
    let sandbox = exposed("pin: string");
    let rows = sandbox.select("t", "k, pin");
    sandbox.define("t", &json!({"columns": {"pin": {"sensitive": true}}}));
    sandbox
        .run(&["plan", "d"])
        .exits(0)
        .says("hide the values of `pin`, which is sensitive as `main.s.t.pin` is");
    apply(&sandbox);
    let left = metadata_containing(&sandbox, MARK);
    assert!(!left.is_empty() && left.iter().all(|path| path.contains("_delta_log")), "{left:?}");

    // Within the retention period, every version is kept.
    sandbox.run(&["vacuum", "d"]).exits(0);
    assert_eq!(metadata_containing(&sandbox, MARK), left);
    let before = sandbox.lake();
    sandbox.run(&[&VACUUM_ALL[..], &["--dry-run"]].concat()).exits(0).says("_delta_log");
    assert!(sandbox.lake() == before);
    sandbox.run(&VACUUM_ALL).exits(0);
    assert_eq!(metadata_containing(&sandbox, MARK), [""; 0]);
    assert_eq!((sandbox.select("t", "k, pin"), sandbox.select("u", "k, pin")), (rows.clone(), rows));
    assert!(
        !metadata_containing(&sandbox, &"9".repeat(30)).is_empty(),
        "the other columns keep their statistics"
    );
    assert_eq!(sandbox.json(&VACUUM_ALL, 0)["tables"][0]["status"], "unchanged");

    sandbox.write("in/t/4.csv", format!("k,pin,amount\n1,{MARK}4,1\n"));
    let run = apply(&sandbox)["tables"][0]["run_id"].as_str().unwrap().to_owned();
    sandbox.run(&["revert", "d", "--run", &run]).exits(0);
    assert_eq!(sandbox.json(&["history", "d/t.yaml"], 0)["tables"][0]["runs"].as_array().unwrap().len(), 7);
    assert_eq!(metadata_containing(&sandbox, MARK), [""; 0]);
}

#[test]
fn also_under_an_earlier_name_and_as_a_partition() {
    let sandbox = exposed("pin: string partition");
    sandbox.remove("d/u.yaml");
    sandbox.remove("lake/main/s/u");
    let renamed = json!({"target_column": "code", "renamed_from": "pin"});
    sandbox.define("t", &json!({"columns": {"pin": renamed}, "quality_rules": null}));
    sandbox.run(&["apply", "d", "--migrate"]).exits(0);
    sandbox.define("t", &json!({"columns": {"pin": {"sensitive": true, "renamed_from": null}}}));
    sandbox.run(&["apply", "d"]).exits(2).says("partition: bucket(16)");
    sandbox.define("t", &json!({"columns": {"pin": {"partition": "bucket(16)"}}}));
    sandbox.run(&["apply", "d", "--migrate"]).exits(0);
    sandbox.run(&VACUUM_ALL).exits(0);
    assert_eq!(metadata_containing(&sandbox, MARK), [""; 0]);
    assert_eq!(sandbox.select("t", "code").len(), 3);
}

#[test]
fn a_message_that_quoted_its_value_is_masked_and_passes_the_mark_on() {
    let sandbox = Sandbox::new();
    let settings = json!({"on_invalid_row": "QUARANTINE"});
    sandbox.define("t", &json!({"table": settings, "columns": columns(&["pin: int"])}));
    sandbox.write("in/t/1.csv", format!("pin\n{}\n", MARK.repeat(40)));
    apply(&sandbox);
    sandbox.run(&["quarantine", "list", "d/t.yaml", "--format", "json"]).exits(0).says(MARK);
    sandbox.define("t", &json!({"columns": {"pin": {"sensitive": true}}}));
    let source = super::query("SELECT _messages[1] AS why FROM s.t_quarantine");
    sandbox.define("u", &json!({"table": mode("overwrite"), "source": source, "columns": columns(&["why: string"]), "quality_rules": rule("why = ''", "WARN")}));
    assert!(!apply(&sandbox).to_string().contains(MARK));
    assert!(!sandbox.json(&["quarantine", "list", "d/t.yaml"], 0).to_string().contains(MARK));
}

#[test]
fn a_reader_does_not_take_a_damaged_record_for_one_without_marks() {
    let sandbox = exposed("pin: string");
    sandbox.lake().into_keys().filter(|path| path.to_string_lossy().contains("s/t/_ingestia/runs")).for_each(
        |path| {
            sandbox.write(std::path::Path::new("lake").join(path), "{");
        },
    );
    sandbox.run(&["apply", "d/u.yaml"]).exits(3).says("damaged_record");
}
