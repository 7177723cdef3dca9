//! How to reach a database, and what can go wrong on the way.

mod faults;
mod tls;
mod url;

pub use self::faults::DbErrorKind;
pub use self::tls::{Mode, Tls};
pub use self::url::{Address, Connection, Url};
