//! Renders a command's result as HTML, Markdown, JSON, JUnit or SARIF, all from one [`Report`].
//!
//! `conclusion` and [`describe`] hold the wording that the formats share, and `detail` keeps them within their size limits.
//! [`Catalog`] renders the static catalog with the same stylesheet.

mod catalog;
mod conclusion;
pub mod describe;
mod detail;
mod html;
mod junit;
mod markdown;
pub mod markup;
mod model;
mod sarif;
mod trend;

pub use self::catalog::{CATALOG_MARK, Catalog, CatalogRun, CatalogTable, RECENT_RUNS, TABLE_PAGES};
pub use self::html::STYLESHEET;
pub use self::model::{DictionaryPosition, PastRun, Report, Subject, TableReport};
pub use self::trend::PAST_RUNS;
