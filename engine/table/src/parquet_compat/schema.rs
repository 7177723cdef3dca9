//! Chooses the Arrow types in which a Parquet file is decoded.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, TimestampMicrosecondArray, TimestampNanosecondArray, make_array,
};
use arrow::datatypes::{DataType as Arrow, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::Result;

use super::map_leaves;

/// Returns the reader metadata with the preferred Arrow types.
///
/// Strings and bytes become views, which need no copy. INT96 is read in the unit `int96`; nanoseconds wrap outside the
/// years 1677 to 2262.
pub fn with_preferred_types(metadata: &ArrowReaderMetadata, int96: TimeUnit) -> Result<ArrowReaderMetadata> {
    let mut leaves = metadata
        .parquet_schema()
        .columns()
        .iter()
        .map(|leaf| (leaf.physical_type() == Type::INT96).then_some(int96));
    let fields: Vec<_> = metadata.schema().fields().iter().map(|field| prefer(field, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(super::footer::corrected(metadata.metadata())?, options)
}

/// `leaves` yields one item for each leaf column: the time unit if the leaf is INT96, and otherwise `None`.
fn prefer(field: &FieldRef, leaves: &mut dyn Iterator<Item = Option<TimeUnit>>) -> FieldRef {
    let data_type = match field.data_type() {
        Arrow::Struct(fields) => Arrow::Struct(fields.iter().map(|field| prefer(field, leaves)).collect()),
        Arrow::List(item) => Arrow::List(prefer(item, leaves)),
        Arrow::LargeList(item) => Arrow::LargeList(prefer(item, leaves)),
        Arrow::ListView(item) => Arrow::ListView(prefer(item, leaves)),
        Arrow::LargeListView(item) => Arrow::LargeListView(prefer(item, leaves)),
        Arrow::FixedSizeList(item, size) => Arrow::FixedSizeList(prefer(item, leaves), *size),
        Arrow::Map(entry, sorted) => Arrow::Map(prefer(entry, leaves), *sorted),
        leaf => match (leaves.next(), leaf) {
            (Some(Some(unit)), _) => Arrow::Timestamp(unit, Some("UTC".into())),
            (_, Arrow::Binary) => Arrow::BinaryView,
            (_, Arrow::Dictionary(_, values)) if values.is_string() => Arrow::Utf8View,
            _ if leaf.is_string() => Arrow::Utf8View,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Returns the columns that contain INT96 at any depth. They are decoded twice, to detect what microseconds would lose.
pub fn int96_columns(metadata: &ArrowReaderMetadata) -> Vec<usize> {
    let schema = metadata.parquet_schema();
    let leaves = (0..schema.num_columns()).filter(|&leaf| schema.column(leaf).physical_type() == Type::INT96);
    let mut columns: Vec<_> = leaves.map(|leaf| schema.get_column_root_idx(leaf)).collect();
    columns.dedup();
    columns
}

/// Combines the two decodings of an INT96 column, so that the later cast fails for each value that microseconds would
/// truncate.
pub fn without_loss(micros: &ArrayRef, nanos: &ArrayRef) -> Result<ArrayRef> {
    let mut fine_leaves = Vec::new();
    add_leaves(nanos.to_data(), &mut fine_leaves);
    let mut fine_leaves = fine_leaves.into_iter();
    let mut loses = false;
    let mut is_far = false;
    // No single unit holds both distant years and nanoseconds, so sub-microsecond values are marked as out of range.
    let marked = map_leaves(micros.to_data(), &mut |leaf| {
        let Some(fine) = fine_leaves.next().filter(|fine| fine.data_type() != leaf.data_type()) else {
            return Ok(leaf);
        };
        let coarse = TimestampMicrosecondArray::from(leaf);
        let fine = TimestampNanosecondArray::from(fine);
        let mut mark = |micros: i64, nanos: i64| {
            let is_exact = micros.wrapping_mul(1000) == nanos;
            loses |= !is_exact;
            is_far |= micros.saturating_add(micros.signum()).checked_mul(1000).is_none();
            if is_exact { micros } else { i64::MAX }
        };
        let marked = coarse.iter().zip(fine.values()).map(|(micros, &nanos)| Some(mark(micros?, nanos)));
        Ok(marked.collect::<TimestampMicrosecondArray>().with_timezone("UTC").into_data())
    })?;
    Ok(if loses && !is_far { nanos.clone() } else { make_array(marked) })
}

fn add_leaves(data: ArrayData, leaves: &mut Vec<ArrayData>) {
    data.child_data().iter().for_each(|child| add_leaves(child.clone(), leaves));
    leaves.extend(data.child_data().is_empty().then_some(data));
}
