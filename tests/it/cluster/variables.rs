//! A job can read only the environment variables that an executor's operator allows.

use serde_json::json;

use super::{assert_no_work, project};
use crate::support::{Cluster, Output, Sandbox};

const VALUE: &str = "hunter2";

/// Starts a cluster whose one executor has the variable `SHOP_NAME`, and allows `pattern`.
fn allowing(pattern: &str) -> Cluster {
    let mut cluster = Cluster::empty();
    cluster.join(|command| _ = command.env("SHOP_NAME", VALUE).args(["--allow-env", pattern]));
    cluster
}

fn apply(sandbox: &Sandbox, cluster: &Cluster) -> Output {
    Output::of(sandbox.command(&["apply", "d", "--cluster", &cluster.url]).env("SHOP_NAME", VALUE))
}

#[test]
fn each_way_to_name_a_variable_needs_the_operators_consent() {
    let (strict, lenient) = (allowing("SHOP"), allowing("SHOP_*"));
    let files = Sandbox::new();
    for file in ["shop.db", &format!("{VALUE}.db")] {
        let file = rusqlite::Connection::open(files.path(file)).unwrap();
        file.execute_batch("CREATE TABLE t (k INT); INSERT INTO t VALUES (1), (2)").unwrap();
    }
    let database = |file: &str, query: &str| {
        let source = json!({"path": null, "database": format!("sqlite://{}", files.path(file).display()), "query": query});
        json!({"source": source, "columns": {"k": {"data_type": "int"}}})
    };
    let rule = json!({"type": "expression", "expr": "length(secret('SHOP_NAME')) > k"});
    for table in [
        json!({"columns": {"h": {"data_type": "string", "transform_expr": "md5(concat(secret('SHOP_NAME'), k))"}}}),
        json!({"columns": {"k": {"data_type": "int"}}, "quality_rules": {"r": rule}}),
        database("${SHOP_NAME}.db", "SELECT k FROM t"),
        database("%24%7BSHOP_NAME%7D.db", "SELECT k FROM t"),
        database("shop.db", "ATTACH '${SHOP_NAME}.db' AS o; SELECT k FROM o.t"),
    ] {
        let sandbox = project();
        sandbox.define("t", &table);
        let output =
            apply(&sandbox, &strict).exits(2).says("on the executor").says("`--allow-env SHOP_NAME`");
        assert!(!output.text().contains(VALUE), "{}", output.text());
        assert_no_work(&strict, &sandbox);
        apply(&sandbox, &lenient).exits(0);
        assert_eq!(sandbox.select("t", "count(*)"), ["2"]);
    }
}

#[test]
fn the_variables_in_the_paths_of_sources_and_tables_are_the_drivers() {
    let (sandbox, cluster) = (project(), allowing("SHOP"));
    sandbox.write(format!("{VALUE}/1.csv"), "k\n1\n");
    let (source, table) = (json!({"path": "../${SHOP_NAME}"}), json!({"location": "${SHOP_NAME}"}));
    sandbox.define("t", &json!({"table": table, "source": source, "columns": {"k": {"data_type": "int"}}}));
    apply(&sandbox, &cluster).exits(0).says("on the cluster");
    assert!(sandbox.path(format!("lake/{VALUE}/_delta_log")).is_dir());
}
