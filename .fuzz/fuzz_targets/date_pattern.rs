//! The first line is a pattern or format, and the rest a text for it and for Spark's casts. None may panic.
#![no_main]

use chrono::{DateTime, NaiveDateTime};
use ingestia_core::expr::Value;
use ingestia_core::expr::value::{NumberFormat, Printf};
use ingestia_core::pattern::Pattern;
use ingestia_core::types::DataType::{self, Boolean, Date, Double, Int, Timestamp};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (written, text) = input.split_once('\n').unwrap_or((input, ""));
    for compile in [Pattern::strict, Pattern::for_parsing, Pattern::for_formatting] {
        let Ok(pattern) = compile(written) else { continue };
        if let Some(parsed) = pattern.parse(text) {
            let _ = parsed.zone.and_then(|zone| zone.to_local(zone.to_utc(parsed.local)?));
        }
        for time in [NaiveDateTime::MIN, DateTime::UNIX_EPOCH.naive_utc(), NaiveDateTime::MAX] {
            let mut out = String::new();
            pattern.format(time, &mut out);
            let _ = pattern.parse(&out);
        }
    }
    if let Some(format) = NumberFormat::new(written) {
        let _ = format.write(format.parse(text).unwrap_or(-1), 2);
    }
    for to in [Boolean, Int, Double, Date, Timestamp, DataType::Decimal { precision: 38, scale: 9 }] {
        if let (Some(value), Some(printf)) = (Value::from_text(text, &to), Printf::new(written)) {
            let _ = printf.write([(value, &to)].into_iter());
        }
    }
});
