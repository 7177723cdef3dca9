//! Chooses the Arrow types in which a Parquet file is decoded.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::datatypes::{
    DataType as Arrow, FieldRef, Schema, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::Result;

/// Text becomes views, which need no copy. INT96 becomes microseconds, since the library's
/// nanoseconds wrap outside the years 1677 to 2262.
pub(super) fn preferred(found: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let mut leaves = found.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    let fields: Vec<_> = found.schema().fields().iter().map(|field| prefer(field, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(found.metadata().clone(), options)
}

fn prefer(field: &FieldRef, leaves: &mut dyn Iterator<Item = Type>) -> FieldRef {
    let data_type = match field.data_type() {
        Arrow::Struct(fields) => Arrow::Struct(fields.iter().map(|field| prefer(field, leaves)).collect()),
        Arrow::List(item) => Arrow::List(prefer(item, leaves)),
        Arrow::LargeList(item) => Arrow::LargeList(prefer(item, leaves)),
        Arrow::ListView(item) => Arrow::ListView(prefer(item, leaves)),
        Arrow::LargeListView(item) => Arrow::LargeListView(prefer(item, leaves)),
        Arrow::FixedSizeList(item, size) => Arrow::FixedSizeList(prefer(item, leaves), *size),
        Arrow::Map(entry, sorted) => Arrow::Map(prefer(entry, leaves), *sorted),
        leaf => match (leaves.next(), leaf) {
            (Some(Type::INT96), _) => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            (_, Arrow::Dictionary(_, values)) if values.is_string() => Arrow::Utf8View,
            _ if leaf.is_string() => Arrow::Utf8View,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The top-level INT96 columns, which are decoded a second time to see what microseconds drop.
pub(super) fn int96_columns(found: &ArrowReaderMetadata) -> impl Iterator<Item = usize> {
    let columns = found.parquet_schema().root_schema().get_fields().iter().zip(found.schema().fields());
    columns.enumerate().filter_map(|(at, (stored, field))| {
        let in_nanos = matches!(field.data_type(), Arrow::Timestamp(TimeUnit::Nanosecond, _));
        (in_nanos && stored.is_primitive() && stored.get_physical_type() == Type::INT96).then_some(at)
    })
}

/// An INT96 column in a form that conversion refuses wherever microseconds would lose something.
pub(super) fn without_loss(micros: &ArrayRef, nanos: &ArrayRef) -> ArrayRef {
    let (Some(coarse), Some(fine)) = (
        micros.as_primitive_opt::<TimestampMicrosecondType>(),
        nanos.as_primitive_opt::<TimestampNanosecondType>(),
    ) else {
        return micros.clone();
    };
    let pairs = || coarse.iter().zip(fine.values());
    let is_whole = |micros: i64, nanos: i64| micros.wrapping_mul(1000) == nanos;
    if pairs().all(|(micros, &nanos)| micros.is_none_or(|micros| is_whole(micros, nanos))) {
        return micros.clone();
    }
    if coarse
        .iter()
        .flatten()
        .all(|micros| micros.saturating_add(micros.signum()).checked_mul(1000).is_some())
    {
        return Arc::new(fine.clone().with_timezone("UTC"));
    }
    // No one unit holds both far years and nanoseconds, so the finer values are put out of range.
    let marked = pairs()
        .map(|(micros, &nanos)| micros.map(|micros| if is_whole(micros, nanos) { micros } else { i64::MAX }));
    Arc::new(marked.collect::<TimestampMicrosecondArray>().with_timezone("UTC"))
}
