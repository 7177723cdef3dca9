//! Tests of encodings, syntax errors and size limits.

use super::*;
use crate::diagnostic::Code;

const TEXT: &str = "a:\n  b: [007, NO, 'é']\n";

fn items(bytes: &[u8]) -> Vec<(ScalarKind, String, Option<u64>)> {
    let document = Document::parse("f", bytes).unwrap();
    let items = document.root().get("a").get("b").items().unwrap();
    items
        .map(|at| {
            (at.scalar().unwrap().0, at.scalar().unwrap().1.to_owned(), at.error(Code::Syntax, "").line)
        })
        .collect()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    Document::parse("f", bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_gives_the_same_values_and_lines() {
    let clean = items(TEXT.as_bytes());
    assert_eq!(
        clean[..2],
        [(ScalarKind::Number, "007".into(), Some(2)), (ScalarKind::Text, "NO".into(), Some(2))]
    );
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let marked = format!("\u{feff}{TEXT}");
    for saved in [
        marked.clone().into_bytes(),
        TEXT.replace('\n', "\r\n").into_bytes(),
        TEXT.replace('\n', "\r").into_bytes(),
        format!("{TEXT}---\n\u{1a}").into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(TEXT, u16::to_le_bytes),
        b"{\"a\":{\n\t\"b\":[007,\"NO\",\"\\u00e9\"]\n\t}\n}".to_vec(),
    ] {
        assert_eq!(items(&saved), clean, "{saved:?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_names_the_place_and_the_cause() {
    for (bytes, place, cause) in [
        (&b"a:\n\tb: 1\n"[..], "f:2:1", "tab"),
        (b"a:\n  b: caf\xe9\n", "f:2:9", "UTF-8"),
        ("a:\n\u{a0}\u{a0}b: 1\n".as_bytes(), "f:2:1", "no-break"),
        ("a:\n  b:\u{a0}1\n  c: 2\n".as_bytes(), "f:2:5", "no-break"),
        (b"```yaml\na: 1\n```\n", "f:1:1", "Markdown"),
        (b"a:\n<<<<<<< HEAD\n  b: 1\n=======\n", "f:2:1", "merge conflict"),
        (b"{\n  // why\n  \"a\": {\"b\": 1}\n}", "f:2:3", "no comments"),
        (b"a: 1\n\0b: 2\n", "f:2:1", "control character"),
        (b"a: \"\\d+\"\n", "f:1", "single quotes"),
        (b"a: 1\n---\nb: 2\n", "f:3:1", "second YAML document"),
        (b"a: {b: 1\n", "f:1", "brackets"),
        (b"a: &x [*x]\n", "f:1:8", "inside the value"),
        (b"a: {{b}: 1}\n", "f:1:5", "key must be text"),
    ] {
        let message = refusal(bytes);
        assert!(message.starts_with(place) && message.contains(cause), "{message}");
    }
}

#[test]
fn what_would_break_a_line_of_keys_is_plain_text_in_a_description() {
    assert!(Document::parse("f", "a: |\n  \u{3000}note: one\n  \ttwo\n  // three\n".as_bytes()).is_ok());
}

#[test]
fn limits_are_met_before_memory_is() {
    assert!(refusal("[".repeat(100) + &"]".repeat(100)).contains("nested"));
    assert!(refusal(vec![b' '; MAX_BYTES + 1]).contains("larger"));
    let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(10));
    assert!(refusal(format!("k0: &k0 x\n{}", String::from_iter((1..12).map(level)))).contains("aliases"));
    let wrap = |n: usize| format!("k{n}: &k{n} [*k{}]\n", n - 1);
    assert!(refusal(format!("k0: &k0 x\n{}", String::from_iter((1..99).map(wrap)))).contains("nested"));
}

#[test]
fn merge_keys_give_way_to_own_keys_and_to_earlier_ones() {
    let text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\n";
    let document = Document::parse("f", text.as_bytes()).unwrap();
    let merged: Vec<_> =
        document.root().get("c").entries().map(|(key, at)| (key, at.scalar().unwrap().1)).collect();
    assert_eq!(merged, [("x", "3"), ("y", "1"), ("z", "2")]);
}

#[test]
fn a_part_of_a_value_is_found_through_quotes_and_folds() {
    for (text, line, column) in [
        ("e: é + bad\n", 1, 8),
        ("e: '''b'' + bad'\n", 1, 13),
        ("e: \"'\\\\b' + bad\"\n", 1, 13),
        ("e: >\n  b +\n  bad\n", 3, 3),
        ("e: |-\n  b\n    + bad\n", 3, 7),
    ] {
        let document = Document::parse("f", text.as_bytes()).unwrap();
        let at = document.root().get("e");
        let start = at.scalar().unwrap().1.find("bad").unwrap();
        let diagnostic = at.within(start..start + 3).error(Code::Syntax, "");
        assert_eq!(
            (diagnostic.line, diagnostic.column, diagnostic.length),
            (Some(line), Some(column), Some(3)),
            "{text}"
        );
    }
}

#[test]
fn snippets_hold_no_credentials() {
    for line in
        ["lake: s3://me:hunter2@host/x", "lake: https://h/x?sig=hunter2", "x: {secret_access_key: hunter2}"]
    {
        let document = Document::parse("f", line.as_bytes()).unwrap();
        let snippet = document.root().error(Code::Syntax, "").snippet.unwrap();
        assert!(!snippet.contains("hunter2") && snippet.len() == line.len(), "{snippet}");
    }
}
