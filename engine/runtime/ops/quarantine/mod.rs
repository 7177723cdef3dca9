//! `quarantine list` and `quarantine export`.

mod export;
mod filter;
mod list;

pub use self::export::{Corrections, ExportTo, correct, export_quarantine};
pub use self::filter::QuarantineFilter;
pub use self::list::{QuarantineCount, QuarantineListing, QuarantinedRow, list_quarantine};
