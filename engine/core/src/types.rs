//! Column types, named as in Spark SQL.

use std::fmt;

use serde::{Serialize, Serializer};

/// The logical type of a column or an expression.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum DataType {
    String,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    /// Microseconds in UTC, years 1 to 9999.
    Timestamp,
    TimestampNtz,
    Binary,
    Array(Box<DataType>),
    Map(Box<DataType>, Box<DataType>),
    Struct(Vec<(String, DataType)>),
}

impl DataType {
    /// The most digits that a decimal holds.
    pub const MAX_PRECISION: u8 = 38;
    /// How deeply arrays, maps and structs may nest.
    pub const MAX_NESTING: usize = 32;

    /// The number of nested levels of arrays, maps and structs.
    pub fn nesting(&self) -> usize {
        match self {
            Self::Array(inner) | Self::Map(_, inner) => 1 + inner.nesting(),
            Self::Struct(fields) => 1 + fields.iter().map(|(_, field)| field.nesting()).max().unwrap_or(0),
            _ => 0,
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_float() || matches!(self, Self::Decimal { .. })
    }

    /// A date or either kind of timestamp.
    pub fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::String => "string",
            Self::Boolean => "boolean",
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "int",
            Self::BigInt => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::Binary => "binary",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Array(item) => return write!(f, "array<{item}>"),
            Self::Map(key, value) => return write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, kind)| format!("{}:{kind}", quote_field(name))).collect();
                return write!(f, "struct<{}>", fields.join(","));
            }
        })
    }
}

impl Serialize for DataType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Quotes the name of a struct's field if it is not a plain word. No word is reserved there.
pub(crate) fn quote_field(name: &str) -> String {
    let plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if plain { name.to_owned() } else { backticked(name) }
}

pub(crate) fn backticked(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
