//! Arguments and exit statuses.

use serde_json::{Value, json};

use super::project;
use crate::support::{Sandbox, repository};

#[test]
fn bad_usage_exits_2_in_either_format_and_loads_nothing() {
    let sandbox = project("1,a\n");
    for (line, named) in [
        ("aply d", "apply"),
        ("apply", "PATH"),
        ("apply d --dryrun", "--dry-run"),
        ("apply nowhere.yaml", "nowhere.yaml"),
        ("apply d --threads 0", "--threads"),
        ("apply d --threads 99999", "1024"),
        ("apply d --memory-limit lots", "2GB"),
        ("apply d --memory-limit 0", "2GB"),
        ("apply d --memory-limit 99999999999TB", "2GB"),
        ("apply d --as-of 01/02/2024", "2024-03-09"),
        ("apply d --as-of 24-01-02", "2024-03-09"),
        ("apply d --as-of 2024-01-02T00:00:00.0000001Z", "microseconds"),
        ("apply d --lake=", "--lake"),
        ("vacuum d --retain 7", "7d"),
        ("plan d --offline --source in", "--source"),
    ] {
        let words: Vec<_> = line.split(' ').collect();
        assert_eq!(sandbox.run(&words).exits(2).says(named).stdout, "", "{line}");
        let json = sandbox.json(&words, 2);
        assert!(
            json["diagnostics"][0]["level"] == "error" && json.to_string().contains(named),
            "{line}: {json}"
        );
    }
    sandbox.run(&["--format=json", "apply"]).exits(2).json();
    sandbox.run(&["--format", "json"]).exits(2).json();
    sandbox.run(&[]).exits(2).says("Usage:");
    assert!(sandbox.lake().is_empty());
}

#[test]
fn flags_take_their_usual_spellings() {
    let sandbox = project("1,a\n");
    for flag in [
        "--memory-limit=1.5GB",
        "--memory-limit=512 MiB",
        "--memory-limit=2g",
        "--as-of=2024-01-02 03:04:05",
        "--as-of=2024-01-02T03:04:05.5-08:00",
        "--threads=3",
    ] {
        assert_eq!(sandbox.json(&["apply", "d", "--dry-run", flag], 0)["tables"][0]["status"], "applied");
    }
}

#[test]
fn source_is_for_one_table() {
    let sandbox = project("1,a\n");
    sandbox.define("u", &json!({"columns": {"n": {"data_type": "int"}}}));
    for command in ["apply", "plan"] {
        sandbox.run(&[command, "d", "--source", "in/t"]).exits(2).says("one table");
    }
    assert!(sandbox.lake().is_empty());
}

#[test]
fn the_worst_table_decides_the_exit_status() {
    let sandbox = project("0,a\n");
    let apply = ["apply", "d", "--strict", "--dry-run"];
    sandbox.json(&apply, 4);
    sandbox.define("a_rejected", &json!({"columns": {"n": {"data_type": "int"}}}));
    sandbox.write("in/a_rejected/1.csv", "n\nx\n");
    sandbox.json(&apply, 1);
    sandbox.define("b_missing", &json!({"columns": {"n": {"data_type": "int"}}}));
    let json = sandbox.json(&apply, 3);
    let statuses: Vec<_> = json["tables"].as_array().unwrap().iter().map(|table| &table["status"]).collect();
    assert_eq!(statuses, ["rejected", "failed", "applied"]);
}

#[test]
fn one_damaged_table_does_not_hide_the_others() {
    let sandbox = project("1,a\n");
    sandbox
        .define("damaged", &json!({"source": {"path": "../in/t"}, "columns": {"n": {"data_type": "int"}}}));
    sandbox.write("lake/main/s/damaged/_delta_log/00000000000000000000.json", "not JSON");
    for command in ["plan", "apply", "history", "optimize", "vacuum"] {
        let tables = sandbox.json(&[command, "d"], 3)["tables"].take();
        assert_eq!(
            (&tables[0]["status"], &tables[1]["table"]),
            (&json!("failed"), &json!("main.s.t")),
            "{command}"
        );
    }
}

#[test]
fn a_lake_that_cannot_be_written_is_an_environment_error() {
    let sandbox = project("1,a\n");
    sandbox.write("lake", "a file, not a folder");
    assert_eq!(sandbox.json(&["apply", "d"], 3)["tables"][0]["status"], "failed");
}

#[test]
fn schema_prints_the_published_files() {
    for kind in ["dictionary", "integrity", "project"] {
        let printed: Value =
            serde_json::from_str(&Sandbox::new().run(&["schema", kind]).exits(0).stdout).unwrap();
        let published = std::fs::read(repository(&format!("schemas/{kind}.schema.json"))).unwrap();
        assert_eq!(printed, serde_json::from_slice::<Value>(&published).unwrap());
    }
}

#[test]
fn help_version_and_completions() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["--help"]).exits(0).stdout.contains("Exit status"));
    sandbox.run(&["--version"]).exits(0).says(env!("CARGO_PKG_VERSION"));
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        sandbox.run(&["completions", shell]).exits(0).says("dry-run");
    }
    assert!(sandbox.json(&["completions", "bash"], 0)["script"].is_string());
}
