//! What people read: plans, run summaries and errors, as text and as Markdown.
//!
//! `INSTA_UPDATE=always cargo test --test it snapshots` rewrites the files in `snapshots/`.

use serde_json::json;

use super::{define_reader, project, rule};
use crate::support::Sandbox;

/// The Markdown comes from a copy of the project, as the command may write to it.
#[track_caller]
fn snapshot(name: &str, sandbox: &Sandbox, words: &[&str], exit: i32) {
    let mut settings = insta::Settings::clone_current();
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.add_filter(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[run]");
    settings.add_filter(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:[\d.]+)?(Z| UTC)?", "[time]");
    settings.add_filter(r"\d+\.\d s\b", "[seconds]");
    let _bound = settings.bind_to_scope();
    let twin = Sandbox::new();
    twin.copy(&sandbox.path(""), "");
    let text = sandbox.run(words).exits(exit).text();
    insta::assert_snapshot!(format!("{name}_text"), text);
    let markdown = twin.run(&[words, &["--format", "markdown"]].concat()).exits(exit).stdout;
    insta::assert_snapshot!(format!("{name}_markdown"), markdown);
}

/// `t` has a rule and a sensitive column, `u` reads `t`, and `quiet` is independent.
fn shop() -> Sandbox {
    let sandbox = project("");
    sandbox.write("in/t/1.csv", "k,v,email\n1,new,a@example.com\n2,paid,b\n3,,c@example.com\n0,lost,d\n");
    sandbox.define("t", &rule("k > 0"));
    let patch = json!({
        "source": {"on_changed_file": "replace"},
        "columns": {"email": {"data_type": "string", "sensitive": true}},
        "quality_rules": {"r": {"severity": "QUARANTINE"}},
    });
    sandbox.define("t", &patch);
    define_reader(&sandbox, "u", "t");
    sandbox.define("quiet", &json!({"columns": {"n": {"data_type": "int"}}}));
    sandbox.write("in/quiet/1.csv", "n\n1\n");
    sandbox
}

fn edit(sandbox: &Sandbox) {
    sandbox.define("t", &rule("k > 2"));
    let patch = json!({
        "table": {"merge_schema": true, "description": "One row for each order."},
        "columns": {"k": {"data_type": "bigint"}, "note": {"data_type": "string", "optional": true}},
        "quality_rules": {"mail": {"type": "format", "params": {"column": "email", "is": "email"}}},
        "constraints": {"once": {"type": "unique", "columns": ["v"]}},
    });
    sandbox.define("t", &patch);
}

#[test]
fn plans() {
    let sandbox = shop();
    snapshot("plan_new", &sandbox, &["plan", "d"], 0);
    snapshot("plan_offline", &sandbox, &["plan", "d/t.yaml", "--offline"], 0);
    sandbox.write("in/t/resent.csv", "k,v,email\n8,old,\n");
    sandbox.json(&["apply", "d"], 0);
    snapshot("plan_nothing", &sandbox, &["plan", "d"], 0);
    sandbox.copy(&sandbox.path("d"), ".base/d");
    edit(&sandbox);
    sandbox.write("in/t/resent.csv", "k,v,email\n9,mended,\n");
    sandbox.write("in/t/2.csv", "k,v,email\n4,new,e@example.com\n");
    snapshot("plan_changes", &sandbox, &["plan", "d", "--out", "plan.json"], 0);
    sandbox.define("t", &json!({"table": {"merge_schema": null}, "columns": {"v": {"nullable": false}}}));
    snapshot("plan_stopped", &sandbox, &["plan", "d"], 0);
    std::fs::remove_file(sandbox.path("d/quiet.yaml")).unwrap();
    snapshot("plan_base", &sandbox, &["plan", "d", "--base", ".base"], 0);
}

#[test]
fn run_summaries() {
    let sandbox = shop();
    snapshot("run_dry", &sandbox, &["apply", "d", "--dry-run"], 0);
    snapshot("run_applied", &sandbox, &["apply", "d"], 0);
    edit(&sandbox);
    sandbox.write("in/t/2.csv", "k,v,email\n4,sent,e\n5,open,f@example.com\n");
    snapshot("run_rejected", &sandbox, &["apply", "d", "--migrate"], 1);
}

#[test]
fn errors() {
    let sandbox = shop();
    sandbox.json(&["plan", "d", "--out", "plan.json"], 0);
    sandbox.write("in/t/2.csv", "k,v,email\n4,new,e@example.com\n");
    sandbox.define("u", &rule("k > 0"));
    snapshot("error_stale_plan", &sandbox, &["apply", "d", "--plan", "plan.json"], 2);
    sandbox.define("t", &json!({"columns": {"v": {"data_type": "strng", "nulable": false}}}));
    snapshot("error_dictionary", &sandbox, &["plan", "d"], 2);
    snapshot("error_usage", &sandbox, &["plan", "d", "--ofline"], 2);
}
