//! Reads `variant` columns as JSON text. A variant is stored as a struct of two binary fields.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringViewArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Field, FieldRef, Fields};
use arrow::error::ArrowError;
use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use ingestia_core::types::DataType;
use parquet_variant::Variant;
use parquet_variant_json::VariantToJson;

use crate::errors::{decoding, rejection};

/// Replaces each variant in `values` with its JSON text, unless the type `to` asks for the binary fields.
pub(super) fn as_json(values: ArrayRef, to: Option<&DataType>) -> Result<ArrayRef> {
    if holds_variant(values.data_type()) && !to.is_some_and(has_variant_fields) {
        variants_to_text(&values)
    } else {
        Ok(values)
    }
}

fn is_variant(fields: &Fields) -> bool {
    let is_bytes = |field: &FieldRef| {
        matches!(field.data_type(), Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView)
    };
    let is_part = |field: &FieldRef| match field.name().as_str() {
        "metadata" | "value" => is_bytes(field),
        name => name == "typed_value",
    };
    fields.len() > 1 && fields.find("metadata").is_some() && fields.iter().all(is_part)
}

fn holds_variant(kind: &Arrow) -> bool {
    match kind {
        Arrow::Struct(fields) => {
            is_variant(fields) || fields.iter().any(|field| holds_variant(field.data_type()))
        }
        Arrow::List(item) | Arrow::Map(item, _) => holds_variant(item.data_type()),
        _ => false,
    }
}

fn has_variant_fields(to: &DataType) -> bool {
    match to {
        DataType::Struct(fields) => fields.iter().any(|(name, kind)| {
            (name == "metadata" && *kind == DataType::Binary) || has_variant_fields(kind)
        }),
        DataType::Array(item) | DataType::Map(_, item) => has_variant_fields(item),
        _ => false,
    }
}

fn variants_to_text(values: &ArrayRef) -> Result<ArrayRef> {
    let inner = |field: &Field, values: &ArrayRef| {
        let values = variants_to_text(values)?;
        Result::<_>::Ok((
            Arc::new(Field::new(field.name(), values.data_type().clone(), field.is_nullable())),
            values,
        ))
    };
    Ok(match values.data_type() {
        Arrow::Struct(fields) if is_variant(fields) => Arc::new(texts(values.as_struct())?),
        Arrow::Struct(fields) => {
            let members =
                fields.iter().zip(values.as_struct().columns()).map(|(field, values)| inner(field, values));
            let (fields, columns): (Vec<_>, _) = members.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.into(),
                columns,
                values.nulls().cloned(),
                values.len(),
            )?)
        }
        Arrow::List(item) => {
            let list = values.as_list::<i32>();
            let (item, items) = inner(item, values.as_list::<i32>().values())?;
            Arc::new(ListArray::try_new(item, list.offsets().clone(), items, list.nulls().cloned())?)
        }
        Arrow::Map(entry, sorted) => {
            let map = values.as_map();
            let (entry, entries) = inner(entry, &(Arc::new(map.entries().clone()) as ArrayRef))?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(entry, map.offsets().clone(), entries, map.nulls().cloned(), *sorted)?)
        }
        _ => values.clone(),
    })
}

fn texts(variants: &StructArray) -> Result<StringViewArray> {
    let part = |name| variants.column_by_name(name).filter(|_| variants.num_columns() == 2);
    let Some((metadata, values)) = part("metadata").zip(part("value")) else {
        let help =
            "write the file with `spark.sql.variant.writeShredding.enabled` off, or leave that column out";
        return Err(rejection(
            Code::UnknownFormat,
            "a `variant` column is shredded, which cannot be read",
            help,
        ));
    };
    let metadata = cast(metadata, &Arrow::BinaryView)?;
    let values = cast(values, &Arrow::BinaryView)?;
    let rows = metadata.as_binary_view().iter().zip(values.as_binary_view()).enumerate();
    let texts = rows.map(|(row, (metadata, value))| {
        let parts = metadata.zip(value).filter(|_| variants.is_valid(row));
        parts.map(|(metadata, value)| Variant::try_new(metadata, value)?.to_json_string()).transpose()
    });
    decoding("a `variant`", || texts.collect::<Result<_, ArrowError>>())
}
