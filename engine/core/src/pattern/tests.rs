//! Tests of patterns as a column's `format` uses them. Spark's own results are recorded in tests/spark.

use chrono::DateTime;

use super::*;

fn read(pattern: &str, text: &str) -> Option<String> {
    Pattern::strict(pattern).unwrap().parse(text).map(|parsed| parsed.local.to_string())
}

#[test]
fn nothing_in_the_text_is_dropped_or_bent() {
    assert_eq!(read("yyyyMMddHHmmssSSS", "20240229235958123").unwrap(), "2024-02-29 23:59:58.123");
    assert_eq!(
        read("d/M/yy H:m:s.SSSSSSSSS", "5/1/24 1:2:3.000000001").unwrap(),
        "2024-01-05 01:02:03.000000001"
    );
    assert_eq!(read("EEE, dd MMM yyyy", "Thu, 29 feb 2024").unwrap(), "2024-02-29 00:00:00");
    assert_eq!(read("yyyy QQQ MM", "2024 Q2 05").unwrap(), "2024-05-01 00:00:00");
    for (pattern, text) in [
        ("dd/MM/yyyy", "30/02/2024"),
        ("dd/MM/yyyy", "31/01/2024 10:00"),
        ("dd/MM/yyyy", "31/01/24"),
        ("dd/MM/yyyy", "31/01/20245"),
        ("EEE, dd MMM yyyy", "Fri, 29 Feb 2024"),
        ("yyyy-MM-dd hh a", "2024-01-01 13 PM"),
        ("yyyy-MM-dd HH:mm:ss", "2024-01-01 23:59:60"),
        ("yyyy-MM-dd z", "2024-01-01 CST"),
    ] {
        assert_eq!(read(pattern, text), None, "{text}");
    }
}

#[test]
fn a_pattern_that_would_guess_is_refused() {
    for (pattern, expected) in [
        ("dd/MM", "no year"),
        ("dd/mm/yyyy", "`MM`"),
        ("DD/MM/yyyy", "`dd`"),
        ("YYYY-MM-dd", "`yyyy`"),
        ("yyyy-MM-dd hh:mm", "`HH`"),
        ("%Y-%m-%d", "strftime"),
        ("yyyy-MM-ddTHH", "single quotes"),
        ("yyyy-MM-dd'T", "never closed"),
    ] {
        let error = Pattern::strict(pattern).unwrap_err();
        assert!(error.to_string().contains(expected), "{pattern}: {error}");
    }
}

#[test]
fn what_is_written_reads_back() {
    let mut rng = fastrand::Rng::with_seed(5);
    for text in
        ["yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX", "EEEE d MMMM y G, h:m:s.SSSSSS a O", "yyyyDDDkkmmssSSSSSS VV"]
    {
        let pattern = Pattern::strict(text).unwrap();
        assert!(pattern.has_time() && pattern.has_zone());
        for _ in 0..500 {
            let micros = rng.i64(-62_135_596_800_000_000..253_402_300_800_000_000);
            let local = DateTime::from_timestamp_micros(micros).unwrap().naive_utc();
            let mut written = String::new();
            pattern.format(local, &mut written);
            assert_eq!(
                pattern.parse(&written),
                Some(ParsedDateTime { local, zone: Zone::parse("Z") }),
                "{written}"
            );
        }
    }
}
