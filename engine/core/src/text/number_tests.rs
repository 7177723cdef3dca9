//! Tests that numbers are parsed exactly or rejected.

use super::*;

fn cents(text: &str) -> Result<i128, CastError> {
    NumberParser::default().scaled(text, 2)
}

#[test]
fn spellings_with_one_reading_are_read() {
    for (text, expected) in [
        (" 12 ", 1200),
        ("+.5", 50),
        ("5.", 500),
        ("−4.500", -450),
        ("1.2345e3", 123_450),
        ("1200E-4", 12),
        ("0e999999", 0),
        ("1,234.50", 123_450),
        ("1.234,50", 123_450),
        ("1234,5", 123_450),
        ("0,120", 12),
        ("1,234,567", 123_456_700),
        ("1.234.567", 123_456_700),
        ("12,34,567", 123_456_700),
        ("1\u{202f}234,500", 123_450),
        ("1'234.5", 123_450),
        ("1.0000000000000000000000000000000000000000000000", 100),
    ] {
        assert_eq!(cents(text), Ok(expected), "{text}");
    }
}

#[test]
fn other_spellings_say_why_not() {
    for (text, expected) in [
        ("1,230", CastError::AmbiguousComma),
        ("4.678", CastError::TooManyDecimals),
        ("1e-999999999", CastError::TooManyDecimals),
        ("1e99", CastError::OutOfRange),
        ("340282366920938463463374607431768211457", CastError::OutOfRange),
        ("$5", CastError::NumberWithSymbol),
        ("(5.00)", CastError::NumberWithSymbol),
        ("--5", CastError::NumberWithSymbol),
        ("1,23,4", CastError::NotNumber),
        ("1 2", CastError::NotNumber),
        ("1.2.3", CastError::NotNumber),
        (".", CastError::NotNumber),
        ("-", CastError::NotNumber),
        ("", CastError::NotNumber),
        ("NaN", CastError::NotNumber),
    ] {
        assert_eq!(cents(text), Err(expected), "{text}");
    }
}

#[test]
fn declared_marks_settle_a_reading() {
    assert_eq!(NumberParser::new(None, Some(',')).integer("1,230"), Ok(1230));
    assert_eq!(NumberParser::new(Some('.'), None).integer("1,230"), Ok(1230));
    assert_eq!(NumberParser::new(None, Some(' ')).scaled("1,230", 2), Ok(123));
    let mut german = NumberParser::new(Some(','), None);
    assert_eq!(german.scaled("1,230", 2), Ok(123));
    assert_eq!(german.scaled("1.230", 3), Ok(1_230_000));
    assert_eq!(german.float::<f64>("1.5"), Err(CastError::WrongSeparators));
    assert!(!german.marks().clash());
}

#[test]
fn a_lone_dot_clashes_with_any_sign_of_decimal_commas() {
    for (other, clashes) in [("2,5", true), ("1.234.567", true), ("1,234.5", false), ("1,234", false)] {
        let mut numbers = NumberParser::default();
        assert_eq!(numbers.scaled("1.234", 3), Ok(1234));
        let _ = numbers.scaled(other, 3);
        assert_eq!(numbers.marks().clash(), clashes, "{other}");
    }
}

#[test]
fn integers_reach_their_limits() {
    let integer = |text| NumberParser::default().integer(text);
    assert_eq!(integer("-9223372036854775808"), Ok(i64::MIN));
    assert_eq!(integer("9223372036854775808"), Err(CastError::OutOfRange));
    assert_eq!(["7.0", "1e3", "0042"].map(integer), [7, 1000, 42].map(Ok));
}

#[test]
fn a_float_never_becomes_another_whole_number_or_zero() {
    let mut numbers = NumberParser::default();
    assert_eq!(numbers.float::<f64>("9007199254740993"), Err(CastError::Inexact));
    assert_eq!(numbers.float::<f32>("16777217.0"), Err(CastError::Inexact));
    assert_eq!(numbers.float::<f64>("100000000000000000000000"), Ok(1e23));
    assert_eq!(numbers.float::<f32>("1e39"), Err(CastError::OutOfRange));
    assert_eq!(numbers.float::<f64>("1e-400"), Err(CastError::OutOfRange));
    assert_eq!(numbers.float::<f64>("-Infinity"), Ok(f64::NEG_INFINITY));
}

#[test]
fn noise_past_fifteen_digits_is_dropped() {
    assert_eq!(fifteen_digits(&(0.1_f64 + 0.7).to_string()).as_deref(), Some("0.8"));
    assert_eq!(fifteen_digits("1234567890123456"), None);
}

#[test]
fn any_number_is_read_back_from_its_spellings() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let value = random.i128(..) >> random.u32(8..127);
        let whole = value.abs() / 1000;
        let fraction = value.abs() % 1000;
        let sign = if value < 0 { "-" } else { "" };
        for text in [
            format!("{sign}{whole}.{fraction:03}"),
            format!("{value}e-3"),
            format!("{sign}{whole},{fraction:03}0"),
        ] {
            assert_eq!(NumberParser::default().scaled(&text, 3), Ok(value), "{text}");
        }
        let float = f64::from_bits(random.u64(..0x7FF0 << 48));
        assert_eq!(NumberParser::default().float(&format!("{float:?}")), Ok(float));
    }
}

#[test]
fn a_plain_float_is_the_one_that_the_standard_library_parses() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..50_000 {
        let mut digits = |most| String::from_iter((0..random.usize(1..=most)).map(|_| random.digit(10)));
        let text = format!("{}.{}", digits(6), digits(20));
        let text = if random.bool() { text } else { format!("-{text}") };
        let mut parser = NumberParser::default();
        assert_eq!(
            parser.float::<f64>(&text).unwrap().to_bits(),
            text.parse::<f64>().unwrap().to_bits(),
            "{text}"
        );
        assert_eq!(
            parser.float::<f32>(&text).unwrap().to_bits(),
            text.parse::<f32>().unwrap().to_bits(),
            "{text}"
        );
    }
}
