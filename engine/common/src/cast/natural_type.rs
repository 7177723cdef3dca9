//! Maps an Arrow type to the column type that can hold its values.

use arrow::datatypes::DataType as Arrow;
use ingestia_core::types::DataType;

/// Returns the column type for an Arrow type. A type that Spark lacks, such as a time of day, becomes a string.
pub fn natural_type(from: &Arrow) -> DataType {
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
        Arrow::Dictionary(_, values) => natural_type(values),
        Arrow::RunEndEncoded(_, values) => natural_type(values.data_type()),
        Arrow::List(item)
        | Arrow::LargeList(item)
        | Arrow::ListView(item)
        | Arrow::LargeListView(item)
        | Arrow::FixedSizeList(item, _) => DataType::Array(Box::new(natural_type(item.data_type()))),
        Arrow::Map(entry, _)
            if let Arrow::Struct(pair) = entry.data_type()
                && let [key, value] = &pair[..] =>
        {
            DataType::Map(Box::new(natural_type(key.data_type())), Box::new(natural_type(value.data_type())))
        }
        Arrow::Struct(fields) => DataType::Struct(
            fields.iter().map(|field| (field.name().clone(), natural_type(field.data_type()))).collect(),
        ),
        _ => DataType::String,
    }
}
