//! Binds an expression for the types that one record gives its source columns.

use std::sync::Arc;

use foldhash::HashMap;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::expr::op::Nested;
use ingestia_core::expr::{self, Ast, Expr, ExprError, Node, Op, Scope, Substitute};
use ingestia_core::plan::{Formula, Plan};
use ingestia_core::text::fold;
use ingestia_core::types::DataType;
use ingestia_eval::{Environment, Program};
use parking_lot::Mutex;

use super::operand::Operand;
use crate::errors::rejection;

pub(super) const SOURCE_FILE: &str = "_source_file";

/// A placeholder for a type that no value has revealed. Neither JSON nor a sheet has binary values.
pub(super) const UNSEEN: DataType = DataType::Binary;

/// The capacity of the program cache. Records can have any number of signatures.
const MAX_PROGRAMS: usize = 4096;

/// The input types for which an expression is compiled.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    /// For each source column, its type throughout the file. None if each value has its own type.
    pub columns: Vec<Option<DataType>>,
    pub operands: Vec<OperandType>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum OperandType {
    Null,
    /// A field of a scalar.
    Unreachable,
    Of(DataType),
}

/// The program compiled for a signature, and the type in which it takes each operand.
pub(super) struct Typing {
    pub operands: Vec<Option<DataType>>,
    pub program: Program,
}

/// Compiles an expression for each signature, and caches the programs. The input slots are, in order: the plan's
/// columns that it needs, the source columns, the operands, and the file's identity.
pub(super) struct Typer {
    pub operands: Vec<Operand>,
    ast: Ast,
    /// The scope without the source columns and the operands.
    scope: Scope,
    first_slot: usize,
    source_names: Vec<String>,
    is_condition: bool,
    environment: Environment,
    typings: Mutex<HashMap<Signature, Result<Arc<Typing>>>>,
}

impl Typer {
    pub fn new(plan: &Plan, formula: &Formula, environment: Environment, is_condition: bool) -> Self {
        let mut operands = Vec::new();
        formula.ast.substituted(&mut |name, fields| {
            let operand = operand_of(&formula.source_columns, name, fields)?;
            operands.extend((!operands.contains(&operand)).then_some(operand));
            Some(Substitute::Null)
        });
        let mut scope = Scope::new();
        let first_slot = formula.columns.len();
        for (slot, column) in formula.columns.iter().map(|&index| &plan.columns[index]).enumerate() {
            scope.add(&column.name, slot, Some(column.data_type.clone()));
        }
        scope.add(
            SOURCE_FILE,
            first_slot + formula.source_columns.len() + operands.len(),
            Some(DataType::String),
        );
        let ast = formula.ast.clone();
        let source_names = formula.source_columns.clone();
        Self {
            operands,
            ast,
            scope,
            first_slot,
            source_names,
            is_condition,
            environment,
            typings: Mutex::default(),
        }
    }

    /// Whether the expression uses only an operand's text, whatever its type. `as_result` is the answer if the operand
    /// is the whole expression.
    pub fn takes_text(&self, operand: usize, as_result: bool) -> bool {
        let kind = |at| OperandType::Of(if at == operand { DataType::BigInt } else { DataType::String });
        let signature = Signature {
            columns: vec![None; self.source_names.len()],
            operands: (0..self.operands.len()).map(kind).collect(),
        };
        let Ok(expr) = self.bind(&signature) else { return false };
        let own = self.first_slot + self.source_names.len() + operand;
        let is_own = |node: &Node| matches!(node.op, Op::Input { slot, .. } if slot == own);
        let mut readers = expr.root().walk().filter(|node| node.args.iter().any(is_own));
        if is_own(expr.root()) {
            as_result
        } else {
            readers.all(|node| node.op == Op::Cast && node.data_type == DataType::String)
        }
    }

