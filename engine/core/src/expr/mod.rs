//! The Spark SQL expression front end: text is parsed into an [`Ast`], which is bound to a typed [`Expr`].
//!
//! [`parse`] knows only the grammar. [`bind()`] resolves names in a [`Scope`], applies Spark's ANSI coercions and lowers
//! every operator and function to a small set of [`Op`]s, which `ingestia-eval` evaluates. Both limit the height of
//! their trees, so code that walks a tree may recurse.

mod aggregate;
mod ast;
mod bind;
pub(crate) mod effect;
mod error;
mod fields;
mod format;
mod interval;
mod lexer;
pub mod op;
mod parser;
mod portable;
mod print;
mod reads;
pub mod regex;
mod signatures;
#[cfg(test)]
mod tests;
mod tree;
pub mod value;

pub use aggregate::{Aggregate, AggregateCall, Fold, Measure};
pub use ast::Ast;
pub use bind::{Scope, bind, bind_aggregate, bind_condition};
pub use error::{ExprError, Span};
pub use fields::Substitute;
pub use format::Format;
pub use op::Op;
pub use parser::{parse, parse_aggregate, parse_stored};
pub use print::{quote_name, quote_text};
pub use reads::ColumnRead;
pub use signatures::{native_functions, query_functions, reference};
pub use tree::{Expr, Node};
pub use value::Value;
