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

/// Text and bytes become views, which need no copy. INT96 is read in the unit given: nanoseconds wrap outside the
/// years 1677 to 2262.
pub fn preferred(found: &ArrowReaderMetadata, int96: TimeUnit) -> Result<ArrowReaderMetadata> {
    let mut leaves = found
        .parquet_schema()
        .columns()
        .iter()
        .map(|leaf| (leaf.physical_type() == Type::INT96).then_some(int96));
    let fields: Vec<_> = found.schema().fields().iter().map(|field| prefer(field, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(super::footer::mended(found.metadata())?, options)
}

/// `leaves` has a unit for each leaf that is INT96.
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

/// The columns that hold INT96 at any depth. They are decoded a second time, to see what microseconds drop.
pub fn int96_columns(found: &ArrowReaderMetadata) -> Vec<usize> {
    let schema = found.parquet_schema();
    let leaves = (0..schema.num_columns()).filter(|&leaf| schema.column(leaf).physical_type() == Type::INT96);
    let mut columns: Vec<_> = leaves.map(|leaf| schema.get_column_root_idx(leaf)).collect();
    columns.dedup();
    columns
}

/// Of the two decodings of such a column, a form that conversion refuses wherever microseconds would lose something.
pub fn without_loss(micros: &ArrayRef, nanos: &ArrayRef) -> Result<ArrayRef> {
    let mut fine_leaves = Vec::new();
    add_leaves(nanos.to_data(), &mut fine_leaves);
    let (mut fine_leaves, mut loses, mut is_far) = (fine_leaves.into_iter(), false, false);
    // No one unit holds both far years and nanoseconds, so here the finer values are put out of range.
    let marked = map_leaves(micros.to_data(), &mut |leaf| {
        let Some(fine) = fine_leaves.next().filter(|fine| fine.data_type() != leaf.data_type()) else {
            return Ok(leaf);
        };
        let (coarse, fine) = (TimestampMicrosecondArray::from(leaf), TimestampNanosecondArray::from(fine));
        let mut mark = |micros: i64, nanos: i64| {
            let is_whole = micros.wrapping_mul(1000) == nanos;
            loses |= !is_whole;
            is_far |= micros.saturating_add(micros.signum()).checked_mul(1000).is_none();
            if is_whole { micros } else { i64::MAX }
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
