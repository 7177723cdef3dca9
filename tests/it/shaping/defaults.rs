//! `defaults` in the project file.

use serde_json::json;

use super::apply;
use crate::support::Sandbox;

const PROJECT: &str = "\
lake: lake
defaults:
  - table: {schema: other, write_mode: overwrite, table_properties: {team: a, tier: low}}
  - folder: d/raw
    table: {schema: s, write_mode: append, container: raw}
  - container: raw
    source: {null_values: [NA], order: path}
";

fn project(own: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ingestia.yaml", PROJECT);
    let columns = "columns: {k: {data_type: int}, v: {data_type: string}}";
    sandbox.write("d/raw/t.yaml", format!("data_dictionary:\n  t:\n    {own}\n    {columns}\n"));
    sandbox.write("in/1.csv", "k,v\n1,NA\n");
    sandbox
}

#[test]
fn a_dictionary_inherits_the_keys_that_it_lacks_and_plan_lists_them() {
    let sandbox = project("source: {path: ../../in/1.csv}\n    table: {table_properties: {tier: top}}");
    let plan = sandbox.json(&["plan", "d"], 0);
    let keys = ["source.null_values", "source.order", "table.schema", "table.write_mode", "table.container"];
    let keys = [&keys[..], &["table.table_properties.team"]].concat();
    assert_eq!([&plan["tables"][0]["inherited_keys"], &plan["diagnostics"]], [&json!(keys), &json!([])]);
    sandbox.run(&["plan", "d"]).says("null_values, order");
    apply(&sandbox);
    assert_eq!(sandbox.select("t", "v IS NULL"), ["true"]);
}

#[test]
fn a_null_takes_a_default_back() {
    let sandbox = project("source: {path: ../../in/1.csv, null_values: null}");
    apply(&sandbox);
    assert_eq!(sandbox.select("t", "v"), ["NA"]);
}

#[test]
fn a_bad_default_is_reported_at_its_place_in_the_project_file() {
    let sandbox = project("source: {path: ../../in/1.csv}");
    for (from, to, message) in [
        ("d/raw", "d/rwa", "ingestia.yaml:4"),
        ("order: path", "path: x", "ingestia.yaml:7"),
        ("order: path", "timezone: Mars", "ingestia.yaml:7"),
        ("write_mode: append", "write_mode: scd2", "ingestia.yaml:5"),
    ] {
        sandbox.write("ingestia.yaml", PROJECT.replace(from, to));
        sandbox.run(&["validate", "d"]).exits(2).says(message);
    }
}
