//! `discover` drafts dictionaries, and later updates them while keeping manual edits.

use std::fs;

use serde_json::json;

use super::execute;
use crate::support::Sandbox;

/// Each table's status, in order of name.
#[track_caller]
fn discover(sandbox: &Sandbox, url: &str, flags: &[&str], exit: i32) -> Vec<String> {
    let answer = sandbox.json(&[&["discover", url, "--out", "found"], flags].concat(), exit);
    answer["tables"]
        .as_array()
        .unwrap()
        .iter()
        .map(|table| table["status"].as_str().unwrap().to_owned())
        .collect()
}

const SHOP: &str = "sqlite://shop.db";

fn read(sandbox: &Sandbox, file: &str) -> String {
    fs::read_to_string(sandbox.path("found").join(file)).unwrap()
}

#[test]
fn any_names_and_keys_give_drafts_that_load() {
    let sandbox = Sandbox::new();
    execute(
        &sandbox,
        r#"PRAGMA foreign_keys = off;
        CREATE TABLE "a b" ("No. #" INTEGER PRIMARY KEY, _id, "null" TEXT UNIQUE, "x""y: z" REAL, up REFERENCES a_b);
        CREATE TABLE a_b (k TEXT PRIMARY KEY, other INT REFERENCES "A B", lost INT REFERENCES nowhere (k));
        CREATE TABLE a_b_quarantine (k INT); CREATE TABLE ingestia (k INT); CREATE TABLE "../up" (k INT);
        CREATE UNIQUE INDEX lowered ON a_b (lower(k)); CREATE VIEW "ünï" AS SELECT 1 + 1;
        INSERT INTO "a b" VALUES (1, 2, 'c', 0.5, NULL); INSERT INTO a_b VALUES ('k', 1, 7)"#,
    );
    assert_eq!(discover(&sandbox, SHOP, &[], 0), ["created"; 6]);
    let tables = sandbox.json(&["apply", "found"], 0)["tables"].take();
    assert_eq!(
        tables
            .as_array()
            .unwrap()
            .iter()
            .map(|table| table["rows"]["inserted"].as_u64().unwrap())
            .sum::<u64>(),
        3
    );
    assert!(
        (read(&sandbox, "shop/a_b.yaml") + &read(&sandbox, "shop/a_b_2.yaml"))
            .contains("# Switched off: these foreign keys form a cycle")
    );
    assert_eq!(discover(&sandbox, SHOP, &["--check"], 0), ["unchanged"; 6]);
}

#[test]
fn a_second_run_patches_marks_and_skips() {
    let sandbox = Sandbox::new();
    execute(
        &sandbox,
        "CREATE TABLE a (k INTEGER PRIMARY KEY, old TEXT NOT NULL, n INT); CREATE TABLE b (k INT); CREATE TABLE c (k INT)",
    );
    assert_eq!(discover(&sandbox, SHOP, &["--check"], 1), ["created"; 3]);
    assert!(!sandbox.path("found").exists());
    discover(&sandbox, SHOP, &[], 0);
    sandbox.run(&["apply", "found"]).exits(0);
    let edited = read(&sandbox, "shop/a.yaml")
        .replace("n: {", "# Mine.\n      n: {tags: [x], ")
        .replace("\"n\": {", "# Mine.\n      \"n\": {tags: [x], ");
    fs::remove_file(sandbox.path("found/shop/a.yaml")).unwrap();
    sandbox.write("found/moved/a.yaml", format!("\u{feff}{}", edited.replace('\n', "\r\n")));
    execute(
        &sandbox,
        "ALTER TABLE a DROP old; ALTER TABLE a ADD fresh INT NOT NULL DEFAULT 1 REFERENCES c (k); DROP TABLE b",
    );
    assert_eq!(discover(&sandbox, SHOP, &["--check"], 1), ["patched", "gone", "unchanged"]);
    assert_eq!(discover(&sandbox, SHOP, &["--include-table", "^a$"], 0), ["patched"]);
    assert!(!read(&sandbox, "shop/b.yaml").contains("Gone"));
    assert_eq!(discover(&sandbox, SHOP, &[], 0), ["unchanged", "gone", "unchanged"]);
    assert_eq!(discover(&sandbox, SHOP, &["--check"], 0), ["unchanged"; 3]);
    let text = read(&sandbox, "moved/a.yaml");
    for kept in [
        "\u{feff}# Drafted",
        "# Mine.\r\n",
        "tags: [x]",
        "# Gone",
        "old: {data_type: string, optional: true}",
        "known_fresh",
    ] {
        assert!(text.contains(kept), "{kept} in {text}");
    }
    sandbox.run(&["apply", "found/moved", "found/shop/c.yaml"]).exits(0);
    execute(&sandbox, "CREATE TABLE b (k INT)");
    assert_eq!(discover(&sandbox, SHOP, &[], 0), ["unchanged", "patched", "unchanged"]);
    assert!(!read(&sandbox, "shop/b.yaml").contains("Gone"));
}

