//! The files that `docs` writes. tests/browser tests their behaviour in a browser.

use std::fs;

use serde_json::json;
use walkdir::WalkDir;

use super::events::sensitive_project;
use super::{each, shop};
use crate::support::Sandbox;

const DOCS: [&str; 4] = ["docs", "d", "--out", "site"];

fn page(sandbox: &Sandbox, table: &str) -> String {
    fs::read_to_string(sandbox.path(format!("site/tables/main.s.{table}.html"))).unwrap()
}

fn everything(sandbox: &Sandbox) -> String {
    let files = WalkDir::new(sandbox.path("site")).sort_by_file_name().into_iter().flatten();
    files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect()
}

#[test]
fn a_page_shows_the_dictionary_and_the_recent_runs() {
    let sandbox = shop();
    sandbox.run(&DOCS).exits(0).says("site/index.html");
    assert!(page(&sandbox, "orders").contains("Not loaded yet") && !sandbox.path("lake").exists());
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox.run(&DOCS).exits(0);
    let (orders, before) = (page(&sandbox, "orders"), everything(&sandbox));
    for words in [
        "One row per order.",
        "qty * price",
        "partition: month",
        "qty &gt; 0 must be true",
        "1 row (50",
        "main.s.people.html",
    ] {
        assert!(orders.contains(words), "{words} is not in {orders}");
    }
    sandbox.run(&DOCS).exits(0);
    assert_eq!(everything(&sandbox), before);
    sandbox.run(&[&DOCS[..], &["--offline"]].concat()).exits(0);
    assert!(!page(&sandbox, "orders").contains("1 row (50"));
}

#[test]
fn no_value_of_a_row_and_no_sensitive_literal_is_written() {
    let sandbox = sensitive_project();
    sandbox.write("in/t/2.csv", "ssn\nhidden-7\n");
    sandbox.run(&["apply", "d"]).exits(1);
    sandbox.run(&DOCS).exits(0);
    assert!(page(&sandbox, "t").contains("Rejected") && !everything(&sandbox).contains("hidden-"));
}

#[test]
fn only_an_earlier_catalogs_files_are_replaced_or_removed() {
    let sandbox = shop();
    sandbox.write("site/tables/notes.html", "mine");
    sandbox.run(&DOCS).exits(0);
    fs::remove_file(sandbox.path("d/totals.yaml")).unwrap();
    sandbox.run(&DOCS).exits(0);
    assert!(
        sandbox.path("site/tables/notes.html").exists()
            && !sandbox.path("site/tables/main.s.totals.html").exists()
    );

    sandbox.write("other/index.html", "mine");
    sandbox.run(&["apply", "d"]).exits(0);
    for (out, why) in [
        ("other", "which no catalog wrote"),
        ("other/index.html/below", "is a file"),
        ("lake/main/s/people/site", "it is inside a table"),
        ("in/people/site", "main.s.people would read it as a source"),
    ] {
        sandbox.run(&["docs", "d", "--out", out]).exits(2).says(why);
    }
    assert_eq!(fs::read_dir(sandbox.path("other")).unwrap().count(), 1);
}

#[test]
fn runs_that_cannot_be_read_are_left_out_with_a_warning() {
    let sandbox = shop();
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox.write("lake/main/s/people/_delta_log/00000000000000000000.json", "damaged");
    assert_eq!(each(&sandbox.json(&DOCS, 0)["diagnostics"], "code"), ["runs_not_read"]);
    assert!(
        page(&sandbox, "people").contains("Runs not read")
            && page(&sandbox, "orders").contains("1 row set aside")
    );
}

#[test]
fn names_that_look_alike_in_a_path_get_pages_of_their_own() {
    let sandbox = Sandbox::new();
    for name in ["é", "è"] {
        sandbox.define(name, &json!({"columns": {"n": {"data_type": "int"}}}));
    }
    sandbox.run(&DOCS).exits(0);
    assert_eq!(fs::read_dir(sandbox.path("site/tables")).unwrap().count(), 2);
}
