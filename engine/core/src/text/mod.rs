//! Bytes become records, and their cells become values.
//!
//! Every parser here is strict: it gives the one reading that a text has, or a [`Misfit`].

mod boolean;
mod cell;
pub mod csv;
pub mod json;
mod misfit;
mod moment;
mod names;
mod number;
mod plain;
mod time;
mod utf8;

pub use self::boolean::boolean;
pub use self::cell::{Cell, Epoch, Kind};
pub use self::misfit::Misfit;
pub use self::names::{below, fold};
pub use self::number::{Marks, Numbers, fifteen_digits, rescale};
pub use self::time::{MICROS_PER_DAY, Times, check_day, check_micros, serial_micros};
pub use self::utf8::{Text, encoding, show_bytes};
pub use crate::pattern::Zone;
