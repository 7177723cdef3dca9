//! The canonical Arrow type of each column type. Every stage produces and consumes exactly these types.

use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, Fields, TimeUnit};
use ingestia_core::types::DataType;

/// Returns the Arrow type of a column type. Strings are views, so that they can point into the bytes that were read.
pub fn to_arrow(data_type: &DataType) -> Arrow {
    match data_type {
        DataType::String => Arrow::Utf8View,
        DataType::Boolean => Arrow::Boolean,
        DataType::TinyInt => Arrow::Int8,
        DataType::SmallInt => Arrow::Int16,
        DataType::Int => Arrow::Int32,
        DataType::BigInt => Arrow::Int64,
        DataType::Float => Arrow::Float32,
        DataType::Double => Arrow::Float64,
        DataType::Decimal { precision, scale } => Arrow::Decimal128(*precision, *scale as i8),
        DataType::Date => Arrow::Date32,
        DataType::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        DataType::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
        DataType::Binary => Arrow::BinaryView,
        DataType::Array(item) => Arrow::List(Arc::new(Field::new("element", to_arrow(item), true))),
        DataType::Map(key, value) => {
            let pair = [Field::new("key", to_arrow(key), false), Field::new("value", to_arrow(value), true)];
            Arrow::Map(
                Arc::new(Field::new("key_value", Arrow::Struct(Fields::from_iter(pair)), false)),
                false,
            )
        }
        DataType::Struct(fields) => {
            Arrow::Struct(fields.iter().map(|(name, kind)| Field::new(name, to_arrow(kind), true)).collect())
        }
    }
}
