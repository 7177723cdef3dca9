//! Propagates sensitivity marks between tables.
//!
//! `inheritance` derives marks from the dictionaries, and `stored` reads them from the Delta metadata of stored tables.

mod inheritance;
mod stored;

pub use self::inheritance::inherit;
pub use self::stored::{delta_marks, marks_in_lake, with_stored_marks};
