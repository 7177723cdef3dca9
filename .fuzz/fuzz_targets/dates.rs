//! The fast paths for dates and times agree with the general parser.

#![no_main]

use ingestia_core::text::{MICROS_PER_DAY, TimeParser, Zone};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A leading space keeps a text off the fast paths.
    let spaced = format!(" {text}");
    for zone in [None, Zone::parse("America/Sao_Paulo")] {
        let times = TimeParser { pattern: None, zone };
        assert_eq!(times.date(text), times.date(&spaced));
        assert_eq!(times.timestamp(text), times.timestamp(&spaced));
        assert_eq!(times.timestamp_ntz(text), times.timestamp_ntz(&spaced));
        if let (Ok(day), Ok(local)) = (times.date(text), times.timestamp_ntz(text)) {
            assert_eq!(i64::from(day) * MICROS_PER_DAY, local);
        }
    }
});
