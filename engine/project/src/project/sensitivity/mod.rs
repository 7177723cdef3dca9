//! What follows from `sensitive` beyond one run: marks pass from table to table, and values leave old records.

mod inheritance;
mod stored;

pub use self::inheritance::inherit;
pub use self::stored::{delta_marks, marks_in_lake, with_stored_marks};
