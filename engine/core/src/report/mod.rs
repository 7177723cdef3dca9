//! A command's result in each kind of report. All are rendered from one [`Report`].

mod catalog;
mod detail;
mod html;
mod junit;
mod markdown;
pub mod markup;
mod model;
mod sarif;
mod trend;
mod verdict;
pub mod words;

pub use self::catalog::{CATALOG_MARK, Catalog, CatalogRun, CatalogTable, RECENT_RUNS, TABLE_PAGES};
pub use self::html::STYLESHEET;
pub use self::model::{PastRun, Report, Spot, Subject, TableReport};
pub use self::trend::PAST_RUNS;
