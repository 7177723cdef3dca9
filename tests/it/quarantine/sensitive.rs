//! Sensitive values are never shown, can be corrected, and are removed from `_row` when a row is closed.

use serde_json::json;

use super::{Sheet, relax, table};
use crate::support::Sandbox;

fn people() -> Sandbox {
    let sandbox = super::orders();
    sandbox.define(
        "t",
        &json!({"columns": {
            "ssn": {"data_type": "string", "sensitive": true, "aliases": ["social"]},
            "pin": {"data_type": "int", "sensitive": true, "transform_expr": "substr(card, 7)"},
        }}),
    );
    let rows = "1,bad,SECRET1,SECRET1\n2,b,SECRET2,SECRETx\nSECRET3,3,c,SECRET3,SECRET3\n";
    sandbox.write("in/t/1.csv", format!("k,v,Social,card\n{rows}"));
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox
}

#[test]
fn they_are_masked_and_yet_replayed_or_corrected() {
    let sandbox = people();
    for args in [&["list", "-v"][..], &["list", "--format", "json"], &["export"]] {
        let text = sandbox.run(&[&["quarantine"], args, &["d"]].concat()).exits(0).says("***").text();
        assert!(!text.contains("SECRET"), "{text}");
    }
    relax(&sandbox);
    let mut sheet = Sheet::export(&sandbox);
    sheet.set(1, "card", "SECRET9");
    sheet.replay(&sandbox).exits(0);
    assert_eq!(sandbox.select("t", "k, ssn, pin"), ["1 | SECRET1 | 1", "2 | SECRET2 | 9"]);

    table(&sandbox, &["discard"], 0);
    let expected = [
        r#"{"k":"1","v":"bad","Social":null,"card":null}"#,
        r#"{"k":"2","v":"b","Social":null,"card":null}"#,
        r#"{"k":null,"v":null,"Social":null,"card":null,"_c4":null}"#,
    ];
    assert_eq!(sandbox.select("t_quarantine", "_row"), expected);
}

#[test]
fn they_stay_hidden_when_the_dictionary_forgets_them() {
    let sandbox = people();
    sandbox.define("t", &json!({"columns": {"ssn": null, "pin": null}}));
    assert!(!sandbox.run(&["quarantine", "export", "d"]).exits(0).text().contains("SECRET"));
}

#[test]
fn a_column_that_became_sensitive_is_hidden_in_old_messages_too() {
    let sandbox = super::with_quarantined("k,v\nSECRET,a\n");
    sandbox.define("t", &json!({"columns": {"k": {"sensitive": true}}}));
    assert!(!sandbox.run(&["quarantine", "list", "d"]).exits(0).text().contains("SECRET"));
    table(&sandbox, &["discard"], 0);
    assert!(!sandbox.select("t_quarantine", "_row, _messages")[0].contains("SECRET"));
}

#[test]
fn a_first_record_is_not_quoted_as_a_header() {
    let sandbox = people();
    sandbox.write("in/t/2.csv", "1,v,SECRET,SECRET\n");
    assert!(!sandbox.run(&["apply", "d"]).exits(1).says("lacks").text().contains("SECRET"));
}