#[test]
fn a_dictionary_that_cannot_be_read_is_left_alone() {
    let sandbox = Sandbox::new();
    execute(&sandbox, "CREATE TABLE a (k INT, ssn TEXT); CREATE TABLE b (k INT)");
    discover(&sandbox, SHOP, &["--exclude-column", "ssn"], 0);
    assert!(!read(&sandbox, "shop/a.yaml").contains("ssn"));
    sandbox.write("found/shop/a.yaml", "data_dictionary: [");
    execute(&sandbox, "ALTER TABLE a ADD x INT; ALTER TABLE b ADD x INT");
    assert_eq!(discover(&sandbox, SHOP, &[], 2), ["failed", "patched"]);
    assert_eq!(read(&sandbox, "shop/a.yaml"), "data_dictionary: [");
    sandbox.write("found/.discovered.json", "<<<<<<<");
    sandbox.run(&["discover", SHOP, "--out", "found"]).exits(2).says("restore it");
    sandbox
        .run(&["discover", SHOP, "--out", "other", "--include-table", "("])
        .exits(2)
        .says("regular expression");
}

#[test]
fn a_lakes_tables_are_declared_in_place_or_become_sources() {
    let sandbox = Sandbox::new();
    let columns = json!({"k": {"data_type": "int", "key": true}, "day": {"data_type": "date", "partition": "month", "description": "When."}});
    sandbox.define(
        "t",
        &json!({"table": {"write_mode": "merge", "on_invalid_row": "QUARANTINE"}, "columns": columns}),
    );
    sandbox.write("in/t/1.csv", "k,day\n1,2024-01-31\nx,\n");
    sandbox.run(&["apply", "d"]).exits(0);
    assert_eq!(discover(&sandbox, "lake", &[], 0), ["created"]);
    assert!(read(&sandbox, "s/t.yaml").contains("partition: month, description: When."));
    let changes = sandbox.json(&["plan", "found"], 0)["tables"][0]["changes"].take();
    assert!(changes.as_array().unwrap().iter().all(|change| change["class"] == "safe"), "{changes}");

    sandbox.run(&["discover", "lake", "--out", "copies", "--lake", "second"]).exits(0);
    sandbox.run(&["apply", "copies", "--lake", "second"]).exits(0);
    assert_eq!(sandbox.select("second/main/s/t", "k, day, _partition_day"), ["1 | 2024-01-31 | 2024-01"]);
    sandbox.run(&["discover", "in", "--out", "none"]).exits(3).says("no Delta table");
}

#[test]
fn a_pattern_breaks_no_key_and_a_namesake_is_noticed() {
    let sandbox = Sandbox::new();
    execute(&sandbox, "CREATE TABLE lines (o INT, l INT, PRIMARY KEY (o, l))");
    discover(&sandbox, SHOP, &[], 0);
    assert_eq!(discover(&sandbox, SHOP, &["--exclude-column", "^l$"], 0), ["unchanged"]);
    assert_eq!(read(&sandbox, "shop/lines.yaml").matches("key: true").count(), 2);
    sandbox.write("us/shop.db", fs::read(sandbox.path("shop.db")).unwrap());
    sandbox.run(&["discover", "sqlite://us/shop.db", "--out", "found"]).exits(0).says("other_database");
}

#[test]
fn personal_columns_are_marked_and_a_rename_keeps_them_so() {
    let sandbox = Sandbox::new();
    execute(
        &sandbox,
        "CREATE TABLE t (email TEXT PRIMARY KEY, ssn TEXT UNIQUE, product_name TEXT);
        CREATE TABLE u (k INTEGER PRIMARY KEY, owner TEXT REFERENCES t);
        INSERT INTO t VALUES ('a@b.example', '078-05-1120', 'Tea'); INSERT INTO u VALUES (1, 'a@b.example')",
    );
    discover(&sandbox, SHOP, &[], 0);
    assert_eq!(read(&sandbox, "shop/t.yaml").matches("sensitive: true").count(), 2);
    sandbox.run(&["apply", "found", "--strict"]).exits(0);
    execute(&sandbox, "ALTER TABLE t RENAME ssn TO label");
    sandbox
        .run(&["discover", SHOP, "--out", "found"])
        .exits(0)
        .says("`label` is new, and is marked sensitive");
    assert!(read(&sandbox, "shop/t.yaml").contains("label: {data_type: string, sensitive: true}"));
    sandbox.run(&["apply", "found", "--strict"]).exits(0);
    assert_eq!(discover(&sandbox, SHOP, &["--check"], 0), ["unchanged"; 2]);
}
