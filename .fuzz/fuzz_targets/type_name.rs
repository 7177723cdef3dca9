//! Any text is a type that prints back to itself, or is refused at a place inside it.
#![no_main]

use ingestia_core::types::DataType;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<DataType>() {
        Ok(data_type) => assert_eq!(data_type.to_string().parse(), Ok(data_type)),
        Err(error) => assert!(text.get(error.span.clone()).is_some(), "{error:?}"),
    }
});
