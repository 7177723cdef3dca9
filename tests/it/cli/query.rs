//! `ingestia query`.

use serde_json::{Value, json};

use super::project;
use crate::support::Sandbox;

fn loaded() -> Sandbox {
    let sandbox = project("1,a\n2,\n0,held\n");
    let columns = json!({"n": {"target_column": "PartNo", "data_type": "int"}, "s": {"data_type": "string"}});
    let table = json!({"catalog": "Other", "schema": "Sales"});
    sandbox.define("Parts", &json!({"table": table, "source": {"path": "../in/t"}, "columns": columns}));
    sandbox.json(&["apply", "d"], 0);
    sandbox
}

#[track_caller]
fn rows(sandbox: &Sandbox, sql: &str) -> Value {
    sandbox.json(&["query", sql], 0)["rows"].take()
}

#[test]
fn tables_are_found_by_each_form_of_their_name() {
    let sandbox = loaded();
    for name in ["main.s.t", "s.t", "t", "MAIN.S.T", "\"s\".`t`"] {
        assert_eq!(rows(&sandbox, &format!("SELECT sum(n) AS n FROM {name};")), json!([{"n": 3}]));
    }
    assert_eq!(
        rows(&sandbox, "SELECT _violations FROM s.t_quarantine"),
        json!([{"_violations": ["positive"]}])
    );
    let names: Vec<_> =
        rows(&sandbox, "show tables").as_array().unwrap().iter().map(|r| r["name"].clone()).collect();
    assert_eq!(names, ["Parts", "t", "t_quarantine"]);
    sandbox.run(&["query", "DESCRIBE t"]).exits(0).says("_batch_id");
}

#[test]
fn unquoted_names_match_in_any_letter_case() {
    let sandbox = loaded();
    let sql = "WITH Big AS (SELECT partno FROM other.sales.parts WHERE PARTNO > 1)
               SELECT B.PartNo, T.N AS Same FROM big b JOIN s.t ON b.\"PartNo\" = t.n ORDER BY same";
    assert_eq!(rows(&sandbox, sql), json!([{"PartNo": 2, "Same": 2}]));
}

#[test]
fn json_keeps_every_digit_and_every_column() {
    let sql = "SELECT 9007199254740993 AS big, CAST('12345678901234567890.10' AS DECIMAL(22,2)) AS exact,
               CAST('NaN' AS DOUBLE) AS nan, 0.5 AS half, NULL AS nothing, MAP {1: 2} AS map, a.value, b.value
               FROM range(1) a, range(1, 2) b";
    let output = Sandbox::new().run(&["query", sql, "--format", "json"]).exits(0);
    output.json();
    output.says(
        r#"[{"big":9007199254740993,"exact":12345678901234567890.10,"nan":"NaN","half":0.5,"nothing":null,"map":"{1: 2}","value":0,"value:2":1}]"#,
    );
}

#[test]
fn text_is_an_aligned_grid() {
    let output = loaded().run(&["query", "SELECT n * 50 AS n, s FROM t ORDER BY n"]).exits(0);
    assert_eq!(output.stdout, "   n │ s\n─────┼──────\n  50 │ a\n 100 │ NULL\n(2 rows)\n");
}

#[test]
fn nothing_can_be_written_and_no_file_read() {
    let sandbox = loaded();
    let before = sandbox.lake();
    for sql in [
        "INSERT INTO s.t SELECT * FROM s.t",
        "WITH a AS (SELECT * FROM s.t) INSERT INTO s.t SELECT * FROM a",
        "DELETE FROM s.t",
        "DROP TABLE s.t",
        "SELECT * INTO copied FROM s.t",
        "COPY (SELECT 1) TO 'lake/out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'lake/out.csv'",
        "CREATE EXTERNAL TABLE x STORED AS CSV LOCATION 'in/t/1.csv'",
        "SET datafusion.execution.batch_size = 1",
        "SELECT * FROM 'in/t/1.csv'",
        "SELECT 1; DELETE FROM s.t",
        "",
    ] {
        sandbox.json(&["query", sql], 2);
    }
    assert!(sandbox.lake() == before);
}

#[test]
fn errors_suggest_a_fix() {
    let sandbox = loaded();
    let long = format!("SELECT 1{}", " + n".repeat(300));
    let unions = format!("SELECT 1{}", " UNION SELECT 1".repeat(300));
    let deep = format!("SELECT {}1{}", "(".repeat(2_000), ")".repeat(2_000));
    for (sql, fix) in [
        ("SELECT * FROM s.prats", "did you mean `Other.Sales.Parts`?"),
        ("SELECT part_no FROM parts", "did you mean `PartNo`?"),
        ("SELECT * FORM t", "Column: 10"),
        ("SELECT n / (n - n) FROM t", "zero"),
        (&long, "more than 256"),
        (&unions, "more than 256"),
        (&deep, "nested too deeply"),
    ] {
        // An error after the first rows still leaves one complete JSON object.
        let json = sandbox.json(&["query", sql], 2);
        assert!(json["diagnostics"].to_string().contains(fix), "{json}");
    }
    Sandbox::new().run(&["query", "SELECT * FROM t"]).exits(2).says("--lake");
}

#[test]
fn a_damaged_table_fails_only_the_queries_that_read_it() {
    let sandbox = loaded();
    let in_t = |path: &&std::path::PathBuf| path.parent().is_some_and(|folder| folder.ends_with("s/t"));
    for path in sandbox.lake().keys().filter(in_t) {
        std::fs::remove_file(sandbox.path("lake").join(path)).unwrap();
    }
    sandbox.json(&["query", "SELECT * FROM t"], 3);
    sandbox.write("lake/main/s/t/_delta_log/00000000000000000000.json", "not JSON");
    sandbox.json(&["query", "SELECT * FROM t"], 3);
    assert_eq!(rows(&sandbox, "SELECT count(*) AS n FROM parts"), json!([{"n": 3}]));
}
