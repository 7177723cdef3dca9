//! The downstream columns and consumers that a plan names.

use serde_json::{Value, json};

use crate::lineage::shop;
use crate::support::Sandbox;

/// What the plan of `orders` affects, as `table.column<through` and the consumers' names.
fn affected(sandbox: &Sandbox, args: &[&str]) -> Vec<String> {
    let json = sandbox.json(&[&["plan"], args].concat(), 0);
    let orders =
        json["tables"].as_array().unwrap().iter().find(|entry| entry["table"] == "main.s.orders").unwrap();
    let text = |value: &Value| value.as_str().unwrap_or("*").replace("main.s.", "");
    let column = |one: &Value| {
        format!("{}.{}<{}", text(&one["table"]), text(&one["column"]), text(&one["through"][0]))
    };
    let columns = orders["affected_columns"].as_array().unwrap().iter().map(column);
    columns
        .chain(orders["affected_consumers"].as_array().unwrap().iter().map(|one| text(&one["name"])))
        .collect()
}

fn with_base() -> Sandbox {
    let sandbox = shop();
    sandbox.copy(&sandbox.path("d"), ".base/d");
    sandbox
}

#[test]
fn a_change_affects_what_depends_on_its_column_and_nothing_else() {
    let revenue = |through| vec![format!("totals.revenue<{through}"), "Revenue".to_owned()];
    for (patch, expected) in [
        (json!({"columns": {"qty": {"data_type": "smallint"}}}), revenue("qty")),
        (json!({"columns": {"total": {"transform_expr": "qty + price"}}}), revenue("total")),
        (json!({"columns": {"total": null}}), revenue("total")),
        (
            json!({"columns": {"total": {"target_column": "gross", "renamed_from": "total"}}}),
            revenue("total"),
        ),
        (
            json!({"columns": {"who": {"aliases": ["person"]}}}),
            vec!["totals.*<who".to_owned(), "Revenue".to_owned()],
        ),
        (json!({"quality_rules": {"some": {"expr": "qty > 1"}}}), vec!["Revenue".to_owned()]),
        (json!({"columns": {"day": {"format": "yyyy-MM-dd"}, "more": {"data_type": "int"}}}), vec![]),
        (json!({"table": {"description": "Orders.", "owner": "finance"}}), vec![]),
    ] {
        let sandbox = with_base();
        sandbox.define("orders", &patch);
        assert_eq!(affected(&sandbox, &["d/orders.yaml", "--base", ".base"]), expected, "{patch}");
    }
}

#[test]
fn a_table_that_is_gone_affects_all_that_read_it() {
    let sandbox = with_base();
    std::fs::remove_file(sandbox.path("d/orders.yaml")).unwrap();
    assert_eq!(
        affected(&sandbox, &["d", "--base", ".base"]),
        ["totals.*<who", "totals.revenue<price", "Revenue"]
    );
}

#[test]
fn a_plan_against_the_lake_names_them_in_every_format() {
    let sandbox = shop();
    sandbox.run(&["apply", "d"]).exits(0);
    assert_eq!(affected(&sandbox, &["d"]), [""; 0]);
    sandbox.define("orders", &json!({"columns": {"total": {"data_type": "bigint"}}}));
    sandbox
        .run(&["plan", "d"])
        .exits(0)
        .says("main.s.totals.revenue  from total")
        .says("Revenue  dashboard of cfo");
    sandbox
        .run(&["plan", "d", "--format", "markdown"])
        .exits(0)
        .says("**Affected consumers:**\n\n- `Revenue` dashboard of cfo");
}

#[test]
fn a_change_that_breaks_a_query_fails_the_plan() {
    let sandbox = with_base();
    let query = "select 'a' city, 1 revenue, total as unused from s.orders";
    sandbox.define("totals", &json!({"source": {"query": query}}));
    sandbox.define("orders", &json!({"columns": {"total": null}}));
    sandbox.run(&["plan", "d", "--offline", "--base", ".base/d"]).exits(2).says("unknown column `total`");
    let alone = ["d/orders.yaml", "--offline", "--base", ".base/d"];
    assert_eq!(affected(&sandbox, &alone), ["totals.*<total", "Revenue"]);
}
