//! What `serde_json` takes is JSON here too, with the same strings and the same end.

#![no_main]

use ingestia_core::text::json::{self, Extent};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let ours = json::value(text).map(|cell| cell.show());
    let end = Extent::default().feed(format!("{},", text.trim_ascii()).as_bytes());
    let _ = json::unescape(text);
    let Ok(theirs) = serde_json::from_str::<Value>(text) else { return };
    let ours = ours.expect("serde_json takes it");
    assert_eq!(end, Some(text.trim_ascii().len()));
    if let Value::String(string) = theirs {
        assert_eq!(ours.as_deref(), Some(string.as_str()));
    }
});
