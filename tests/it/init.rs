//! `init` drafts a dictionary that loads its file.

use crate::support::Sandbox;

/// Drafts a dictionary for a file, loads the file with it, and returns the table's rows.
fn loaded(file: &str, content: &[u8], flags: &[&str], columns: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write(file, content);
    sandbox.run(&[&["init", file, "--name", "t", "--out", "d/deep/t.yaml"], flags].concat()).exits(0);
    let outcome = sandbox.json(&["apply", "d", "--strict"], 0);
    assert_eq!(outcome["diagnostics"], serde_json::json!([]));
    sandbox.select("main.raw.t", columns)
}

#[test]
fn text_files_in_any_dialect_load_with_their_values() {
    let rows = ["01234 | 1234.50 | 2024-01-31 | Zoë", "99999 | NULL | 2024-02-01 | Al"];
    for (file, content) in [
        ("in/a.csv", &b"Zip Code;Price;Seen;Who\r\n01234;1.234,5;31/01/2024;Zo\xeb\r\n99999;NA;1/2/2024;Al\r\n"[..]),
        ("in/[b] ${x}.txt", "Zip Code\tPrice\tSeen\tWho\n01234\t$1,234.50\t1/31/2024\tZoë\n99999\t\t2/1/2024\tAl\n".as_bytes()),
        (
            "in/c.json",
            r#"{"page": {"items": [{"Zip Code": "01234", "Price": 1234.5, "Seen": "2024-01-31", "Who": "Zoë"},
                {"Zip Code": "99999", "Seen": "2024-02-01", "Who": "Al"}]}}"#
                .as_bytes(),
        ),
    ] {
        assert_eq!(loaded(file, content, &[], r#"zip_code, "Price", "Seen", "Who""#), rows, "{file}");
    }
}

#[test]
fn a_table_is_drafted_with_its_own_types() {
    let sandbox = Sandbox::new();
    sandbox.write("in/t/1.jsonl", r#"{"n": 1, "tags": ["a"]}"#);
    let columns = serde_json::json!({"n": {"data_type": "smallint"}, "tags": {"data_type": "array<string>"}});
    sandbox.define("t", &serde_json::json!({"columns": columns}));
    sandbox.run(&["apply", "d"]).exits(0);
    let draft = sandbox.run(&["init", "lake/main/s/t"]).exits(0).says("smallint").says("array<string>");
    sandbox.write("elsewhere/t.yaml", draft.stdout);
    sandbox.run(&["apply", "elsewhere", "--strict"]).exits(0);
    assert_eq!(sandbox.select("main.raw.t", "n, tags[1]"), ["1 | a"]);
}

#[test]
fn a_dictionary_is_never_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "n\n1\n");
    sandbox.write("a.yaml", "edited");
    sandbox.run(&["init", "a.csv", "--out", "a.yaml"]).exits(2).says("exists already");
    assert_eq!(std::fs::read_to_string(sandbox.path("a.yaml")).unwrap(), "edited");
}

#[test]
fn columns_without_a_name_of_their_own_are_left_out() {
    for content in [",a\n0,x\n1,y\n", "b,a,b,c,C\n1,x,2,3,4\n1,y,2,3,4\n"] {
        let sandbox = Sandbox::new();
        sandbox.write("t.csv", content);
        sandbox.run(&["init", "t.csv", "--out", "d/t.yaml"]).exits(0);
        sandbox.run(&["apply", "d"]).exits(0);
        assert_eq!(sandbox.select("main.raw.t", "a"), ["x", "y"], "{content}");
    }
}

/// The draft for a folder of these files, and the rows that it loads.
fn of_folder(files: &[&str], columns: &str) -> (String, Vec<String>) {
    let sandbox = Sandbox::new();
    files.iter().enumerate().for_each(|(at, content)| sandbox.write(format!("in/{at}.txt"), content));
    sandbox.run(&["init", "in", "--name", "t", "--out", "d/t.yaml"]).exits(0);
    sandbox.run(&["apply", "d"]).exits(0);
    (std::fs::read_to_string(sandbox.path("d/t.yaml")).unwrap(), sandbox.select("main.raw.t", columns))
}

#[test]
fn the_header_is_found_by_what_its_cells_hold() {
    assert_eq!(of_folder(&["1,2024-01-01\n2,2024-01-02\n"], "count(*)").1, ["2"]);
    assert_eq!(of_folder(&["id,payee\n1,a,\n2,b,\n"], "id, payee").1, ["1 | a", "2 | b"]);
    let (draft, rows) = of_folder(&["Printed,2024-01-31\nid,payee\n1,a\n2,b\n"], "id, payee");
    assert!(rows == ["1 | a", "2 | b"] && draft.contains("Left out: what stands above line 2"), "{draft}");
}

#[test]
fn every_header_of_a_folder_is_read() {
    let (_, rows) = of_folder(&["id,name\n1,a\n", "id,town\n2.5,Bern\n"], "name, town");
    assert_eq!(rows, ["NULL | Bern", "a | NULL"]);
}

#[test]
fn what_stands_beside_the_records_is_named() {
    let (draft, rows) = of_folder(&[r#"{"store": "Bern", "items": [{"id": 1}, {"id": 2}]}"#], "id");
    assert!(rows == ["1", "2"] && draft.contains("Left out: `store`"), "{draft}");
}

#[test]
fn years_and_dates_name_columns_unless_the_rows_below_have_them_too() {
    assert_eq!(
        of_folder(&["land,2019,2020,total\nES,1,2,3\nFR,4,5,9\n"], "land, total").1,
        ["ES | 3", "FR | 9"]
    );
    assert_eq!(of_folder(&["A,2024-01-01,2024-01-05\nB,2024-02-01,2024-02-05\n"], "c0").1, ["A", "B"]);
    assert_eq!(loaded("in/a.json", br#"[[1, "a"], [2, "b"]]"#, &[], "c0, c1"), ["1 | a", "2 | b"]);
}

#[test]
fn personal_columns_are_marked_and_still_load() {
    let sandbox = Sandbox::new();
    let record =
        r#"{"id": 1, "birthDate": "1984-03-09", "who": {"e-mail": "a@b.example"}, "email_count": 2}"#;
    sandbox.write("in/a.jsonl", record);
    let draft =
        sandbox.run(&["init", "in/a.jsonl"]).exits(0).says("birthDate: {data_type: date, sensitive: true}");
    let draft =
        draft.says("its field `e-mail` suggests an email address").says("email_count: {data_type: bigint}");
    sandbox.write("d/a.yaml", draft.stdout);
    sandbox.run(&["apply", "d", "--strict"]).exits(0);
    assert_eq!(sandbox.select("main.raw.a", r#""birthDate""#), ["1984-03-09"]);
}
