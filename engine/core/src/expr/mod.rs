//! Spark SQL expressions: text becomes an [`Ast`], and that a typed [`Expr`].

use serde::Serialize;

/// An expression as written, its names not yet resolved.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Ast {}

/// An expression with every name resolved and every node typed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Expr {}
