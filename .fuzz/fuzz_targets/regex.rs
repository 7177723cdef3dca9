//! The first line is a Java regular expression or LIKE pattern, and the rest a text. Matches come in order.
#![no_main]

use ingestia_core::expr::regex::{JavaRegex, Replacement};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (pattern, text) = input.split_once('\n').unwrap_or((input, ""));
    for regex in [JavaRegex::new(pattern), JavaRegex::like(pattern, '\\')].iter().flatten() {
        let _ = (regex.is_match(text), Replacement::new(text, regex));
        let mut end = 0;
        for found in regex.matches(text).flatten() {
            assert!(end <= found.range.start && text.get(found.range.clone()).is_some());
            end = found.range.end;
        }
    }
});
