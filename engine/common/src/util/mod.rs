//! Small helpers for text, paths and JSON.

mod json;
mod natural;
mod paths;

pub use self::json::without_nulls;
pub use self::natural::natural_key;
pub use self::paths::slashed;
