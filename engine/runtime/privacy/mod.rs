//! What follows from `sensitive` beyond one run: marks pass from table to table, and values leave old records.

mod inheritance;
mod records;
mod stored;

pub(crate) use self::inheritance::inherit;
pub(crate) use self::records::{Concealment, scrub};
pub(crate) use self::stored::{MARK, ORIGIN, delta_marks, marks_in_lake, with_stored_marks};
