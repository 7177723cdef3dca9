//! `sensitive` is inherited by the columns of other tables that get a sensitive column's values.

use serde_json::{Value, json};

use super::{apply, columns, foreign_key, metadata_containing, mode, query, rule, table};
use crate::support::Sandbox;

const SSN: &str = "zq7x-0199";

fn people() -> Sandbox {
    let sandbox = Sandbox::new();
    let own = columns(&["id: int key", "ssn: string sensitive", "country: string"]);
    sandbox.define("people", &json!({"columns": own, "quality_rules": rule("id > 0", "QUARANTINE")}));
    sandbox.write("in/people/1.csv", format!("id,ssn,country\n1,{SSN},SE\n-1,{SSN},SE\n"));
    sandbox
}

/// A downstream dictionary whose rule fails every row, so that samples show as much as they are allowed to.
fn reader(source: Value, own: Value) -> Value {
    json!({"table": mode("overwrite"), "source": source, "columns": own, "quality_rules": rule("1 = 2", "WARN")})
}

fn inherited(sandbox: &Sandbox, flags: &[&str]) -> Vec<String> {
    let plan = sandbox.json(&[&["plan", "d/t.yaml"], flags].concat(), 0);
    let marks = plan["tables"][0]["inherited_marks"].as_array().cloned().unwrap_or_default();
    marks.iter().map(|mark| mark["column"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn through_any_query_a_mark_reaches_the_columns_that_are_made_from_it() {
    let sandbox = people();
    for (sql, marked) in [
        ("SELECT country AS a, ssn AS b FROM s.people", "b"),
        ("WITH p AS (SELECT * FROM S.People) SELECT upper(ssn) AS a, country AS b FROM p", "a"),
        ("SELECT max(ssn) AS a, country AS b FROM s.people GROUP BY country", "a"),
        ("SELECT country AS a, country AS b FROM s.people UNION ALL SELECT country, ssn FROM s.people", "b"),
        ("SELECT (SELECT min(ssn) FROM s.people) AS a, 'x' AS b", "a"),
        ("SELECT unnest(make_array(ssn)) AS a, country AS b FROM s.people", "a"),
        ("SELECT country AS a, country AS b FROM s.people WHERE ssn <> ''", ""),
        ("SELECT _row AS a, _status AS b FROM s.people_quarantine", "a"),
        // A result column without a name cannot be traced to its source columns.
        ("SELECT country AS a, country AS b, upper(ssn) FROM s.people", "a b"),
    ] {
        sandbox.define("t", &reader(query(sql), columns(&["a: string", "b: string"])));
        assert_eq!(inherited(&sandbox, &["--offline"]).join(" "), marked, "{sql}");
        assert!(!apply(&sandbox).to_string().to_lowercase().contains(SSN), "{sql}");
        assert_eq!(metadata_containing(&sandbox, SSN), [""; 0], "{sql}");
        sandbox.remove("lake/main/s/t");
    }
}

#[test]
fn a_mark_holds_in_a_project_that_lacks_the_dictionary() {
    let sources =
        [table("people"), query("SELECT * FROM s.people"), json!({"path": "../lake/main/s/people"})];
    for source in sources {
        let sandbox = people();
        apply(&sandbox);
        sandbox.remove("d/people.yaml");
        let mut own = columns(&["ssn: string", "country: string", "loud: string"]);
        own["loud"]["transform_expr"] = "upper(ssn)".into();
        sandbox.define("t", &reader(source, own));
        assert_eq!(inherited(&sandbox, &[]), ["ssn", "loud"]);
        let output = sandbox.run(&["apply", "d", "--format", "json"]).exits(0).says("SE").text();
        assert!(!output.to_lowercase().contains(SSN), "{output}");
        assert_eq!(metadata_containing(&sandbox, SSN), [""; 0]);
        assert_eq!(apply(&sandbox)["tables"][0]["status"], "unchanged");
    }
}

#[test]
fn a_mark_follows_a_foreign_key_and_stays_when_that_is_dropped() {
    let sandbox = people();
    sandbox.define(
        "t",
        &json!({"columns": columns(&["who: string"]), "constraints": foreign_key("who", "people", "ssn")}),
    );
    sandbox.write("in/t/1.csv", format!("who\n{SSN}\n{SSN}x\n"));
    assert!(!apply(&sandbox).to_string().contains(SSN));
    assert!(!sandbox.run(&["quarantine", "list", "d"]).exits(0).text().contains(SSN));
    sandbox.define("t", &json!({"constraints": null, "quality_rules": rule("who = ''", "WARN")}));
    assert!(!sandbox.run(&["check", "d", "-v"]).text().contains(SSN));
    assert_eq!(metadata_containing(&sandbox, SSN), [""; 0]);
    sandbox.define("t", &json!({"columns": {"who": {"sensitive": false}}}));
    sandbox.run(&["check", "d", "-v"]).says(SSN);
}

#[test]
fn sensitive_false_stops_a_mark_and_a_partition_needs_it() {
    let sandbox = people();
    let mut own = columns(&["area: string partition"]);
    own["area"]["transform_expr"] = "substring(ssn, 1, 2)".into();
    sandbox.define("t", &reader(table("people"), own));
    sandbox.run(&["validate", "d"]).exits(2).says("as `main.s.people.ssn` is").says("`sensitive: false`");

    sandbox.run(&["apply", "d/people.yaml"]).exits(0);
    sandbox.remove("d/people.yaml");
    sandbox.run(&["apply", "d"]).exits(2).says("sensitive_exposed");
    sandbox.define("t", &json!({"columns": {"area": {"sensitive": false}}}));
    sandbox.define("u", &reader(table("t"), columns(&["area: string"])));
    let output = apply(&sandbox);
    for at in 0..2 {
        assert_eq!(output["tables"][at]["rules"][0]["samples"][0]["row"]["area"], "zq");
    }
    assert_eq!(metadata_containing(&sandbox, SSN), [""; 0]);
}

#[test]
fn a_reader_hides_the_sensitive_column_that_it_leaves_out() {
    let sandbox = people();
    let dictionary = json!({"source": table("people"), "columns": columns(&["id: int"]), "quality_rules": rule("id > 1", "QUARANTINE")});
    sandbox.define("t", &dictionary);
    apply(&sandbox);
    sandbox.remove("d/people.yaml");
    assert!(!sandbox.run(&["quarantine", "list", "d", "-v"]).exits(0).says("SE").text().contains(SSN));
    sandbox.run(&["quarantine", "export", "d", "--out", "held.csv"]).exits(0);
    assert!(!std::fs::read_to_string(sandbox.path("held.csv")).unwrap().contains(SSN));
    sandbox.run(&["quarantine", "discard", "d"]).exits(0);
    assert!(!sandbox.select("t_quarantine", "_row")[0].contains(SSN));
}
