//! The binder's working types: a node with its type and span, and the call site of the node being built.

use std::fmt;

use crate::expr::error::{ExprError, Result, Span};
use crate::expr::interval::Interval;
use crate::expr::op::Op;
use crate::expr::tree::Node;
use crate::expr::value::Value;
use crate::types::DataType;

/// A data type, or a pseudo-type that exists only during binding.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::expr) enum Type {
    /// The type of a source column before any file has been opened.
    Unknown,
    Null,
    Interval(Interval),
    Data(DataType),
}

/// A bound subtree with its binder type and its span in the SQL text.
#[derive(Debug, Clone)]
pub(in crate::expr) struct TypedNode {
    pub node: Node,
    pub ty: Type,
    pub span: Span,
}

/// The context in which a node is built: the span for errors, and whether errors become NULL.
#[derive(Debug, Clone)]
pub(in crate::expr) struct CallSite {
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

impl TypedNode {
    pub fn is_unknown(&self) -> bool {
        self.ty == Type::Unknown
    }

    pub fn into_interval(self, kind: Interval) -> Self {
        Self { ty: Type::Interval(kind), ..self }
    }

    /// Reinterprets an interval as its count of months or microseconds.
    pub fn count(self) -> Self {
        Self { ty: Type::Data(self.node.data_type.clone()), ..self }
    }

    pub fn error(&self, message: impl Into<String>) -> ExprError {
        ExprError::new(message, &self.span)
    }

    pub fn constant_text(&self) -> Option<&str> {
        if let Some(Value::Text(text)) = self.node.literal() { Some(text) } else { None }
    }

    /// Returns the text of an argument that must be a string literal, because it determines the shape of the result.
    pub fn required_text(&self, what: &str) -> Result<&str> {
        self.constant_text().ok_or_else(|| self.error(format!("{what} must be written out, in quotes")))
    }
}

impl CallSite {
    pub fn node(&self, op: Op, args: impl IntoIterator<Item = TypedNode>, data_type: DataType) -> TypedNode {
        let args = args.into_iter().map(|arg| arg.node).collect();
        let node = Node { lenient: self.lenient, ..Node::new(op, args, data_type.clone()) };
        TypedNode { node, ty: Type::Data(data_type), span: self.span.clone() }
    }

    pub fn literal(&self, value: Value, data_type: DataType) -> TypedNode {
        self.node(Op::Literal(value), [], data_type)
    }

    pub fn text(&self, text: &str) -> TypedNode {
        self.literal(Value::Text(text.to_owned()), DataType::String)
    }

    pub fn bigint(&self, value: i64) -> TypedNode {
        self.literal(Value::Integer(value), DataType::BigInt)
    }

    pub fn null(&self) -> TypedNode {
        TypedNode { ty: Type::Null, ..self.literal(Value::Null, DataType::String) }
    }

    pub fn error(&self, message: impl Into<String>) -> ExprError {
        ExprError::new(message, &self.span)
    }

    pub fn exactly<const N: usize>(&self, args: Vec<TypedNode>) -> Result<[TypedNode; N]> {
        args.try_into().map_err(|_| self.error(format!("this takes {N} arguments")))
    }
}
