//! Tests that the parser accepts the same documents as `serde_json` and preserves values exactly.

use serde_json::Value;

use super::*;

#[test]
fn members_keep_their_text() {
    let mut found = Vec::new();
    let text = r#" {"a": 9007199254740993.10, "b\n":"Zo\u00eb\ud83d\ude00", "c":[1,{"d":null}], "e":null} "#;
    members(text, |name, value| found.push(format!("{}={:?}", key(name), value.show()))).unwrap();
    assert_eq!(
        found,
        [
            r#"a=Some("9007199254740993.10")"#,
            "b\n=Some(\"Zoë😀\")",
            r#"c=Some("[1,{\"d\":null}]")"#,
            "e=None"
        ]
    );
    assert_eq!(unescape(r"\ud83d!"), None);
}

#[test]
fn depth_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(value(&nested(MAX_DEPTH)).is_ok());
    assert_eq!(value(&nested(100_000)), Err(JsonError { at: MAX_DEPTH, too_deep: true }));
}

#[test]
fn it_agrees_with_serde_on_damaged_documents() {
    let mut random = fastrand::Rng::with_seed(5);
    let valid = r#"{"key":[1,-0.5e+1,true,null,{"a b":"a long \"text\" \\ \u00e9"}],"":{},"z":[]}"#;
    for _ in 0..5000 {
        let mut text = valid.to_owned();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..text.len());
            text.replace_range(
                at..=at,
                ["", "\"", ",", "0", "\\", "]", "}", " ", "\t", ":", "."][random.usize(..11)],
            );
        }
        let is_json = serde_json::from_str::<Value>(&text).is_ok();
        assert_eq!(value(&text).is_ok(), is_json, "{text}");
        if is_json {
            let text = text.trim().to_owned() + ",1";
            let mut extent = Extent::default();
            let (first, second) = text.as_bytes().split_at(random.usize(..text.len()));
            let end = extent.feed(first).or_else(|| Some(first.len() + extent.feed(second)?));
            assert_eq!(end, Some(text.len() - 2), "{text}");
        }
    }
}
