//! What binding works with: a node with its type and place, and the place of the node being made.

use std::fmt;

use crate::expr::error::{ExprError, Result, Span};
use crate::expr::interval::Interval;
use crate::expr::op::Op;
use crate::expr::tree::Node;
use crate::expr::value::Value;
use crate::types::DataType;

/// A column's type, or one of those that exist only while binding.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::expr) enum Type {
    /// That of a source column before a file is open.
    Unknown,
    Null,
    Interval(Interval),
    Data(DataType),
}

#[derive(Debug, Clone)]
pub(in crate::expr) struct Typed {
    pub node: Node,
    pub ty: Type,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub(in crate::expr) struct Site {
    pub span: Span,
    /// Inside a `try_` function.
    pub lenient: bool,
}

impl Type {
    pub fn data(&self) -> Option<&DataType> {
        if let Self::Data(data_type) = self { Some(data_type) } else { None }
    }

    pub fn is(&self, test: impl Fn(&DataType) -> bool) -> bool {
        self.data().is_some_and(test)
    }

    pub fn is_text(&self) -> bool {
        self.data() == Some(&DataType::String)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("a source column"),
            Self::Null => f.write_str("NULL"),
            Self::Interval(interval) => interval.fmt(f),
            Self::Data(data_type) => data_type.fmt(f),
        }
    }
}

impl Typed {
    pub fn is_unknown(&self) -> bool {
        self.ty == Type::Unknown
    }

    pub fn into_interval(self, kind: Interval) -> Self {
        Self { ty: Type::Interval(kind), ..self }
    }

    /// An interval as its count of months or microseconds.
    pub fn count(self) -> Self {
        Self { ty: Type::Data(self.node.data_type.clone()), ..self }
    }

    pub fn error(&self, message: impl Into<String>) -> ExprError {
        ExprError::new(message, &self.span)
    }

    pub fn constant_text(&self) -> Option<&str> {
        if let Some(Value::Text(text)) = self.node.literal() { Some(text) } else { None }
    }

    /// The text of an argument that shapes the result, and so cannot vary by row.
    pub fn required_text(&self, what: &str) -> Result<&str> {
        self.constant_text().ok_or_else(|| self.error(format!("{what} must be written out, in quotes")))
    }
}

impl Site {
    pub fn node(&self, op: Op, args: impl IntoIterator<Item = Typed>, data_type: DataType) -> Typed {
        let args = args.into_iter().map(|arg| arg.node).collect();
        let node = Node { lenient: self.lenient, ..Node::new(op, args, data_type.clone()) };
        Typed { node, ty: Type::Data(data_type), span: self.span.clone() }
    }

    pub fn literal(&self, value: Value, data_type: DataType) -> Typed {
        self.node(Op::Literal(value), [], data_type)
    }

    pub fn text(&self, text: &str) -> Typed {
        self.literal(Value::Text(text.to_owned()), DataType::String)
    }

    pub fn bigint(&self, value: i64) -> Typed {
        self.literal(Value::Integer(value), DataType::BigInt)
    }

    pub fn null(&self) -> Typed {
        Typed { ty: Type::Null, ..self.literal(Value::Null, DataType::String) }
    }

    pub fn error(&self, message: impl Into<String>) -> ExprError {
        ExprError::new(message, &self.span)
    }

    pub fn exactly<const N: usize>(&self, args: Vec<Typed>) -> Result<[Typed; N]> {
        args.try_into().map_err(|_| self.error(format!("this takes {N} arguments")))
    }
}
