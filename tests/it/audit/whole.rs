//! Rules on all rows of a run: `row_count`, `freshness` and `aggregate`.

use serde_json::{Value, json};

use super::{failed, sample};
use crate::support::Sandbox;

fn table(write_mode: &str, rules: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    let columns = json!({
        "k": {"data_type": "int", "key": true},
        "amount": {"data_type": "decimal(9,2)"},
        "day": {"data_type": "date"},
    });
    sandbox.define(
        "t",
        &json!({"table": {"write_mode": write_mode}, "columns": columns, "quality_rules": rules}),
    );
    sandbox
}

#[test]
fn they_check_the_accepted_rows_of_all_files_and_report_what_they_measured() {
    let sandbox = table(
        "append",
        &json!({
            "positive": {"type": "expression", "expr": "amount > 0", "severity": "QUARANTINE"},
            "enough": {"type": "row_count", "params": {"min": 3}},
            "few_large": {"type": "row_count", "params": {"max": 0}, "where": "amount > 2", "severity": "WARN"},
            "total": {"type": "aggregate", "expr": "SUM(amount) = 10 * count(*)", "severity": "WARN"},
            "off": {"type": "row_count", "params": {"min": 99}, "active": false},
        }),
    );
    sandbox.write("in/t/1.csv", "k,amount,day\n1,1.50,\n2,-1,\n3,2.25,\n");
    let rejected = sandbox.json(&["apply", "d"], 1);
    assert_eq!(failed(&rejected), json!({"positive": 1, "enough": 1, "few_large": 1, "total": 1}));
    for (rule, message) in [
        ("enough", "the number of rows must be at least 3, but it is 2"),
        ("few_large", "the number of rows must be at most 0 where amount > 2, but it is 1"),
        ("total", "sum(amount) = 10 * count(*) must be true, but sum(amount) is 3.75 and count(*) is 2"),
    ] {
        assert_eq!(sample(&rejected, rule)["message"], message);
    }
    assert_eq!(sandbox.version("t"), None);

    sandbox.write("in/t/2.csv", "k,amount,day\n4,26.25,\n");
    assert_eq!(failed(&sandbox.json(&["apply", "d", "--strict"], 4)), json!({"positive": 1, "few_large": 1}));

    // These rules apply neither to a run without files nor to a metadata change. They do apply to an empty file.
    sandbox.run(&["apply", "d", "--strict"]).exits(0);
    sandbox.define("t", &json!({"table": {"description": "New."}}));
    assert_eq!(sandbox.json(&["apply", "d", "--strict"], 0)["tables"][0]["status"], "applied");
    sandbox.write("in/t/3.csv", "k,amount,day\n");
    assert_eq!(failed(&sandbox.json(&["apply", "d"], 1)), json!({"enough": 1}));
}

#[test]
fn freshness_reads_the_clock_so_an_overwrite_is_checked_again() {
    let sandbox = table(
        "overwrite",
        &json!({"recent": {"type": "freshness", "params": {"column": "day", "max_age": "36h"}}}),
    );
    sandbox.write("in/t/1.csv", "k,amount,day\n1,,2024-02-01\n2,,2024-02-28\n3,,\n");
    sandbox.run(&["apply", "d", "--as-of", "2024-03-01T11:59:59Z"]).exits(0);
    sandbox
        .run(&["apply", "d", "--as-of", "2024-03-01T12:00:00Z"])
        .exits(1)
        .says("the newest day must be at most 1 day 12 hours old, but it is 2024-02-28, which is 2 days old");
}

#[test]
fn a_delete_row_counts_only_for_rules_on_its_key() {
    let sandbox = table(
        "merge",
        &json!({
            "two": {"type": "row_count", "params": {"min": 2, "max": 2}},
            "paid": {"type": "aggregate", "expr": "count(amount) = count(*) AND count(*) = 1"},
        }),
    );
    sandbox.define("t", &json!({"table": {"delete_when": "op = 'D'"}}));
    sandbox.write("in/t/1.csv", "k,amount,day,op\n1,5,,U\n2,,,D\n");
    assert_eq!(failed(&sandbox.json(&["apply", "d"], 0)), json!({}));
}

#[test]
fn an_error_in_any_row_fails_the_rule_once() {
    let rule =
        json!({"type": "aggregate", "expr": "count(*) > 0", "where": "1 / amount > 0", "severity": "WARN"});
    let sandbox = table("append", &json!({"r": rule}));
    sandbox.write("in/t/1.csv", "k,amount,day\n1,0,\n2,0,\n3,1,\n");
    let output = sandbox.json(&["apply", "d"], 0);
    assert_eq!(failed(&output), json!({"r": 1}));
    assert_eq!(sample(&output, "r")["message"], "r could not be worked out: division by zero");
}

#[test]
fn floats_measure_the_same_on_any_number_of_threads() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(3));
    let rule =
        json!({"type": "aggregate", "expr": "sum(x) + avg(x) + stddev(x) + median(x) = count(DISTINCT x)"});
    sandbox.define("t", &json!({"columns": {"x": {"data_type": "double"}}, "quality_rules": {"r": rule}}));
    for file in 0..12 {
        let rows =
            (0..200).map(|_| format!("{:e}\n", (random.f64() - 0.5) * 10_f64.powi(random.i32(-8..16))));
        sandbox.write(format!("in/t/{file}.csv"), format!("x\n{}", String::from_iter(rows)));
    }
    let measured =
        |threads| sample(&sandbox.json(&["apply", "d", "--dry-run", "--threads", threads], 1), "r").clone();
    let alone = measured("1");
    assert_eq!(alone["values"]["count(DISTINCT x)"], "2400");
    assert_eq!(measured("5"), alone);
}

#[test]
fn a_replay_is_no_delivery() {
    let small = json!({"type": "expression", "expr": "amount < 5", "severity": "QUARANTINE"});
    let sandbox =
        table("append", &json!({"small": small, "enough": {"type": "row_count", "params": {"min": 2}}}));
    sandbox.write("in/t/1.csv", "k,amount,day\n1,1,\n2,2,\n3,9,\n");
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox.define("t", &json!({"quality_rules": {"small": null}}));
    sandbox.run(&["quarantine", "replay", "d/t.yaml"]).exits(0);
    assert_eq!(sandbox.select("t", "k"), ["1", "2", "3"]);
}
