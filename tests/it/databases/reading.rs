//! Reading from a database, and the diagnostics when that fails.

use serde_json::json;

use super::{apply, define, execute};
use crate::support::Sandbox;

#[test]
fn a_mistyped_cell_is_an_invalid_row() {
    let sandbox = Sandbox::new();
    execute(
        &sandbox,
        "CREATE TABLE o (n INTEGER, price DECIMAL(9,2), day DATE, name TEXT, bytes BLOB);
         INSERT INTO o VALUES (1, 0.1 + 0.2, '2024-01-31', 7, x'00ff'), (NULL, 5, NULL, '', 'text');
         INSERT INTO o (n) VALUES ('abc'), (1.5), (''), ('1,000.0');
         INSERT INTO o (price) VALUES (0.001); INSERT INTO o (day) VALUES (''), (1700000000);
         INSERT INTO o (name) VALUES (x'41'), (CAST(x'ff' AS TEXT))",
    );
    let types =
        [("n", "int"), ("price", "decimal(9,2)"), ("day", "date"), ("name", "string"), ("bytes", "binary")];
    define(
        &sandbox,
        "overwrite",
        &types.map(|(name, kind)| (name, json!({"data_type": kind}))).into_iter().collect(),
    );
    assert_eq!(apply(&sandbox, &[]), json!({"read": 11, "inserted": 2, "quarantined": 9}));
    let rows = sandbox.select("t", "n, price, day, name, encode(bytes, 'hex')");
    assert_eq!(rows, ["1 | 0.30 | 2024-01-31 | 7 | 00ff", r#"NULL | 5.00 | NULL | "" | 74657874"#]);
    assert!(sandbox.select("t_quarantine", "_row").iter().any(|row| row.starts_with(r#"{"n":1.5,"#)));
}

#[test]
fn a_query_may_attach_files_but_never_writes() {
    let sandbox = Sandbox::new();
    let other = sandbox.path("other.db");
    execute(
        &sandbox,
        &format!(
            "CREATE TABLE o (k); INSERT INTO o VALUES (1); ATTACH {other:?} AS x; CREATE TABLE x.o AS SELECT 2 AS k"
        ),
    );
    define(&sandbox, "overwrite", &json!({"k": {"data_type": "int"}}));
    let query = |sql: &str| sandbox.define("t", &json!({"source": {"table": null, "query": sql}}));
    query("ATTACH 'other.db' AS x; SELECT k FROM o UNION ALL SELECT k FROM x.o;");
    apply(&sandbox, &[]);
    assert_eq!(sandbox.select("t", "k, _source_file"), ["1 | shop.db#query", "2 | shop.db#query"]);
    for sql in
        ["DELETE FROM o RETURNING k", "SELECT 1 AS k; DROP TABLE o", "VACUUM INTO 'copy.db'", "SELEC k"]
    {
        query(sql);
        sandbox.run(&["apply", "d"]).exits(2).says("invalid_query");
    }
    query("ATTACH 'none.db' AS x; SELECT k FROM o");
    sandbox.run(&["apply", "d"]).exits(3).says("none.db");
    assert!(!sandbox.path("none.db").exists() && !sandbox.path("copy.db").exists());
}

#[test]
fn a_missing_file_table_or_column_is_named() {
    let sandbox = Sandbox::new();
    define(&sandbox, "overwrite", &json!({"k": {"data_type": "int"}}));
    sandbox.run(&["apply", "d"]).exits(3).says("shop.db");
    sandbox.write("shop.db", "k\n1\n".repeat(100));
    sandbox.run(&["apply", "d"]).exits(3).says("not a database");
    sandbox.write("shop.db", "");
    sandbox.run(&["apply", "d"]).exits(3).says("no such table");
    execute(&sandbox, "CREATE TABLE o (other)");
    sandbox.run(&["apply", "d"]).exits(1).says("lacks the column `k`");
}

#[test]
fn validate_needs_no_database_and_shows_no_password() {
    let sandbox = Sandbox::new();
    let (int, version) = (json!({"data_type": "int"}), json!({"v": {"delta_column": true}}));
    define(&sandbox, "append", &json!({"k": int, "v": int}));
    sandbox.run(&["validate", "d"]).exits(0).says("appends all the database's rows again");
    for (patch, said) in [
        (json!({"source": {"lookback": 5}}), "no watermark"),
        (json!({"columns": version}), "needs a key"),
        (json!({"columns": {"k": {"key": true}}, "source": {"lookback": "1 day"}}), "`lookback` is a time"),
        (json!({"source": {"lookback": null, "table": null}}), "by `table` or by `query`"),
        (
            json!({"source": {"table": "o", "database": "oracle://me:hunter2@db/x"}}),
            "not the URL of a supported database",
        ),
    ] {
        sandbox.define("t", &patch);
        assert!(!sandbox.run(&["validate", "d"]).exits(2).says(said).stderr.contains("hunter2"));
    }
    sandbox.define("t", &json!({"source": {"database": "postgres://me:hunter2@127.0.0.1:1/x"}}));
    let plan = sandbox.json(&["plan", "d", "--offline"], 0).to_string();
    assert!(
        plan.contains("password_in_file") && plan.contains("127.0.0.1") && !plan.contains("hunter2"),
        "{plan}"
    );
    sandbox.define("t", &json!({"source": {"database": "shop"}}));
    sandbox.run(&["apply", "d"]).exits(2).says("unknown connection `shop`");
}
