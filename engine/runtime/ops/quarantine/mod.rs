//! `quarantine list` and `quarantine export`, which read a table's open rows.
//!
//! A [`QuarantineFilter`] selects the rows. `export` also reads a corrected export back, as [`Corrections`] for
//! `ops::replay`.

mod export;
mod filter;
mod list;

pub use self::export::{Corrections, ExportTo, correct, export_quarantine};
pub use self::filter::QuarantineFilter;
pub use self::list::{QuarantineCount, QuarantineListing, QuarantinedRow, list_quarantine};
