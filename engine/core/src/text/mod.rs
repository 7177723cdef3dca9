//! Parses source bytes into records, and their cells into typed values.
//!
//! [`Text`] validates a buffer as UTF-8, and [`csv`] or [`json`] splits it into untyped [`Cell`]s. [`NumberParser`],
//! [`TimeParser`] and [`boolean()`] then parse a cell's text. Every parser is strict: it returns the only possible
//! interpretation of the text, or a [`CastError`].

mod boolean;
mod cast_error;
mod cell;
pub mod csv;
mod datetime;
pub mod json;
mod names;
mod number;
mod plain;
mod time;
mod utf8;

pub use self::boolean::boolean;
pub use self::cast_error::CastError;
pub use self::cell::{Cell, Epoch, Kind};
pub use self::names::{below, fold};
pub use self::number::{DecimalMarks, Float, NumberParser, POWERS_OF_TEN, fifteen_digits, rescale};
pub use self::time::{MICROS_PER_DAY, TimeParser, check_day, check_micros, serial_micros};
pub use self::utf8::{Text, encoding, show_bytes};
pub use crate::pattern::Zone;
