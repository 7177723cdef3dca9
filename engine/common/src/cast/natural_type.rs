//! The column type that holds the values of an Arrow type.

use arrow::datatypes::DataType as Arrow;
use ingestia_core::types::DataType;

/// What Spark has no type for, such as a time of day, is held as text.
pub fn held_type(from: &Arrow) -> DataType {
    match from {
        Arrow::Boolean => DataType::Boolean,
        Arrow::Int8 => DataType::TinyInt,
        Arrow::Int16 | Arrow::UInt8 => DataType::SmallInt,
        Arrow::Int32 | Arrow::UInt16 => DataType::Int,
        Arrow::Int64 | Arrow::UInt32 => DataType::BigInt,
        Arrow::UInt64 => DataType::Decimal { precision: 20, scale: 0 },
        Arrow::Float16 | Arrow::Float32 => DataType::Float,
        Arrow::Float64 => DataType::Double,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale)
            if *precision <= 38 && *scale >= 0 =>
        {
            DataType::Decimal { precision: *precision, scale: scale.unsigned_abs() }
        }
        Arrow::Date32 | Arrow::Date64 => DataType::Date,
        Arrow::Timestamp(_, Some(_)) => DataType::Timestamp,
        Arrow::Timestamp(_, None) => DataType::TimestampNtz,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
            DataType::Binary
        }
        Arrow::Dictionary(_, values) => held_type(values),
        Arrow::RunEndEncoded(_, values) => held_type(values.data_type()),
        Arrow::List(item)
        | Arrow::LargeList(item)
        | Arrow::ListView(item)
        | Arrow::LargeListView(item)
        | Arrow::FixedSizeList(item, _) => DataType::Array(Box::new(held_type(item.data_type()))),
        Arrow::Map(entry, _)
            if let Arrow::Struct(pair) = entry.data_type()
                && let [key, value] = &pair[..] =>
        {
            DataType::Map(Box::new(held_type(key.data_type())), Box::new(held_type(value.data_type())))
        }
        Arrow::Struct(fields) => DataType::Struct(
            fields.iter().map(|field| (field.name().clone(), held_type(field.data_type()))).collect(),
        ),
        _ => DataType::String,
    }
}
