//! Tests that dates and times are parsed only when they are unambiguous.

use chrono::NaiveDate;

use super::*;

const DAY: i32 = 19_753;
const MORNING: i64 = DAY as i64 * MICROS_PER_DAY + 37_800_000_000;

#[test]
fn spellings_of_one_day() {
    for text in [
        "2024-01-31",
        " 2024-1-31 ",
        "2024/01/31",
        "2024.01.31",
        "20240131",
        "31.01.2024",
        "31. 1. 2024",
        "31 Jan 2024",
        "31-JAN-2024",
        "31Jan2024",
        "January 31st, 2024",
        "Wed, 31 Jan 2024",
        "2024-Jan-31",
        "2024年1月31日",
        "2024-01-31 00:00:00",
        "2024-01-31T00:00:00.000Z",
    ] {
        assert_eq!(TimeParser::default().date(text), Ok(DAY), "{text}");
    }
}

#[test]
fn spellings_that_are_not_one_day() {
    for (text, expected) in [
        ("01/02/2024", CastError::AmbiguousDate),
        ("31/01/2024", CastError::AmbiguousDate),
        ("01-02-2024", CastError::AmbiguousDate),
        ("31.01.24", CastError::ShortYear),
        ("2023-02-29", CastError::NoSuchTime),
        ("Mon, 31 Jan 2024", CastError::NoSuchTime),
        ("0000-01-01", CastError::YearRange),
        ("45322", CastError::NumberAsDate),
        ("2024-01-31 10:30", CastError::HasTime),
        ("2024-01", CastError::NotDate),
        ("Jan 2024", CastError::NotDate),
        ("2024-01-311", CastError::NotDate),
        ("", CastError::NotDate),
    ] {
        assert_eq!(TimeParser::default().date(text), Err(expected), "{text}");
    }
}

#[test]
fn spellings_of_one_instant() {
    for text in [
        "2024-01-31 10:30",
        "2024-01-31T10:30:00Z",
        "2024-01-31T16:00:00+05:30",
        "2024-01-31 16:00:00 +0530",
        "2024-01-31 09:30:00-01",
        "2024-01-31 10:30:00.000000000 UTC",
        "2024-01-31 11:30:00 +0100 CET",
        "2024-01-31T11:30:00+01:00[Europe/Paris]",
        "2024-01-31 11:30:00 Europe/Paris",
        "20240131T103000Z",
        "Jan 31, 2024, 10:30 AM",
    ] {
        assert_eq!(TimeParser::default().timestamp(text), Ok(MORNING), "{text}");
    }
}

#[test]
fn nothing_is_dropped_from_a_time() {
    let times = TimeParser::default();
    assert_eq!(times.timestamp("2024-01-31 10:30:00.0007"), Ok(MORNING + 700));
    assert_eq!(times.timestamp("2024-01-31 10:30:00.0000001"), Err(CastError::SubMicrosecond));
    assert_eq!(times.timestamp("2024-01-31 10:30:00 CST"), Err(CastError::UnknownZone));
    assert_eq!(times.timestamp("2024-01-31 23:59:60"), Err(CastError::NoSuchTime));
    assert_eq!(times.timestamp("9999-12-31T23:30:00-01:00"), Err(CastError::YearRange));
    assert_eq!(times.timestamp_ntz("2024-01-31T10:30:00Z"), Err(CastError::HasZone));
}

#[test]
fn a_clock_change_has_no_single_reading() {
    let madrid = TimeParser { pattern: None, zone: Zone::parse("Europe/Madrid") };
    assert_eq!(madrid.timestamp("2024-01-31 11:30:00"), Ok(MORNING));
    assert_eq!(madrid.timestamp("2025-03-30 02:15:00"), Err(CastError::ClockChange));
    assert_eq!(madrid.timestamp("2025-10-26 02:15:00"), Err(CastError::ClockChange));
}

#[test]
fn a_format_is_the_only_spelling() {
    let times = TimeParser { pattern: Pattern::strict("dd/MM/yyyy").ok(), zone: None };
    assert_eq!(times.date("31/01/2024"), Ok(DAY));
    assert_eq!(times.date("2024-01-31"), Err(CastError::NotInFormat));
}

#[test]
fn serials_count_from_their_epoch() {
    assert_eq!(serial_micros(45_322.437_5, Epoch::From1900), Ok(MORNING));
    assert_eq!(serial_micros(43_860.437_5, Epoch::From1904), Ok(MORNING));
    assert_eq!(serial_micros(1.0, Epoch::From1900), TimeParser::default().timestamp("1900-01-01"));
    assert_eq!(serial_micros(60.0, Epoch::From1900), Err(CastError::NoSuchTime));
}

#[test]
fn the_fast_path_agrees_with_the_calendar() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let year = random.i32(1..=9999);
        let month = random.u32(0..=13);
        let day = random.u32(0..=32);
        let expected = NaiveDate::from_ymd_opt(year, month, day).map(|day| day.to_epoch_days());
        assert_eq!(TimeParser::default().date(&format!("{year:04}-{month:02}-{day:02}")).ok(), expected);
    }
}
