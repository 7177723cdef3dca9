//! Holds a dictionary against rows without loading them: the stored ones, or those of its own tests.

mod cases;
mod differences;
mod stored;

pub use self::cases::{TestResult, test};
pub use self::differences::RowDifference;
pub use self::stored::check;
