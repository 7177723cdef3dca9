//! A text is the same number as an integer, a decimal and a float.

#![no_main]

use ingestia_core::text::{NumberParser, boolean, fifteen_digits};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [marks, scale, text @ ..] = input else { return };
    let Ok(text) = str::from_utf8(text) else { return };
    let (decimal, thousands) =
        [(None, None), (Some(','), None), (None, Some(',')), (None, Some(' '))][usize::from(marks & 3)];
    let (mut numbers, scale) = (NumberParser::new(decimal, thousands), scale % 39);
    let _ = (boolean(text), fifteen_digits(text), numbers.float::<f32>(text));
    if let Ok(integer) = numbers.integer(text) {
        assert_eq!(numbers.scaled(text, 0), Ok(integer.into()));
    }
    if let (Ok(float), Ok(scaled)) = (numbers.float::<f64>(text), numbers.scaled(text, scale)) {
        assert_eq!(format!("{scaled}e-{scale}").parse(), Ok(float));
    }
});
