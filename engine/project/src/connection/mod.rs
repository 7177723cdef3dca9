//! Database connection settings and errors.
//!
//! A [`Url`] is parsed into an [`Address`], which needs no password, or a full [`Connection`] with its [`Tls`]
//! settings. Drivers classify their errors as a [`DbErrorKind`].

mod errors;
mod tls;
mod url;

pub use self::errors::DbErrorKind;
pub use self::tls::{Mode, Tls};
pub use self::url::{Address, Connection, Url};