    pub fn typing(&self, signature: &Signature) -> Result<Arc<Typing>> {
        if let Some(known) = self.typings.lock().get(signature) {
            return known.clone();
        }
        let typing = self.compile(signature).map(Arc::new);
        let mut typings = self.typings.lock();
        if typings.len() >= MAX_PROGRAMS {
            typings.clear();
        }
        typings.insert(signature.clone(), typing.clone());
        typing
    }

    fn compile(&self, signature: &Signature) -> Result<Typing> {
        let plain = signature.mapped(|kind| filled(kind, &DataType::String, &[]));
        let (mut chosen, mut expr) = match self.bind(&plain) {
            Ok(expr) => (plain, expr),
            Err(error) => {
                self.with_nulls_typed(signature).ok_or_else(|| self.does_not_fit(&plain, &error))?
            }
        };
        let as_text =
            chosen.mapped(|kind| if kind.is_nested() { without_numbers(kind) } else { kind.clone() });
        if let Some(same) = self.bind(&as_text).ok().filter(|other| {
            (is_path(expr.root()) && !expr.root().data_type.is_number()) || alike(expr.root(), other.root())
        }) {
            (chosen, expr) = (as_text, same);
        }
        let operands = chosen
            .operands
            .into_iter()
            .map(|kind| if let OperandType::Of(kind) = kind { Some(kind) } else { None });
        Ok(Typing { operands: operands.collect(), program: Program::compile(&expr, &self.environment)? })
    }

    /// NULL and an empty array fit any use, so they get the first type with which the expression binds.
    fn with_nulls_typed(&self, signature: &Signature) -> Option<(Signature, Expr)> {
        let names = Vec::from_iter(self.ast.field_names());
        let object = filled(&DataType::Struct(Vec::new()), &DataType::String, &names);
        let array = |items: &DataType| DataType::Array(Box::new(items.clone()));
        let mut typed = signature.clone();
        typed
            .operands
            .iter_mut()
            .filter(|kind| **kind == OperandType::Null)
            .for_each(|kind| *kind = OperandType::Of(UNSEEN));
        let fillers = [
            DataType::String,
            DataType::BigInt,
            array(&DataType::String),
            array(&DataType::BigInt),
            array(&object),
            object,
        ];
        let choices = [signature, &typed]
            .into_iter()
            .flat_map(|signature| fillers.iter().map(move |filler| (signature, filler)));
        choices.into_iter().find_map(|(signature, filler)| {
            let tried = signature.mapped(|kind| filled(kind, filler, &names));
            self.bind(&tried).ok().map(|expr| (tried, expr))
        })
    }

    fn bind(&self, signature: &Signature) -> Result<Expr, ExprError> {
        let mut scope = self.scope.clone();
        for (at, (name, kind)) in self.source_names.iter().zip(&signature.columns).enumerate() {
            scope.add(name, self.first_slot + at, kind.clone());
        }
        let ast = self.ast.substituted(&mut |name, fields| {
            let own = operand_of(&self.source_names, name, fields)
                .filter(|own| signature.columns[own.column].is_none())?;
            let at = self.operands.iter().position(|operand| *operand == own)?;
            Some(match &signature.operands[at] {
                OperandType::Null => Substitute::Null,
                OperandType::Unreachable => Substitute::Error,
                OperandType::Of(kind) => {
                    // No column's name starts with a space.
                    let name = format!(" {}", self.name_of(&own));
                    scope.add(&name, self.first_slot + self.source_names.len() + at, Some(kind.clone()));
                    Substitute::Name(name)
                }
            })
        });
        if self.is_condition { expr::bind_condition(&ast, &scope) } else { expr::bind(&ast, &scope) }
    }

    fn name_of(&self, operand: &Operand) -> String {
        [&self.source_names[operand.column..=operand.column], &operand.fields].concat().join(".")
    }

