//! `plan --base`: the difference from another checkout.

use std::fs;

use serde_json::{Value, json};

use super::{define_reader, each, entry, loaded, project, rule};
use crate::support::Sandbox;

/// Another checkout, with the dictionaries as they are now.
fn checkout(sandbox: &Sandbox) -> Sandbox {
    let base = Sandbox::new();
    base.copy(&sandbox.path("d"), "d");
    base
}

fn against(sandbox: &Sandbox, paths: &str, base: &Sandbox, folder: &str) -> Value {
    sandbox.json(&["plan", paths, "--base", base.path(folder).to_str().unwrap()], 0)
}

#[test]
fn random_edits_get_the_changes_that_the_lake_gives() {
    let edits = [
        rule("k > 0"),
        json!({"table": {"merge_schema": true}, "columns": {"c": {"data_type": "date", "optional": true}}}),
        json!({"columns": {"needed": {"data_type": "int", "nullable": false}}}),
        json!({"columns": {"k": {"data_type": "bigint"}}}),
        json!({"columns": {"k": {"partition": "bucket(4)"}}}),
        json!({"columns": {"v": {"data_type": "string", "nullable": false, "sensitive": true}}}),
        json!({"columns": {"v": {"data_type": "string", "target_column": "w", "renamed_from": "v"}}}),
        json!({"columns": {"v": null}}),
        json!({"table": {"write_mode": "merge", "description": "New", "table_properties": {"team": "data"}}}),
        json!({"constraints": {"c": {"type": "check", "check_expr": "k < 9"}}}),
        json!({"source": {"delimiter": ",", "path": "../in/t/*.csv"}}),
    ];
    let sandbox = loaded("1,a\n");
    let (base, mut random) = (checkout(&sandbox), fastrand::Rng::with_seed(5));
    let reported = |json: &Value| {
        let table = entry(json, "t");
        let changes = table["changes"].as_array().unwrap().iter();
        let changes = changes.filter(|change| change["description"] != "change `merge_schema`");
        let changes =
            changes.map(|change| ["class", "description", "before", "after"].map(|key| &change[key]));
        json!([table["action"], changes.collect::<Vec<_>>()])
    };
    for round in 0..2 * edits.len() {
        sandbox.copy(&base.path("d"), "d");
        sandbox.define("t", &edits[round % edits.len()]);
        (0..round / edits.len() * 2).for_each(|_| sandbox.define("t", random.choice(&edits).unwrap()));
        let expected = reported(&sandbox.json(&["plan", "d"], 0));
        assert_ne!(expected[1], json!([]));
        assert_eq!(reported(&against(&sandbox, "d", &base, "")), expected);
    }
}

#[test]
fn tables_come_go_and_move_with_no_lake() {
    let sandbox = project("1,a\n");
    for name in ["gone", "filed", "placed"] {
        define_reader(&sandbox, name, "t");
    }
    let base = checkout(&sandbox);
    fs::remove_file(sandbox.path("d/gone.yaml")).unwrap();
    fs::create_dir(sandbox.path("d/sub")).unwrap();
    fs::rename(sandbox.path("d/filed.yaml"), sandbox.path("d/sub/filed.yaml")).unwrap();
    sandbox.define("placed", &json!({"table": {"location": "elsewhere"}}));
    define_reader(&sandbox, "new", "t");
    sandbox.write("lake", "no folder");

    let json = against(&sandbox, "d", &base, "");
    let action = |json: &Value, name| entry(json, name)["action"].clone();
    let actions = ["t", "new", "filed", "placed", "gone"].map(|name| action(&json, name));
    assert_eq!(actions, ["nothing", "create", "change", "create", "remove"]);
    assert_eq!(entry(&json, "filed")["changes"][0]["after"], "d/sub/filed.yaml");
    assert_eq!(entry(&json, "placed")["changes"][1]["before"], "lake/main/s/placed");

    let of_folder = against(&sandbox, "d", &base, "d");
    assert_eq!(["t", "new", "gone"].map(|name| action(&of_folder, name)), ["nothing", "create", "remove"]);
    let absolute = against(&sandbox, sandbox.path("d").to_str().unwrap(), &base, "");
    assert_eq!(absolute["tables"], json["tables"]);
    assert_eq!(each(&against(&sandbox, "d/t.yaml", &base, "")["tables"], "action"), json!(["nothing"]));
}

#[test]
fn a_base_may_lack_the_folder_or_have_it_under_another_name() {
    let (sandbox, base) = (project("1,a\n"), Sandbox::new());
    for checkout in [&sandbox, &base] {
        checkout.write("other/t.yaml", fs::read(sandbox.path("d/t.yaml")).unwrap());
        checkout.write("chart.yaml", "{{ not: YAML");
    }
    let json = against(&sandbox, "d", &base, "");
    assert_eq!((each(&json["tables"], "action"), &json["diagnostics"]), (json!(["create"]), &json!([])));
    fs::remove_dir_all(sandbox.path("other")).unwrap();
    let moved = entry(&against(&sandbox, "d", &base, ""), "t");
    assert_eq!(each(&moved["changes"], "before"), json!(["other/t.yaml"]));
    sandbox.run(&["plan", "d", "--base", "nowhere"]).exits(2).says("nowhere");
}

#[test]
fn a_change_that_fixes_a_broken_base_can_be_planned() {
    let sandbox = project("1,a\n");
    define_reader(&sandbox, "u", "t");
    let base = checkout(&sandbox);
    base.write("d/t.yaml", "data_dictionary: [");
    sandbox.define("u", &rule("k > 0"));
    let json = against(&sandbox, "d", &base, "");
    assert_eq!(each(&json["tables"], "action"), json!(["unknown", "change"]));
    assert_eq!(each(&json["diagnostics"], "level"), json!(["warning"]));
}

#[test]
fn an_edit_of_an_integrity_dictionary_changes_its_tables() {
    let sandbox = project("1,a\n");
    sandbox.write("d/shared.yaml", "integrity_dictionary: {constraints: {}}");
    sandbox.define("t", &json!({"table": {"integrity": "shared.yaml"}}));
    let base = checkout(&sandbox);
    sandbox.write("d/shared.yaml", "integrity_dictionary: {constraints: {c: {type: unique, columns: [v]}}}");
    assert_eq!(each(&entry(&against(&sandbox, "d", &base, ""), "t")["changes"], "class"), json!(["checked"]));
}
