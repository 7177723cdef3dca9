//! A sensitive value is in the data files of the table and its quarantine, and nowhere else.

use std::fs;

use serde_json::json;

use crate::support::Sandbox;

/// Every sensitive value contains one of these markers.
const MARKS: [&str; 2] = ["zq7x", "86420975"];
const HEADER: &str = "id,pin,person,boss,note";

fn holds_mark(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    MARKS.iter().any(|mark| text.contains(mark))
}

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let quarantining = |mut check: serde_json::Value| {
        check["severity"] = "QUARANTINE".into();
        check
    };
    let dictionary = json!({
        "table": {
            "write_mode": "merge",
            "on_invalid_row": "QUARANTINE",
            "delete_when": "if(note = 'odd', CAST(id AS int) > 0, note = 'gone')",
            "table_properties": {"delta.enableChangeDataFeed": "true", "delta.checkpointInterval": "1"},
        },
        "columns": {
            "id": {"data_type": "string", "key": true, "sensitive": true, "partition": "bucket(2)"},
            "pin": {"data_type": "bigint", "sensitive": true, "z_order": true},
            "person": {"data_type": "struct<name:string>", "sensitive": true},
            "boss": {"data_type": "string", "sensitive": true},
            "note": {"data_type": "string"},
            "loud": {"data_type": "string", "transform_expr": "upper(id)"},
            "name": {"data_type": "string", "transform_expr": "person.name"},
            "tiny": {"data_type": "tinyint", "transform_expr": "if(note = 'big', pin, 0)"},
        },
        "quality_rules": {
            "short": {"type": "length", "params": {"column": "loud", "max": 1}, "severity": "WARN"},
            "raises": {"type": "expression", "expr": "CAST(id AS int) > 0", "severity": "WARN"},
            "noted": {"type": "not_null", "params": {"column": "note"}, "severity": "WARN"},
            "totals": {"type": "aggregate", "expr": "max(pin) < 0 OR min(loud) = '' OR max(name) = ''", "severity": "WARN"},
        },
        "constraints": {
            "pk": quarantining(json!({"type": "primary_key", "columns": ["id"]})),
            "one": quarantining(json!({"type": "unique", "columns": ["pin"]})),
            "led": quarantining(json!({"type": "foreign_key", "columns": ["boss"], "reference": {"table": "t", "columns": ["id"]}})),
        },
        "tests": {"wrong": {
            "given": [{"id": "zq7x-a", "pin": "zq7x"}, {"id": "zq7x-b", "pin": 864209751}],
            "expect": {"rows": [{"id": "zq7x-c", "pin": 864209752, "loud": "ZQ7X"}], "violations": {}},
        }},
    });
    sandbox.define("t", &dictionary);
    sandbox
}

#[test]
fn no_command_prints_or_keeps_a_sensitive_value() {
    let sandbox = project();
    let run = |line: &str, exit: i32| {
        let reports =
            ["html", "md", "json", "xml", "sarif", "jsonl"].map(|ending| format!("--report=r.{ending}"));
        let (args, reports) = match line.strip_suffix(" +reports") {
            Some(line) => (line, &reports[..]),
            None => (line, &[][..]),
        };
        let args: Vec<_> = args.split(' ').chain(reports.iter().map(String::as_str)).collect();
        let output = sandbox.run(&args).exits(exit);
        assert!(!holds_mark(output.text().as_bytes()), "{line}:\n{}", output.text());
        for name in reports.iter().map(|flag| &flag["--report=".len()..]) {
            assert!(!holds_mark(&fs::read(sandbox.path(name)).unwrap()), "{line}: {name}");
        }
        output
    };
    let rows = [
        r#"zq7x-1,864209751,"{""name"":""zq7x"",""zq7x"":1}",,"#,
        "zq7x-1,864209752,,,again",
        "zq7x-2,864209751,,,same pin",
        "zq7x-3,zq7x,,,no number",
        "zq7x-4,864209754,zq7x,,no struct",
        "zq7x-5,864209755,,zq7x-0,no boss",
        "zq7x-6,864209756,,,big",
        "zq7x-7,864209757,,,odd",
        "zq7x-8,864209758,,,too,many",
        "zq7x-9,864209759,,zq7x-1,fine",
    ];
    sandbox.write("in/t/1.csv", format!("{HEADER}\n{}\n", rows.join("\n")));
    run("apply d --dry-run --format json", 0);
    let landed = run("apply d -vv +reports", 0);
    for rule in [
        "pk",
        "one",
        "led",
        "type:pin",
        "type:person",
        "type:tiny",
        "delete_when",
        "malformed",
        "totals",
        "***",
    ] {
        assert!(landed.stdout.contains(rule), "{rule} is not in:\n{}", landed.stdout);
    }
    run("test d --format json", 1);
    run("test d --report r.xml", 1).says("← id, pin, loud");
    assert!(!holds_mark(&fs::read(sandbox.path("r.xml")).unwrap()));
    run("check d -v +reports", 0);

    // A file without its header, and one that ends inside a value.
    for text in
        ["zq7x-a,864209750,,,x\nzq7x-b,864209753,,,y\n".to_owned(), format!("{HEADER}\n\"zq7x-a,1,,,\n")]
    {
        sandbox.write("in/t/2.csv", text);
        run("apply d -v +reports", 1);
    }
    sandbox.write("in/t/2.csv", format!("{HEADER}\nzq7x-9,,,,gone\nzq7x-a,864209750,,,new\n"));
    let second = run("apply d --format json", 0).json()["tables"][0]["run_id"].as_str().unwrap().to_owned();
    sandbox.write("in/t/3.csv", format!("{HEADER}\nzq7x-a,864209753,,,changed\n"));
    run("apply d", 0);
    run(&format!("revert d/t.yaml --run {second} -v"), 0);
    for line in [
        "quarantine list d/t.yaml -v",
        "quarantine replay d/t.yaml -v",
        "history d/t.yaml --format json",
        "report d/t.yaml -v",
        "optimize d -v",
    ] {
        run(line, 0);
    }

    // Checks of the stored rows.
    let low = json!({"type": "check", "check_expr": "length(loud) < 2 OR name = ''"});
    sandbox.define("t", &json!({"constraints": {"low": low}}));
    run("plan d -v --format json", 0);
    run("apply d -v +reports", 1);
    sandbox.define("t", &json!({"columns": {"pin": {"data_type": "smallint"}}}));
    run("check d --format json", 1);
    run("apply d --migrate -v", 1);

    // Errors in the rows of a test.
    sandbox.define("t", &json!({"tests": {"wrong": {"expect": {"rows": [{"pin": "zq7x"}]}}}}));
    run("test d", 2);
    sandbox.define("t", &json!({"tests": {"wrong": {"given": [{"pim": "zq7x"}]}}}));
    run("validate d", 2);

    let mut holders = 0;
    for (path, bytes) in sandbox.lake() {
        let name = path.to_string_lossy();
        let is_data =
            name.ends_with(".parquet") && !name.contains("_delta_log") && !name.contains("_ingestia");
        assert!(!holds_mark(name.as_bytes()) && (is_data || !holds_mark(&bytes)), "{name}");
        holders += usize::from(holds_mark(&bytes));
    }
    assert!(holders > 0, "the search finds nothing even in the data");
}
