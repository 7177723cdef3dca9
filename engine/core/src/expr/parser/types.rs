//! Parses type names, in Spark's spelling.

use super::{Dialect, Parser};
use crate::expr::error::{ExprError, Result, Span, quote_user_text};
use crate::expr::lexer::Token;
use crate::types::DataType;

const NAMES: [&str; 16] = [
    "string",
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal",
    "date",
    "timestamp",
    "timestamp_ntz",
    "binary",
    "array",
    "map",
    "struct",
];

impl Parser<'_> {
    pub(super) fn data_type(&mut self, depth: usize) -> Result<DataType> {
        let span = self.span();
        if depth > DataType::MAX_NESTING {
            return Err(ExprError::new(
                format!("the type nests more than {} levels deep", DataType::MAX_NESTING),
                &span,
            ));
        }
        let name = self.name("a type")?.to_ascii_lowercase();
        Ok(match name.as_str() {
            "string" => DataType::String,
            "boolean" => DataType::Boolean,
            "tinyint" | "byte" => DataType::TinyInt,
            "smallint" | "short" => DataType::SmallInt,
            "int" | "integer" => DataType::Int,
            "bigint" | "long" => DataType::BigInt,
            "float" | "real" => DataType::Float,
            "double" => DataType::Double,
            "date" => DataType::Date,
            "timestamp" | "timestamp_ltz" => DataType::Timestamp,
            "timestamp_ntz" => DataType::TimestampNtz,
            "binary" => DataType::Binary,
            "decimal" | "dec" | "numeric" => self.decimal_type(span.start)?,
            // A cast in Spark ignores the length. A column would have to enforce it.
            "varchar" | "char" if self.dialect != Dialect::ColumnType => {
                if self.eat("(") {
                    self.size()?;
                    self.expect(")")?;
                }
                DataType::String
            }
            "array" | "map" | "struct" => self.nested_type(&name, depth + 1)?,
            _ => return Err(unknown_type(&name, &span)),
        })
    }

    fn size(&mut self) -> Result<u64> {
        let size = match self.peek(0) {
            Token::Number { digits, suffix: "" } => digits.parse().ok(),
            _ => None,
        };
        size.ok_or_else(|| self.expected("a whole number")).inspect(|_| self.advance())
    }

    fn decimal_type(&mut self, start: usize) -> Result<DataType> {
        let mut precision = 10;
        let mut scale = 0;
        if self.eat("(") {
            precision = self.size()?;
            if self.eat(",") {
                scale = self.size()?;
            } else if *self.peek(0) == Token::End {
                let help =
                    "inside YAML's braces a comma ends the value, so quote the type: \"decimal(18,2)\"";
                return Err(self.expected("`)`").with_help(help));
            }
            self.expect(")")?;
        }
        if !(1..=DataType::MAX_PRECISION.into()).contains(&precision) || scale > precision {
            return Err(ExprError::new(
                format!("there is no decimal({precision},{scale})"),
                &self.since(start),
            )
            .with_help("decimal(p,s) has p digits, from 1 to 38, and s of those are after the point"));
        }
        Ok(DataType::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    fn nested_type(&mut self, name: &str, depth: usize) -> Result<DataType> {
        if !self.eat("<") {
            let help = "write array<int>, map<string,int> or struct<id:int,name:string>";
            return Err(self.expected("`<` and a type").with_help(help));
        }
        let start = self.span().start;
        let nested = match name {
            "array" => DataType::Array(Box::new(self.data_type(depth)?)),
            "map" => {
                let key = self.data_type(depth)?;
                if key.is_nested() {
                    return Err(ExprError::new(format!("a map's key cannot be {key}"), &self.since(start))
                        .with_help("use an array of structs"));
                }
                self.expect(",")?;
                DataType::Map(Box::new(key), Box::new(self.data_type(depth)?))
            }
            _ => DataType::Struct(self.struct_fields(depth)?),
        };
        self.close_angle()?;
        Ok(nested)
    }

    fn struct_fields(&mut self, depth: usize) -> Result<Vec<(String, DataType)>> {
        let mut fields = Vec::new();
        let mut seen = std::collections::HashSet::new();
        loop {
            let span = self.span();
            let name = self.name("a field's name")?;
            if name.is_empty() || !seen.insert(name.to_lowercase()) {
                return Err(ExprError::new(
                    format!("the field {} needs a name of its own", quote_user_text(&name)),
                    &span,
                ));
            }
            self.eat(":");
            fields.push((name, self.data_type(depth)?));
            if !self.eat(",") {
                return Ok(fields);
            }
        }
    }

    /// The lexer reads `>>` as one operator; here it closes two types.
    fn close_angle(&mut self) -> Result<()> {
        match &mut self.tokens[self.at] {
            (Token::Symbol(symbol @ (">>" | ">>>" | ">=")), span) => {
                *symbol = &symbol[1..];
                span.start += 1;
                Ok(())
            }
            _ => self.expect(">"),
        }
    }
}

fn unknown_type(name: &str, span: &Span) -> ExprError {
    let error = ExprError::new(format!("unknown type {}", quote_user_text(name)), span);
    let instead = match name {
        "varchar" | "char" | "nvarchar" | "nchar" | "varchar2" => {
            "`string`, with a `length` rule for its limit"
        }
        "text" | "str" | "utf8" | "uuid" | "json" | "variant" | "time" => "`string`",
        "bool" | "bit" => "`boolean`",
        "datetime" | "datetime2" | "timestamptz" => "`timestamp`, or `timestamp_ntz` for a local time",
        "number" | "money" | "currency" => "`decimal(p,s)`, such as decimal(18,2)",
        "int32" | "int4" | "serial" => "`int`",
        "int64" | "int8" | "bigserial" => "`bigint`",
        "float64" | "float8" => "`double`",
        "bytes" | "blob" | "bytea" | "varbinary" => "`binary`",
        "interval" => "`bigint`, for a count of days or seconds",
        _ => return error.with_help(format!("the types are {}", NAMES.join(", "))).or_suggest(name, NAMES),
    };
    error.with_help(format!("use {instead}"))
}
