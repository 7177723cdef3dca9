//! Reads the casts that delta-rs writes into a stored CHECK.

use super::Parser;
use crate::expr::ast::{Ast, Form, Precedence};
use crate::expr::error::{ExprError, Result};
use crate::types::DataType;

impl Parser<'_> {
    /// `arrow_cast(value, 'Int64')`.
    pub(super) fn arrow_cast(&mut self, _: String, args: &mut Vec<Ast>) -> Result<Form> {
        args.push(self.expression(Precedence::Any)?);
        self.expect(",")?;
        let span = self.span();
        let to = self.string().as_deref().and_then(arrow_type);
        let to = to.ok_or_else(|| ExprError::new("this Arrow type has no counterpart in Spark", &span))?;
        self.expect(")")?;
        Ok(Form::Cast { to, lenient: false })
    }
}

fn arrow_type(text: &str) -> Option<DataType> {
    let (name, details) = text.split_once('(').unwrap_or((text, ""));
    Some(match name {
        "Utf8" | "LargeUtf8" | "Utf8View" => DataType::String,
        "Binary" | "LargeBinary" | "BinaryView" => DataType::Binary,
        "Boolean" => DataType::Boolean,
        "Int8" => DataType::TinyInt,
        "Int16" => DataType::SmallInt,
        "Int32" => DataType::Int,
        "Int64" => DataType::BigInt,
        "Float32" => DataType::Float,
        "Float64" => DataType::Double,
        "Date32" => DataType::Date,
        "Decimal128" => format!("decimal({details}").parse().ok()?,
        "Timestamp" if details.contains('"') => DataType::Timestamp,
        "Timestamp" => DataType::TimestampNtz,
        "Dictionary" => arrow_type(details.split_once(',')?.1.trim().strip_suffix(')').filter(is_plain)?)?,
        _ => return None,
    })
}

fn is_plain(name: &&str) -> bool {
    !name.starts_with("Dictionary")
}