    fn does_not_fit(&self, signature: &Signature, why: &ExprError) -> Error {
        let columns = self.source_names.iter().cloned().zip(signature.columns.iter().map(Option::as_ref));
        let operands = self.operands.iter().zip(&signature.operands).map(|(operand, kind)| {
            (self.name_of(operand), if let OperandType::Of(kind) = kind { Some(kind) } else { None })
        });
        // An object's keys are data, so the message omits them.
        let shown = |kind: &DataType| match kind {
            DataType::Array(_) => "an array".to_owned(),
            DataType::Struct(_) => "a struct".to_owned(),
            plain => plain.to_string(),
        };
        let inputs =
            columns.chain(operands).filter_map(|(name, kind)| Some(format!("`{name}` as {}", shown(kind?))));
        rejection(
            Code::ExpressionMismatch,
            format!(
                "the expression `{}` does not fit {}: {}",
                self.ast,
                Vec::from_iter(inputs).join(", "),
                why.message
            ),
            "CAST the source column in the expression",
        )
    }
}

impl Signature {
    fn mapped(&self, change: impl Fn(&DataType) -> DataType) -> Self {
        let change = |kind: &OperandType| {
            if let OperandType::Of(kind) = kind { OperandType::Of(change(kind)) } else { kind.clone() }
        };
        Self { columns: self.columns.clone(), operands: self.operands.iter().map(change).collect() }
    }
}

fn operand_of(source_names: &[String], name: &str, fields: &[&str]) -> Option<Operand> {
    let column = source_names.iter().position(|known| fold(known) == fold(name))?;
    Some(Operand { column, fields: fields.iter().map(|field| fold(field)).collect() })
}

/// Replaces `UNSEEN` with `filler` throughout a type, and adds the fields `names` to every struct.
fn filled(kind: &DataType, filler: &DataType, names: &[&str]) -> DataType {
    match kind {
        DataType::Array(items) => DataType::Array(Box::new(filled(items, filler, names))),
        DataType::Struct(own) => {
            let mut fields =
                Vec::from_iter(own.iter().map(|(name, kind)| (name.clone(), filled(kind, filler, names))));
            for &name in names {
                if fields.iter().all(|(known, _)| fold(known) != fold(name)) {
                    fields.push((name.to_owned(), filler.clone()));
                }
            }
            DataType::Struct(fields)
        }
        _ if *kind == UNSEEN => filler.clone(),
        _ => kind.clone(),
    }
}

/// Replaces the numeric types within a type with strings, which keeps the numbers as they were written.
fn without_numbers(kind: &DataType) -> DataType {
    match kind {
        DataType::Array(items) => DataType::Array(Box::new(without_numbers(items))),
        DataType::Struct(fields) => DataType::Struct(
            fields.iter().map(|(name, field)| (name.clone(), without_numbers(field))).collect(),
        ),
        _ if kind.is_number() => DataType::String,
        _ => kind.clone(),
    }
}

/// Whether two bindings of an expression are equivalent. A number's text can replace the number where it is cast to
/// text anyway.
fn alike(a: &Node, b: &Node) -> bool {
    let is_read = |node: &Node| is_path(node) || (node.op == Op::Cast && node.args.iter().all(is_path));
    let is_text = |kind: &DataType| *kind == without_numbers(kind);
    if a.data_type != b.data_type {
        return false;
    }
    (is_read(a)
        && is_read(b)
        && is_text(&a.data_type)
        && (a.data_type == DataType::String || a.data_type.is_nested()))
        || (a.op == b.op
            && a.args.len() == b.args.len()
            && a.args.iter().zip(&b.args).all(|(a, b)| alike(a, b)))
}

/// Whether the node is a column, or a nested field or element of one.
fn is_path(node: &Node) -> bool {
    match node.op {
        Op::Input { .. } => true,
        Op::Nested(Nested::Field(_) | Nested::Index | Nested::Element) => {
            node.args.first().is_some_and(is_path)
        }
        _ => false,
    }
}
