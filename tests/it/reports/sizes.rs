//! Reports and records stay small whatever the data, and their counts exact.

use serde_json::{Map, Value, json};

use super::{expression, read, read_json, report, rule};
use crate::support::Sandbox;

/// Runs an `apply` that is rejected, checks the sizes of its reports, and returns the HTML.
fn small_reports(sandbox: &Sandbox, record_bytes: usize) -> String {
    report(sandbox, &["apply", "d"], "r", &["html", "md", "json"], 1);
    let (page, markdown) = (read(sandbox, "r.html"), read(sandbox, "r.md"));
    assert!(page.len() < 2_000_000 && markdown.len() < 65_536, "{} and {}", page.len(), markdown.len());
    assert!(page.contains("--report FILE.jsonl") && markdown.contains("--report FILE.jsonl"));
    let record: usize = sandbox.lake().values().map(Vec::len).sum();
    assert!(record < record_bytes, "{record}");
    page
}

fn failing(sandbox: &Sandbox, data_type: &str) {
    let rules = json!({"never": expression("v IS NULL", "ERROR")});
    sandbox.define("t", &json!({"columns": {"v": {"data_type": data_type}}, "quality_rules": rules}));
}

#[test]
fn with_a_million_violations_at_any_thread_count() {
    let sandbox = Sandbox::new();
    failing(&sandbox, "int");
    let value = |row: u32| if row.is_multiple_of(10) { 7 } else { 100 + row };
    sandbox.write(
        "in/t/1.csv",
        (0..1_000_000).fold("v\n".to_owned(), |text, row| text + &format!("{}\n", value(row))),
    );
    let on_three = sandbox.json(&["apply", "d", "--threads", "3", "--dry-run"], 1);
    assert!(small_reports(&sandbox, 10_000).contains("1,000,000 rows"));
    let output = read_json(&sandbox, "r.json");
    let never = rule(&output, "never");
    assert_eq!(never["commonest"], json!([{"values": {"v": "7"}, "count": 100_000, "exact": true}]));
    assert!(never["distinct"].is_null() && never == rule(&on_three, "never"));
}

#[test]
fn with_a_thousand_failing_columns() {
    let sandbox = Sandbox::new();
    let columns: Map<_, _> = (0..1000).map(|at| (format!("c{at}"), json!({"data_type": "int"}))).collect();
    let header = columns.keys().cloned().collect::<Vec<_>>().join(",");
    sandbox.define("t", &json!({"columns": Value::Object(columns)}));
    let row = vec!["<".repeat(40); 1000].join(",");
    sandbox.write("in/t/1.csv", format!("{header}\n{}", format!("{row}\n").repeat(3)));
    assert!(small_reports(&sandbox, 1_000_000).contains("type:c999"));
}

#[test]
fn with_many_files_and_huge_cells() {
    let sandbox = Sandbox::new();
    failing(&sandbox, "string");
    (0..1200).for_each(|file| sandbox.write(format!("in/t/{file}.csv"), format!("v\n{file}\n")));
    let cell = "<".repeat(1 << 20);
    sandbox.write("in/t/0.csv", format!("v\n{cell}a\n{cell}b\n{cell}b\n"));
    assert!(small_reports(&sandbox, 300_000).contains("200 more files"));
    // The two values differ only beyond what is shown.
    assert_eq!(rule(&read_json(&sandbox, "r.json"), "never")["commonest"][0]["count"], 2);
}
