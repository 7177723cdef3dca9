//! `test`, with dictionaries in YAML as users write them.

use serde_json::{Value, json};

use crate::support::{Sandbox, repository};

fn project(dictionary: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ingestia.yaml", "lake: ${NO_SUCH_VARIABLE}\n");
    sandbox.write("orders.yaml", dictionary);
    sandbox
}

/// The blocks of docs/guides/testing.md in one language.
fn documented(language: &str) -> String {
    let page = std::fs::read_to_string(repository("docs/guides/testing.md")).unwrap();
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0.to_owned()
}

/// The failures of each test of the only table.
fn failures(sandbox: &Sandbox, exit: i32) -> Value {
    let output = sandbox.json(&["test", "orders.yaml"], exit);
    output["tables"][0]["tests"].as_array().unwrap().iter().map(|test| test["failures"].clone()).collect()
}

#[test]
fn the_documented_example_passes_and_fails_as_it_says() {
    let sandbox = project(&documented("yaml"));
    sandbox.run(&["test", "orders.yaml"]).exits(0).says("2 tests passed");
    assert_eq!(std::fs::read_dir(sandbox.path(".")).unwrap().count(), 2);

    sandbox.write("orders.yaml", documented("yaml").replace("* 0.2,", "* 0.25,"));
    sandbox.run(&["test", "orders.yaml", "--report", "r.xml"]).exits(1).says(&documented("text"));
    let junit = std::fs::read_to_string(sandbox.path("r.xml")).unwrap();
    assert!(
        junit.contains(r#"tests="2""#) && junit.contains(r#"failures="1""#) && junit.contains("2.50"),
        "{junit}"
    );
    sandbox.run(&["test", "orders.yaml", "--report", "r.html"]).exits(2);
    sandbox.run(&["test", "orders.yaml", "--report", "missing/r.xml"]).exits(2).says("folder does not exist");
}

#[test]
fn tests_are_no_part_of_the_fingerprint() {
    let fingerprint = |dictionary: &str| {
        project(dictionary).json(&["plan", "orders.yaml", "--offline"], 0)["tables"][0]["fingerprint"].clone()
    };
    let with = documented("yaml");
    assert_eq!(fingerprint(&with), fingerprint(with.split_once("    tests:").unwrap().0));
}

#[test]
fn given_rows_are_read_as_the_source_would_send_them() {
    let sandbox = project(
        r#"
data_dictionary:
  orders:
    table: {schema: s, write_mode: append, location: "${NOWHERE}"}
    source: {path: "${NOWHERE}/*.csv", delimiter: ";", decimal: ",", null_values: [NA], skip_rows: 3, timezone: Europe/Paris}
    columns:
      code:       {data_type: string, aliases: [Kode]}
      amount:     {data_type: "decimal(9,2)"}
      at:         {data_type: timestamp}
      tags:       {data_type: "array<int>"}
      sizes:      {data_type: "map<string,int>"}
      buyer.city: {data_type: string, target_column: city}
      salted:     {data_type: string, transform_expr: "concat(secret('NO_SUCH_SECRET'), suffix)"}
      origin:     {data_type: string, transform_expr: "concat(_source_file, ' ', current_date())"}
    tests:
      spelling:
        as_of: 2024-03-09
        file: north.csv
        given:
          - {code: 007, amount: "1,5", at: 2024-01-01 12:00:00, tags: [1, 2], buyer: {city: Oslo}, suffix: 1.10}
          - {Kode: "", amount: NA, sizes: {s: 1, m: 2}}
        expect:
          rows:
            - {code: "", sizes: {m: 2, s: 1}, origin: north.csv 2024-03-09}
            - {code: 007, amount: 1.5, at: "2024-01-01T11:00:00Z", tags: [1, 2], city: Oslo, salted: NO_SUCH_SECRET1.10, origin: north.csv 2024-03-09}
      nothing: {given: [], expect: {rows: [], violations: {}}}
"#,
    );
    assert_eq!(failures(&sandbox, 0), json!([[], []]));
}

#[test]
fn each_unmet_expectation_is_reported() {
    let sandbox = project(
        r#"
data_dictionary:
  orders:
    table: {schema: s, write_mode: scd2}
    columns:
      k: {data_type: int, key: true}
      n: {data_type: int, delta_column: true}
    quality_rules:
      small: {type: range, params: {column: k, max: 9}, severity: SKIP, max_failures: 1%}
      many:  {type: row_count, params: {min: 100}}
    tests:
      history:
        loaded: [{k: 1, n: 1}]
        given: [{k: 1, n: 5}, {k: 10, n: 1}]
        expect: {rows: [{_valid_from: 1, _valid_to: 5}, {_valid_from: 5}], violations: {small: 1}}
      implied rejection: {given: [{k: x, n: 1}], expect: {violations: {"type:k": [1]}, rows: []}}
      asked for limits: {given: [{k: 10, n: 1}], expect: {status: rejected}}
      asked for the whole: {given: [{k: 1, n: 1}], expect: {violations: {many: 1}}}
      lands: {given: [{k: 1, n: 1}], expect: {status: rejected, violations: {small: 1}}}
      is rejected: {given: [{k: 1, n: 1}, {k: 2}], expect: {rows: [{k: 1}]}}
      other row: {given: [{k: 1, n: 1}, {k: 10, n: 1}], expect: {violations: {small: [1]}, counts: {inserted: 2}}}
      unnamed: {given: [{k: 10, n: 1}], expect: {violations: {}}}
      bad start: {loaded: [{k: 10, n: 1}], given: [], expect: {rows: []}}
      repeats: {given: [{k: 1, n: 1}, {k: 2, n: 1}], expect: {rows: [{n: 1}]}}
"#,
    );
    let expected = json!([
        [],
        [],
        [],
        [],
        [
            "expected the run to be rejected, but it committed",
            "expected `small` to fail on 1 row, but it held"
        ],
        ["the run was rejected: `not_null:n` failed on row 2: n must have a value (n = NULL)"],
        [
            "expected `small` to fail on row 1, but it failed on row 2: k must be at most 9 (k = \"10\")",
            "expected 2 rows inserted, but found 1",
        ],
        ["expected `small` to hold, but it failed on row 1: k must be at most 9 (k = \"10\")"],
        ["the rows of `loaded` do not all load: `small` failed on row 1: k must be at most 9 (k = \"10\")"],
        ["the table's rows differ"],
    ]);
    assert_eq!(failures(&sandbox, 1), expected);
}

#[test]
fn an_impossible_expected_value_is_a_dictionary_error() {
    let sandbox = project(&documented("yaml").replace("tax: 2}", "tax: 2.001}"));
    let fault = &sandbox.json(&["test", "orders.yaml"], 2)["diagnostics"][0];
    assert_eq!([&fault["code"], &fault["line"]], [&json!("invalid_test"), &json!(21)]);
}
