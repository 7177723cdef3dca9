//! What it takes to read any writer's Parquet right, in a source or in a stored table.

mod calendar;
mod footer;
mod schema;

use arrow::array::ArrayData;
use arrow::error::ArrowError;

pub use self::calendar::{Calendar, SPARK_VERSION};
pub use self::footer::reading;
pub use self::schema::{int96_columns, preferred, without_loss};

/// The same array, with each array at its leaves replaced by one of the same type.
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
