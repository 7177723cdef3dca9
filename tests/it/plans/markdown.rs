//! `--format markdown` always fits into one comment, and always includes the errors.

use serde_json::{Map, Value, json};

use super::{loaded, project};
use crate::support::Sandbox;

#[track_caller]
fn comment(sandbox: &Sandbox, words: &[&str], exit: i32) -> String {
    let text = sandbox.run(&[words, &["--format", "markdown"]].concat()).exits(exit).stdout;
    assert!(text.len() < 65_000, "{} bytes", text.len());
    let fences = text.lines().filter(|line| line.starts_with("```")).count();
    assert_eq!(fences % 2, 0, "{text}");
    text
}

fn columns(count: usize, data_type: &str) -> Value {
    let column = |n| (format!("{}{n}", "列".repeat(30)), json!({"data_type": data_type}));
    json!({"columns": (0..count).map(column).collect::<Map<_, _>>()})
}

#[test]
fn a_wide_table_loses_lines_but_not_its_worst_change() {
    let (sandbox, base) = (Sandbox::new(), Sandbox::new());
    base.define("t", &columns(900, "int"));
    sandbox.define("t", &columns(901, "bigint"));
    let text = comment(&sandbox, &["plan", "d", "--base", base.path("").to_str().unwrap()], 0);
    assert!(text.contains("**refused**") && text.contains("more") && text.contains("cut short"), "{text}");
    let steps = comment(&sandbox, &["plan", "d", "--offline"], 0);
    assert!(steps.contains("cut short") && steps.contains("append to main.s.t"), "{steps}");
}

#[test]
fn of_many_tables_the_urgent_ones_stay() {
    let (sandbox, base) = (Sandbox::new(), Sandbox::new());
    (0..200).for_each(|n| sandbox.define(&format!("{}{n}", "t".repeat(150)), &columns(2, "int")));
    base.define("z", &columns(1, "int"));
    sandbox.define("z", &columns(1, "date"));
    let text = comment(&sandbox, &["plan", "d", "--base", base.path("").to_str().unwrap()], 0);
    assert!(text.starts_with("## Plan: 200 to create, 1 to migrate\n"), "{text}");
    assert!(text.contains("### `main.s.z` must be rewritten") && text.contains("more tables are left out"));
}

#[test]
fn many_files_are_counted() {
    let sandbox = project("1,a\n");
    (0..999).for_each(|n| sandbox.write(format!("in/t/{}{n}.csv", "&".repeat(200)), "k,v\n"));
    let text = comment(&sandbox, &["plan", "d"], 0);
    assert!(text.contains("1,000 files") && text.contains("and 980 more"), "{text}");
}

#[test]
fn errors_are_in_the_comment_however_many() {
    let sandbox = Sandbox::new();
    (0..8).for_each(|n| sandbox.define(&format!("t{n}"), &columns(60, "integr")));
    let text = comment(&sandbox, &["plan", "d", "--offline"], 2);
    assert!(text.starts_with("**✗ 480 errors**") && text.contains("Left out"), "{text}");
    assert!(comment(&sandbox, &["plan", "--nonsense"], 2).contains("--nonsense"));
}

#[test]
fn a_table_that_cannot_be_planned_is_in_the_comment() {
    let sandbox = project("1,a\n");
    sandbox.write("lake/main/s/t/_delta_log/00000000000000000000.json", "not JSON");
    let text = comment(&sandbox, &["plan", "d"], 3);
    assert!(text.contains("1 error") && text.contains("could not be planned"), "{text}");
}

#[test]
fn other_commands_print_their_text_in_a_fence_that_it_cannot_close() {
    let sandbox = loaded("1,````\n");
    assert_eq!(comment(&sandbox, &["validate", "d"], 0), "```text\n✓ 1 dictionary is valid\n```\n");
    assert_eq!(comment(&sandbox, &["validate", "d", "-q"], 0), "");
    assert!(comment(&sandbox, &["query", "SELECT v FROM t"], 0).starts_with("`````text\n"));
    assert!(comment(&sandbox, &["schema", "project"], 0).starts_with("```text\n{"));
    let long = comment(&sandbox, &["query", "SELECT repeat('x', 900) FROM generate_series(1, 500)"], 0);
    assert!(long.ends_with("shows all._\n"), "{long}");
}
