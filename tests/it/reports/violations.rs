//! `--report FILE.jsonl`.

use std::sync::{Arc, Once};

use ingestia::{LoadOptions, Options, Project, Status, ViolationLog};
use serde_json::{Value, json};

use super::{expression, project, read_lines, report};
use crate::support::Sandbox;

fn brief(lines: &[Value]) -> Vec<String> {
    let brief = |line: &Value| format!("{} {} {}", line["file"], line["line"], line["rule"]).replace('"', "");
    lines.iter().map(brief).collect()
}

#[test]
fn every_violation_of_every_severity_is_listed() {
    let sandbox = project("4,long\nx,a\n0,a\n");
    sandbox.write("in/2.csv", "Order No,v,more\n5,a,b\n");
    let dictionary =
        format!("{}    constraints:\n      only: {{type: structure, severity: WARN}}\n", super::DICTIONARY);
    sandbox.write("d/t.yaml", dictionary);
    report(&sandbox, &["apply", "d"], "r", &["jsonl"], 1);
    let lines = read_lines(&sandbox, "r.jsonl");
    let expected = [
        "in/1.csv 2 short",
        "in/1.csv 2 small",
        "in/1.csv 3 type:k",
        "in/1.csv 4 positive",
        "in/2.csv 2 small",
        "in/2.csv null only",
    ];
    assert_eq!(brief(&lines), expected);
    let warning = json!({
        "table": "main.s.t", "rule": "small", "severity": "WARN", "file": "in/1.csv", "line": 2,
        "message": "k < 4 must be true", "values": {"k": "4"},
    });
    assert_eq!(lines[1], warning);
}

#[test]
fn in_source_order_on_many_threads() {
    let sandbox = Sandbox::new();
    let columns = json!({"k": {"data_type": "int"}, "v": {"data_type": "string"}});
    sandbox.define("t", &json!({"columns": columns, "quality_rules": {"r": expression("k < 0", "SKIP")}}));
    let padding = "x".repeat(500);
    sandbox.write(
        "in/t/1.csv",
        (0..20_000).fold("k,v\n".to_owned(), |text, k| text + &format!("{k},{padding}\n")),
    );
    report(&sandbox, &["apply", "d", "--threads", "4"], "r", &["jsonl"], 0);
    assert!(read_lines(&sandbox, "r.jsonl").iter().map(|line| line["line"].as_u64().unwrap()).eq(2..20_002));
}

#[tokio::test(flavor = "multi_thread")]
async fn once_only_when_the_run_loses_a_race() {
    let sandbox = Arc::new(project("1,long\n"));
    sandbox.write("rival.csv", "Order No,v\n2,a\n");
    let mut load = LoadOptions::default();
    load.lake = Some(sandbox.path("lake").display().to_string());
    let project = Project::load(&[sandbox.path("d")], &load).unwrap();
    let (log, mut options) = (Arc::new(ViolationLog::new(&sandbox.path("")).unwrap()), Options::default());
    let (rival, once) = (sandbox.clone(), Once::new());
    options.violations = Some(log.clone());
    options.on_progress = Some(Arc::new(move |_| {
        once.call_once(|| drop(rival.run(&["apply", "d", "--source", "rival.csv"]).exits(0)));
    }));
    let outcome = ingestia::ingest(&project.tables()[0], &options).await;
    assert_eq!((outcome.status, outcome.version), (Status::Applied, Some(1)));
    log.write_to(&mut std::fs::File::create(sandbox.path("r.jsonl")).unwrap()).unwrap();
    assert_eq!(brief(&read_lines(&sandbox, "r.jsonl")), ["in/1.csv 2 short"]);
}
