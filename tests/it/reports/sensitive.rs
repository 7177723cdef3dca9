//! No report, run record or message contains a sensitive value.

use serde_json::json;

use super::{ENDINGS, expression, read, read_json, report, rule};
use crate::support::Sandbox;

#[test]
fn not_in_a_row_a_computed_column_or_a_broken_line() {
    let sandbox = Sandbox::new();
    let dictionary = json!({
        "table": {"on_invalid_row": "SKIP"},
        "columns": {
            "k": {"data_type": "int"},
            "mail": {"data_type": "string", "sensitive": true},
            "pin": {"data_type": "int", "sensitive": true},
            "loud": {"data_type": "string", "transform_expr": "upper(mail)"},
            "salted": {"data_type": "string", "transform_expr": "concat(secret('SALT'), 'x')"},
        },
        "source": {"path": "../in/t", "quote": "\""},
        "quality_rules": {
            "own": expression("mail LIKE '%@%'", "SKIP"),
            "both": expression("k > 1 OR loud = ''", "WARN"),
            "raises": expression("cast(mail AS int) > 0", "WARN"),
        },
        "constraints": {"once": {"type": "unique", "columns": ["pin"], "severity": "WARN"}},
    });
    sandbox.define("t", &dictionary);
    let rows = "1,hush1,7\n1,hush1,7\n2,a@hush,hush2\nhush3,4\n5,x,hush4,6\n\"6,hush5,1\n7\",a@b,8\n8,a@hush,424242\n9,a@b,424242\n";
    sandbox.write("in/t/1.csv", format!("k,mail,pin\n{rows}"));
    sandbox
        .write("in/t/2.jsonl", "{\"k\": 1, \"mail\": \"hush6\n{\"k\": 3, \"mail\": \"a@b\", \"pin\": 1}\n");
    let endings = [&ENDINGS[..], &["jsonl"]].concat();
    let flags: Vec<_> = endings.iter().map(|ending| format!("--report=r.{ending}")).collect();
    let mut command = sandbox.command(&["apply", "d", "-vv"]);
    let mut texts =
        vec![crate::support::Output::of(command.args(flags).env("SALT", "hush7")).exits(0).text()];
    texts.push(report(&sandbox, &["report", "d", "-v"], "again", &["html"], 0));
    texts.extend(endings.iter().map(|ending| read(&sandbox, &format!("r.{ending}"))));
    let records =
        sandbox.lake().into_iter().filter(|(path, _)| path.extension().is_some_and(|end| end == "json"));
    texts.extend(records.map(|(_, bytes)| String::from_utf8(bytes).unwrap()));
    for text in texts {
        assert!(!text.to_lowercase().contains("hush") && !text.contains("424242"), "{text}");
    }
    let output = read_json(&sandbox, "r.json");
    let failed =
        ["own", "both", "once", "type:pin", "type:k", "malformed"].map(|name| &rule(&output, name)["failed"]);
    assert_eq!(failed, [2, 2, 1, 1, 1, 3]);
    assert_eq!(
        rule(&output, "both")["commonest"],
        json!([{"values": {"k": "1"}, "count": 2, "exact": true}])
    );
}

#[test]
fn not_from_a_run_before_the_column_became_sensitive() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "int"}, "pin": {"data_type": "int"}}}));
    sandbox.write("in/t/1.csv", "k,pin\n1,hush\n2,hush\nx,424242\n3,hush,4\n");
    sandbox.run(&["apply", "d"]).exits(1).says("hush");
    sandbox.define("t", &json!({"columns": {"pin": {"sensitive": true}}}));
    let printed = ["report", "history"].map(|command| sandbox.json(&[command, "d"], 0).to_string());
    for text in printed {
        assert!(text.contains("type:pin") && !text.contains("hush") && !text.contains("424242"), "{text}");
    }
}
