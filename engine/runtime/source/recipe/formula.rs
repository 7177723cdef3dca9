//! Evaluates one `transform_expr`, `delete_when` or `snapshot_time`, typed for the source columns that a file has.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use foldhash::HashMap;
use ingestia_core::expr::op::Nested;
use ingestia_core::expr::{self, Ast, Expr, Node, Op, Scope};
use ingestia_core::plan::{Formula, Plan};
use ingestia_core::types::DataType;
use parking_lot::Mutex;

use crate::convert::{self, Reasons, Spelling};
use crate::functions::{Environment, Program};
use crate::source::problems::rejection;
use crate::source::reader::Values;
use crate::source::shape::without_numbers;
use crate::{Error, Result};

const SOURCE_FILE: &str = "_source_file";

/// Its slots are the plan's columns that it needs, then the source columns, then the file's identity.
pub(super) struct Computation {
    pub columns: Vec<usize>,
    /// The reads that hold its source columns.
    pub reads: Vec<usize>,
    ast: Ast,
    /// All but the source columns.
    scope: Scope,
    source_names: Vec<String>,
    reads_identity: bool,
    is_condition: bool,
    environment: Environment,
    /// By the types of the source columns, which most files share.
    typings: Mutex<HashMap<Vec<Held>, Result<Arc<Typing>>>>,
}

/// A source column's type and shape, as in [`Values`].
type Held = (DataType, Option<DataType>);

/// The types that the source columns are given, and the program for those.
struct Typing {
    types: Vec<DataType>,
    program: Program,
}

impl Computation {
    pub fn new(
        plan: &Plan,
        formula: &Formula,
        reads: Vec<usize>,
        environment: Environment,
        is_condition: bool,
    ) -> Self {
        let mut scope = Scope::new();
        for (slot, column) in formula.columns.iter().map(|&index| &plan.columns[index]).enumerate() {
            scope.add(&column.name, slot, Some(column.data_type.clone()));
        }
        scope.add(SOURCE_FILE, formula.columns.len() + reads.len(), Some(DataType::String));
        Self {
            columns: formula.columns.clone(),
            reads,
            ast: formula.ast.clone(),
            scope,
            source_names: formula.source_columns.clone(),
            reads_identity: formula
                .ast
                .names()
                .iter()
                .any(|(name, _)| name.eq_ignore_ascii_case(SOURCE_FILE)),
            is_condition,
            environment,
            typings: Mutex::default(),
        }
    }

    /// The results, and the rows that raised an error. A row may be listed twice.
    pub fn run(
        &self,
        columns: &[ArrayRef],
        values: &[Values],
        identity: &str,
        rows: usize,
    ) -> Result<(ArrayRef, Reasons)> {
        let mut slots: Vec<_> = self.columns.iter().map(|&column| columns[column].clone()).collect();
        let held = || self.reads.iter().map(|&read| &values[read]);
        let mut errors = Reasons::new();
        let typing =
            self.typing(held().map(|values| (values.data_type.clone(), values.shape.clone())).collect())?;
        let lenient = Spelling { null_values: Some(Vec::new()), ..Spelling::default() };
        for (values, to) in held().zip(&typing.types) {
            slots.push(if *to == values.data_type {
                values.converted.array.clone()
            } else {
                let shaped = convert::from_array(&values.converted.array, to, &lenient)?;
                errors.extend(shaped.reasons(to));
                shaped.array
            });
        }
        let identities = std::iter::repeat_n(identity, if self.reads_identity { rows } else { 0 });
        slots.push(Arc::new(StringViewArray::from_iter_values(identities)));
        let evaluated = typing.program.run(&slots, rows)?;
        errors.extend(evaluated.errors);
        Ok((evaluated.values, errors))
    }

    fn typing(&self, held: Vec<Held>) -> Result<Arc<Typing>> {
        let compile = |held: &Vec<Held>| {
            let types = self.choose(held);
            let program = Program::compile(&self.bind(&types)?, &self.environment)?;
            Ok(Arc::new(Typing { types, program }))
        };
        self.typings.lock().entry(held).or_insert_with_key(compile).clone()
    }

    /// A value of JSON or a sheet stays text, unless the expression takes it for a boolean, reaches into it,
    /// or computes with its numbers.
    fn choose(&self, held: &[Held]) -> Vec<DataType> {
        let with = |is_shaped: fn(&DataType) -> bool| {
            let pick = |(held, shape): &Held| shape.clone().filter(is_shaped).unwrap_or_else(|| held.clone());
            let mut types: Vec<_> = held.iter().map(pick).collect();
            let meant = self.bind(&types).ok();
            for (at, _) in held.iter().enumerate().filter(|(_, (_, shape))| shape.is_some()) {
                let mut tried = types.clone();
                tried[at] = without_numbers(&types[at]);
                let serves = |meant: &Expr| {
                    is_path(meant.root())
                        || self.bind(&tried).is_ok_and(|tried| alike(meant.root(), tried.root()))
                };
                if meant.as_ref().is_none_or(serves) {
                    types = tried;
                }
            }
            types
        };
        let plain = with(DataType::is_number);
        if self.bind(&plain).is_ok() { plain } else { with(|_| true) }
    }

    fn bind(&self, types: &[DataType]) -> Result<Expr> {
        let mut scope = self.scope.clone();
        for (at, (name, data_type)) in self.source_names.iter().zip(types).enumerate() {
            scope.add(name, self.columns.len() + at, Some(data_type.clone()));
        }
        let bind = if self.is_condition { expr::bind_condition } else { expr::bind };
        bind(&self.ast, &scope).map_err(|error| self.does_not_fit(types, &error.message))
    }

    fn does_not_fit(&self, types: &[DataType], why: &str) -> Error {
        let held =
            self.source_names.iter().zip(types).map(|(name, data_type)| format!("`{name}` as {data_type}"));
        let held = held.collect::<Vec<_>>().join(", ");
        rejection(
            "expression_mismatch",
            format!("the expression `{}` does not fit this file, which holds {held}: {why}", self.ast),
            "CAST the source column in the expression",
        )
    }
}

/// Whether two bindings of an expression do the same. A number's text serves where it is cast to text or
/// to a number anyway, and it keeps every digit.
fn alike(a: &Node, b: &Node) -> bool {
    let is_read = |node: &Node| is_path(node) || (node.op == Op::Cast && node.args.iter().all(is_path));
    if a.data_type != b.data_type {
        return false;
    }
    if is_read(a) && is_read(b) && (a.data_type == DataType::String || a.data_type.is_number()) {
        return true;
    }
    a.op == b.op && a.args.len() == b.args.len() && a.args.iter().zip(&b.args).all(|(a, b)| alike(a, b))
}

/// Whether it is a column, or a part of one.
fn is_path(node: &Node) -> bool {
    match node.op {
        Op::Input { .. } => true,
        Op::Nested(Nested::Field(_) | Nested::Index | Nested::Element) => {
            node.args.first().is_some_and(is_path)
        }
        _ => false,
    }
}
