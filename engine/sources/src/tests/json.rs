//! JSON documents and JSON Lines.

use super::{AB, Case};

#[test]
fn every_form_gives_the_same_records() {
    for (name, content, options) in [
        ("1.jsonl", "{\"a\":1,\"b\":\"x\"}\r\n{\"B\":\"\\u0079\", \"a\":\"2\"}", ""),
        ("1.jsonl", "[{\"a\":1,\"b\":\"x\"},\n{\"a\":2,\"b\":\"y\"}]", ""),
        ("1.json", "{\"a\":1,\"b\":\"x\"}\n{\"a\":2.0,\"b\":\"y\"}\n\n", ""),
        ("1.json", "{\"a\":1,\n\"b\":\"x\"}{\n\"a\":2,\"b\":\"y\"}", ""),
        ("export", "\u{feff} [ {\"a\":1,\"b\":\"x\"} ,\n {\"a\":2e0,\"b\":\"y\"} ] ", ""),
        (
            "1.json",
            "{\"n\":[\"]\"],\"P\":{\"r\":[{\"a\":1,\"b\":\"x\"}]},\"z\":0}\n{\"p.r\":[{\"a\":2,\"b\":\"y\"}]}",
            "records: p.r",
        ),
    ] {
        assert_eq!(Case::new(AB, options).with(name, content).read().rows, ["1: 1|x", "2: 2|y"], "{content}");
    }
}

#[test]
fn numbers_are_exact_and_ignore_the_text_options() {
    let case = Case::new(
        "a: {data_type: bigint}, b: {data_type: 'decimal(22,3)'}, c: {data_type: string}",
        "decimal: ','",
    );
    let content = "{\"a\":9007199254740993,\"b\":1234567890123456789.125,\"c\":1.50}\n{\"a\":9223372036854775808,\"b\":\"1,5\",\"c\":[1, 2]}\n";
    let expected =
        ["1: 9007199254740993|1234567890123456789.125|1.50", "2: !9223372036854775808|1.500|[1, 2]"];
    assert_eq!(case.with("1.jsonl", content).read().rows, expected);
}

#[test]
fn a_broken_line_costs_only_its_row() {
    let content = b"{\"a\":1}\n{\"a\":\n[2]\n{\"a\":3,\"A\":4}\n{\"b\":\"\xEB\",\"c\":NaN}\n{\"a\":true,\"b\":\"\\ud800\"}\n";
    let read = Case::new(AB, "").with("1.jsonl", content).read();
    let expected =
        ["1: 1|-", "2: malformed", "3: malformed", "4: malformed", "5: -|!\\xEB", "6: !true|!\\ud800"];
    assert_eq!((read.rows, read.extra), (expected.map(String::from).to_vec(), vec!["c".to_owned()]));
    assert_eq!(read.originals[1], r#"{"_line":"{\"a\":"}"#);
    assert!(read.originals.iter().all(|row| serde_json::from_str::<serde_json::Value>(row).is_ok()));
}

#[test]
fn dotted_keys_and_nested_columns() {
    let columns = "c.id: {data_type: int, target_column: id}, tags: {data_type: 'array<date>'}, \
                   s: {data_type: 'struct<n:int,m:map<string,int>>'}";
    let content = r#"{"c":{"ID":1},"tags":["2024-01-31",null],"s":{"m":{"k":1},"x":0}}
{"c":{"id":1},"c.id":2,"tags":["soon"],"s":null}
{"c":null,"tags":[],"s":[]}
"#;
    let read = Case::new(columns, "").with("1.jsonl", content).read();
    assert_eq!(
        read.rows,
        [r#"1: 1|["2024-01-31",null]|{"n":null,"m":{"k":1}}"#, r#"2: 2|!["soon"]|-"#, "3: -|[]|![]"]
    );
    assert_eq!(read.extra, ["s.x"]);
}

#[test]
fn a_damaged_document_is_rejected() {
    let deep = format!("{{\"a\":{}}}\n", "[".repeat(5000));
    for (name, content, options, words) in [
        ("1.jsonl", "{\"a\":1,\"b\":\"x\"}\n{\"a\":2,\"b", "", &["in/1.jsonl:2", "cut off"][..]),
        ("1.jsonl", "{\"a\":1}\n{\"a\":2,\"bee\":0}\n", "", &["in/1.jsonl", "`b`", "`bee`"]),
        ("1.jsonl", &deep, "", &["in/1.jsonl:1", "limit"]),
        ("1.json", "[{\"a\":1,\"b\":\"x\"},\n{\"a\":2,\"b\":\"y\"}", "", &["in/1.json:2", "cut off"]),
        ("1.json", "[{\"a\":1,\"b\":\"x\"},\n]", "", &["in/1.json:2", "not valid JSON"]),
        ("1.json", "[{\"a\":1,\n\"b\":x}]", "", &["in/1.json:2", "not valid JSON"]),
        ("1.json", "{\"items\":[{\"a\":1,\"b\":\"x\"}]}", "", &["source.records", "`items`"]),
        ("1.json", "{\"items\":[]}", "records: rows", &["source.records", "`rows`"]),
    ] {
        Case::new(AB, options).with(name, content).assert_rejected(words);
    }
}

#[test]
fn no_records_are_no_rows() {
    assert!(Case::new(AB, "").with("1.json", "[]").with("2.jsonl", "\n").read().rows.is_empty());
}

#[test]
fn a_dotted_key_does_not_lose_what_an_array_holds() {
    let case = Case::new("c.id: {data_type: string, target_column: id}", "");
    let read = case.with("1.jsonl", "{\"c\":{\"id\":1}}\n{\"c\":[{\"id\":2}]}\n{\"c\":[]}\n").read();
    assert_eq!(read.rows, ["1: 1", r#"2: ![{"id":2}]"#, "3: -"]);
}

#[test]
fn concatenated_objects_and_arrays_of_arrays_are_records() {
    let glued = Case::new(AB, "").with("1.json", r#"{"a":1,"b":"x"}{"a":2,"b":"y"}"#);
    assert_eq!(glued.read().rows, ["1: 1|x", "1: 2|y"]);
    let arrays = Case::new(AB, "").with("1.json", "[[\"b\",\"a\"],\n[\"x\",1],\n[null,2]]");
    assert_eq!(arrays.read().rows, ["2: 1|x", "3: 2|-"]);
    let joined = |header| Case::new(AB, "").with("1.jsonl", format!("[\"a\",\"b\"]\n[1,\"x\"]\n{header}\n"));
    assert_eq!(joined(r#"["a","b"]"#).read().rows, ["2: 1|x"]);
    joined(r#"["b","a"]"#).assert_rejected(&["in/1.jsonl:3", "header"]);
}

#[test]
fn a_dotted_key_into_a_plain_value_is_invalid() {
    let case = Case::new("o.id: {data_type: int, target_column: id}", "");
    let read = case.with("1.jsonl", "{\"o\":{\"id\":1}}\n{\"o\":null}\n{\"o\":7}\n").read();
    assert_eq!(read.rows, ["1: 1", "2: -", "3: !7"]);
}
