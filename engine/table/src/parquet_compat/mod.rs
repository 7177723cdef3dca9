//! Compatibility with other Parquet writers, for source files and stored tables alike.
//!
//! A reader loads the footer with [`reader_options`], and chooses the Arrow types with [`with_preferred_types`].
//! [`Calendar`] then rebases the dates and timestamps that Spark wrote in its legacy calendar.

mod calendar;
mod footer;
mod schema;

use arrow::array::ArrayData;
use arrow::error::ArrowError;

pub use self::calendar::{Calendar, SPARK_VERSION};
pub use self::footer::reader_options;
pub use self::schema::{int96_columns, with_preferred_types, without_loss};

/// Applies `map` to each leaf array of a nested array. `map` must keep the leaf's type.
fn map_leaves(
    data: ArrayData,
    map: &mut dyn FnMut(ArrayData) -> Result<ArrayData, ArrowError>,
) -> Result<ArrayData, ArrowError> {
    if data.child_data().is_empty() {
        return map(data);
    }
    let children =
        data.child_data().iter().map(|child| map_leaves(child.clone(), map)).collect::<Result<_, _>>()?;
    data.into_builder().child_data(children).build()
}
