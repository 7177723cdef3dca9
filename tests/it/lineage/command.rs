//! `ingestia lineage`, and the keys that feed it.

use serde_json::{Value, json};

use super::{each, real, shop};
use crate::support::Sandbox;

#[track_caller]
fn printed(sandbox: &Sandbox, args: &[&str]) -> String {
    let output = sandbox.run(&[&["lineage"], args].concat()).exits(0);
    assert_eq!(output.stderr, "");
    output.stdout
}

fn column<'a>(json: &'a Value, table: &str, name: &str) -> &'a Value {
    let table = json["tables"].as_array().unwrap().iter().find(|entry| entry["table"] == table).unwrap();
    table["columns"].as_array().unwrap().iter().find(|column| column["name"] == name).unwrap()
}

#[test]
fn a_project_is_a_forest_from_its_sources_on() {
    let sandbox = shop();
    insta::assert_snapshot!(printed(&sandbox, &["d"]), @r"
    in/people  (files)
    └─ main.s.people
       ├─ main.s.totals
       │  └─ Revenue  (dashboard)
       └─ main.s.orders  (foreign key)

    in/orders/*.csv  (files)
    └─ main.s.orders
       └─ main.s.totals  (see above)
    ");
    assert!(!sandbox.path("lake").exists());
}

#[test]
fn one_dictionary_is_shown_among_the_others_of_its_project() {
    insta::assert_snapshot!(printed(&shop(), &["d/orders.yaml", "--lake", "elsewhere"]), @r"
    main.s.orders

      Upstream
      ├─ in/orders/*.csv  (files)
      └─ main.s.people  (foreign key)

      Downstream
      └─ main.s.totals
         └─ Revenue  (dashboard)
    ");
}

#[test]
fn a_column_is_traced_both_ways() {
    let sandbox = shop();
    insta::assert_snapshot!(printed(&sandbox, &["d", "--column", "orders.PRICE"]), @r"
    main.s.orders.price

      Upstream
      └─ in/orders/*.csv: Price  (files)

      Downstream
      └─ main.s.orders.total = qty * price
         └─ main.s.totals.revenue = sum(o.total)
            └─ Revenue  (dashboard)
    ");
    let key = printed(&sandbox, &["d", "--table", "people", "--column", "id", "--downstream"]);
    assert!(
        key.contains("main.s.totals  (all rows: join)")
            && key.contains("Revenue")
            && !key.contains("Upstream"),
        "{key}"
    );
    let near = printed(&sandbox, &["d", "--column", "revenue", "--upstream", "--depth", "1"]);
    assert!(near.contains("orders.total") && !near.contains("orders.qty"), "{near}");
}

#[test]
fn json_names_datasets_as_events_do() {
    let sandbox = shop();
    let json = sandbox.json(&["lineage", "d"], 0);
    let helper = column(&json, "main.s.orders", "_partition_day");
    assert_eq!(
        (&helper["expression"], each(&helper["inputs"], "field")),
        (&json!("month(day)"), vec!["day".to_owned()])
    );
    let total = &column(&json, "main.s.orders", "total")["inputs"];
    assert_eq!(each(total, "field"), ["Price", "qty"]);
    assert_eq!(total[0]["name"], real(&sandbox, "in/orders"));
    let expected = json!([{
        "namespace": "file", "name": real(&sandbox, "lake/main/s/orders"), "field": "total",
        "type": "DIRECT", "subtype": "AGGREGATION", "masking": false,
    }]);
    assert_eq!(column(&json, "main.s.totals", "revenue")["inputs"], expected);
    let label = |id: &Value| json["nodes"][id.as_u64().unwrap() as usize]["label"].as_str().unwrap();
    let edges =
        json["edges"].as_array().unwrap().iter().map(|edge| (label(&edge["from"]), label(&edge["to"])));
    assert_eq!(edges.filter(|edge| *edge == ("main.s.totals", "Revenue")).count(), 1);
}

#[test]
fn a_table_is_one_dataset_by_its_name_or_its_folder() {
    let sandbox = shop();
    let copy = |source| json!({"table": {"write_mode": "overwrite"}, "source": source, "columns": {"CITY": {"data_type": "string"}}});
    sandbox.define("by_path", &copy(json!({"path": "../lake/main/s/people"})));
    sandbox.define("by_name", &copy(json!({"path": null, "table": "s.people"})));
    sandbox.define(
        "held",
        &json!({
            "table": {"write_mode": "overwrite"},
            "source": {"path": null, "query": "select _row as body from s.orders_quarantine"},
            "columns": {"body": {"data_type": "string"}},
        }),
    );
    let tree = printed(&sandbox, &["d", "--column", "people.city", "--downstream"]);
    assert!(tree.contains("main.s.by_path.CITY") && tree.contains("main.s.by_name.CITY"), "{tree}");
    let tree = printed(&sandbox, &["d/held.yaml", "--upstream"]);
    assert!(tree.contains("main.s.orders_quarantine\n     └─ main.s.orders\n"), "{tree}");
}

#[test]
fn mermaid_keeps_names_as_text() {
    let sandbox = shop();
    sandbox.define("totals", &json!({"table": {"consumers": ["a\"] --> <b>\u{1b}"]}}));
    insta::assert_snapshot!(printed(&sandbox, &["d", "--column", "revenue", "--depth", "1", "--mermaid"]), @r##"
    flowchart LR
      n2(["dashboard: a#34;#93; --#62; #60;b#62;#92;u#123;1b#125;"])
      subgraph t0 ["main.s.totals"]
        n0["revenue"]
      end
      subgraph t1 ["main.s.orders"]
        n1["total"]
      end
      n1 --> n0
      n0 --> n2
      style n0 stroke-width:3px
    "##);
    assert!(printed(&sandbox, &["d", "--format", "markdown"]).starts_with("```mermaid\nflowchart LR\n"));
    assert!(!printed(&sandbox, &["d"]).contains('\u{1b}'));
}

#[test]
fn a_name_that_is_unknown_or_ambiguous_is_refused_with_a_hint() {
    let sandbox = shop();
    for (flag, name, words) in [
        ("--table", "ordrs", "did you mean `orders`?"),
        ("--column", "orders.totl", "did you mean `total`?"),
        ("--column", "city", "give --table `main.s.people` or `main.s.totals`"),
    ] {
        sandbox.run(&["lineage", "d", flag, name]).exits(2).says(words);
    }
}

#[test]
fn an_unset_variable_leaves_its_source_out_with_a_note() {
    let sandbox = shop();
    sandbox.write("ingestia.yaml", "lake: ${NO_SUCH_LAKE}\n");
    sandbox.define("people", &json!({"source": {"path": "${NO_SUCH_FOLDER}/people"}}));
    let output =
        sandbox.run(&["lineage", "d", "--column", "totals.city"]).exits(0).says("NO_SUCH_FOLDER is not set");
    assert!(
        output.stdout.contains("main.s.people.city") && !output.stdout.contains("files"),
        "{}",
        output.stdout
    );
}

#[test]
fn owner_tags_and_consumers_are_checked_and_change_no_run() {
    let sandbox = shop();
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox.define("totals", &json!({"table": {"owner": "cfo", "tags": ["gold"], "consumers": ["Export"]}}));
    assert_eq!(each(&sandbox.json(&["apply", "d"], 0)["tables"], "status"), ["unchanged"; 3]);
    for (consumers, words) in [
        (json!([{"name": "a", "columns": ["revenu"]}]), "did you mean `revenue`?"),
        (json!([{"name": "a", "url": "javascript://x/%0Aalert(1)"}]), "`url` is not a web address"),
        (json!([{"name": "a", "url": "https://me:hunter2@bi.example/a"}]), "holds credentials"),
        (json!([{"name": "a", "type": "dashbord"}]), "did you mean `dashboard`?"),
        (json!([{"type": "pipeline"}]), "lacks the key `name`"),
        (json!(["a", {"name": "a"}]), "`a` is listed twice"),
    ] {
        sandbox.define("totals", &json!({"table": {"consumers": consumers}}));
        assert!(!sandbox.run(&["validate", "d"]).exits(2).says(words).text().contains("hunter2"));
    }
}
