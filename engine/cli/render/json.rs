//! A query's rows as JSON objects. Numbers keep every digit.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde_json::Value;

/// Returns the column names as unique object keys. A second `id`, as from a join, becomes `id:2`.
pub fn unique_names(schema: &Schema) -> Vec<String> {
    let mut taken = HashSet::new();
    let unique = |field: &FieldRef| {
        let mut name = field.name().clone();
        let mut repeat = 1;
        while !taken.insert(name.clone()) {
            repeat += 1;
            name = format!("{}:{repeat}", field.name());
        }
        name
    };
    schema.fields().iter().map(unique).collect()
}

/// One object for each row, with commas between them.
pub fn objects(batch: &RecordBatch, names: &[String]) -> Result<String, ArrowError> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(LosslessEncoderFactory));
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let encoders = columns.map(|(field, column)| make_encoder(field, column, &options));
    let mut encoders = encoders.collect::<Result<Vec<_>, _>>()?;
    let keys: Vec<_> = names.iter().map(|name| format!("{}:", Value::from(name.as_str()))).collect();
    let mut out = Vec::new();
    for row in 0..batch.num_rows() {
        out.extend_from_slice(if row == 0 { b"{" } else { b",{" });
        for (n, (key, encoder)) in keys.iter().zip(&mut encoders).enumerate() {
            out.extend((n > 0).then_some(b','));
            out.extend_from_slice(key.as_bytes());
            if encoder.is_null(row) { out.extend_from_slice(b"null") } else { encoder.encode(row, &mut out) }
        }
        out.push(b'}');
    }
    String::from_utf8(out).map_err(|error| ArrowError::JsonError(error.to_string()))
}

/// Overrides Arrow's encoder where it would write NaN and the infinities as null, or reject a map with non-string keys.
#[derive(Debug)]
struct LosslessEncoderFactory;

impl EncoderFactory for LosslessEncoderFactory {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        const TEXT: FormatOptions = FormatOptions::new().with_null("NULL");
        let as_text = match array.data_type() {
            DataType::Map(entries, _) => {
                !matches!(entries.data_type(), DataType::Struct(pair) if pair.first().is_some_and(|key| key.data_type().is_string()))
            }
            other => other.is_floating(),
        };
        if !as_text {
            return Ok(None);
        }
        let encoder = DisplayEncoder(ArrayFormatter::try_new(array, &TEXT)?);
        Ok(Some(NullableEncoder::new(Box::new(encoder), array.logical_nulls())))
    }
}

/// Writes a finite number as a number, and anything else as a string.
struct DisplayEncoder<'a>(ArrayFormatter<'a>);

impl Encoder for DisplayEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row).to_string();
        let json = if text.parse().is_ok_and(f64::is_finite) { text } else { Value::from(text).to_string() };
        out.extend_from_slice(json.as_bytes());
    }
}
