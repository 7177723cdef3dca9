//! `quarantine list` and `quarantine export`.

mod export;
mod filter;
mod list;

pub use self::export::{Corrections, ExportTo, correct, export_quarantine};
pub use self::filter::HeldFilter;
pub use self::list::{HeldCount, HeldListing, HeldRow, list_quarantine};
