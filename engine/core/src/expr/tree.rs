//! An expression with every name resolved and every node typed.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Serialize, Serializer};

use super::op::Op;
use super::value::Value;
use crate::types::DataType;

/// A bound expression. It prints as canonical SQL, without the casts that the binder inserted.
#[derive(Debug, Clone, PartialEq)]
pub struct Expr {
    pub(super) root: Node,
    pub(super) typed: bool,
    pub(super) sql: String,
}

/// One operation and its arguments. The result is NULL if an argument is NULL, unless the [`Op`] handles NULLs itself.
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Node>,
    pub data_type: DataType,
    /// Whether this operation returns NULL instead of raising, as `try_cast` does. Its arguments still raise.
    pub lenient: bool,
    pub(super) size: usize,
    pub(super) height: usize,
}

impl Expr {
    /// Returns the result type, or `None` if it depends on a column of unknown type. A bare NULL is a string.
    pub fn data_type(&self) -> Option<&DataType> {
        self.typed.then_some(&self.root.data_type)
    }

    /// Returns the input slots that the expression reads, sorted and distinct.
    pub fn inputs(&self) -> Vec<usize> {
        let slot = |node: &Node| if let Op::Input { slot, .. } = node.op { Some(slot) } else { None };
        let mut slots: Vec<_> = self.root.walk().filter_map(slot).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    pub fn reads_clock(&self) -> bool {
        self.root.walk().any(|node| node.op == Op::Now)
    }

    /// Replaces each secret with its name as a literal, and adds the name to `names`.
    pub fn replace_secrets_with_names(&mut self, names: &mut BTreeSet<String>) {
        let mut pending = vec![&mut self.root];
        while let Some(node) = pending.pop() {
            if let Op::Secret(name) = &node.op {
                names.insert(name.clone());
                node.op = Op::Literal(Value::Text(name.clone()));
            }
            pending.extend(&mut node.args);
        }
    }

    pub fn root(&self) -> &Node {
        &self.root
    }
}

impl Node {
    pub(super) fn new(op: Op, args: Vec<Self>, data_type: DataType) -> Self {
        let size = 1 + args.iter().map(|arg| arg.size).sum::<usize>();
        let height = 1 + args.iter().map(|arg| arg.height).max().unwrap_or(0);
        Self { op, args, data_type, lenient: false, size, height }
    }

    pub(super) fn literal(&self) -> Option<&Value> {
        if let Op::Literal(value) = &self.op { Some(value) } else { None }
    }

    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(&node.args)))
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sql)
    }
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.sql)
    }
}
