//! The compiled tree, and the order in which its parts are evaluated.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::interleave;
use chrono::{DateTime, Utc};
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::expr::{Node, Op, Value};
use ingestia_core::types::DataType;

use crate::call::{Call, RowErrors};
use crate::column::Column;
use crate::functions::{self, ArgumentOrder};
use crate::prepared::Kernel;

/// One node of a compiled expression.
pub(super) struct Step {
    action: Action,
    args: Vec<Step>,
    data_type: DataType,
}

enum Action {
    Input(usize),
    Constant(Column),
    /// AND or OR. `short_circuit` is the operand value that decides a row: false for AND, true for OR.
    Logical {
        short_circuit: bool,
    },
    Case,
    Coalesce,
    Call {
        kernel: Kernel,
        order: ArgumentOrder,
        lenient: bool,
    },
}

/// The input columns of one evaluation, and the row errors collected so far.
pub(super) struct Frame<'a> {
    pub inputs: &'a [ArrayRef],
    pub row_errors: RowErrors,
}

impl Step {
    pub fn compile(node: &Node, environment: &Environment) -> Result<Self> {
        let mut args = Vec::with_capacity(node.args.len());
        for arg in &node.args {
            args.push(Self::compile(arg, environment)?);
        }
        Self { action: action(node, &mut args, environment)?, args, data_type: node.data_type.clone() }
            .folded()
    }

    /// Adds a range check to a date or timestamp result, because Spark's calendar is wider than a column's.
    pub fn within_calendar(self) -> Self {
        if !self.data_type.is_time() {
            return self;
        }
        let action = Action::Call {
            kernel: Box::new(functions::within_calendar),
            order: ArgumentOrder::All,
            lenient: false,
        };
        Self { action, data_type: self.data_type.clone(), args: vec![self] }
    }

    fn constant(&self) -> Option<&Column> {
        if let Action::Constant(column) = &self.action { Some(column) } else { None }
    }

    /// Folds a step whose arguments are all constant. A step that raises is not folded, so that it raises only for the
    /// rows that reach it.
    fn folded(self) -> Result<Self> {
        let is_leaf = matches!(self.action, Action::Input(_) | Action::Constant(_));
        if is_leaf || self.args.iter().any(|arg| arg.constant().is_none()) {
            return Ok(self);
        }
        let mut frame = Frame { inputs: &[], row_errors: Vec::new() };
        let value = self.evaluate(&mut frame, &BooleanBuffer::new_set(1))?;
        if !frame.row_errors.is_empty() {
            return Ok(self);
        }
        let action = Action::Constant(Column { constant: true, ..value });
        Ok(Self { action, args: Vec::new(), data_type: self.data_type })
    }

    /// Evaluates this step. Only the rows in `live` may raise.
    pub fn evaluate(&self, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        match &self.action {
            Action::Input(slot) => self.input(frame.inputs.get(*slot), live.len()),
            Action::Constant(column) => Ok(column.clone()),
            Action::Logical { short_circuit } => self.logical(*short_circuit, frame, live),
            Action::Case => self.case(frame, live),
            Action::Coalesce => self.coalesce(frame, live),
            Action::Call { kernel, order, lenient } => {
                let args = self.arguments(*order, frame, live)?;
                self.call(kernel, &args, live, (!lenient).then_some(&mut frame.row_errors))
            }
        }
    }

    fn input(&self, array: Option<&ArrayRef>, rows: usize) -> Result<Column> {
        match array {
            Some(array) if array.len() == rows && *array.data_type() == to_arrow(&self.data_type) => {
                Ok(self.column(Arc::clone(array)))
            }
            _ => Err(Error::internal(format!("an expression was not given its {} column", self.data_type))),
        }
    }

    fn column(&self, array: ArrayRef) -> Column {
        Column { array, data_type: self.data_type.clone(), constant: false }
    }

    fn arguments(
        &self,
        order: ArgumentOrder,
        frame: &mut Frame<'_>,
        live: &BooleanBuffer,
    ) -> Result<Vec<Column>> {
        let mut live = live.clone();
        let mut columns: Vec<Column> = Vec::with_capacity(self.args.len());
        for index in 0..self.args.len() {
            let arg = &self.args
                [if order == ArgumentOrder::Backwards { self.args.len() - 1 - index } else { index }];
            if let Some(before) = columns.last().filter(|_| order != ArgumentOrder::All) {
                live = before.valid_among(&live);
            }
            columns.push(arg.evaluate(frame, &live)?);
        }
        if order == ArgumentOrder::Backwards {
            columns.reverse();
        }
        Ok(columns)
    }

    fn call(
        &self,
        kernel: &Kernel,
        args: &[Column],
        live: &BooleanBuffer,
        row_errors: Option<&mut RowErrors>,
    ) -> Result<Column> {
        let mut ignored = Vec::new();
        let row_errors = row_errors.unwrap_or(&mut ignored);
        Ok(self.column(kernel(&mut Call {
            args,
            data_type: &self.data_type,
            selection: live.clone(),
            row_errors,
        })?))
    }

    fn logical(&self, short_circuit: bool, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        let mut open = live.clone();
        let mut known = BooleanBuffer::new_set(live.len());
        for arg in &self.args {
            let value = arg.evaluate(frame, &open)?;
            open = &open & &!&rows_that_are(short_circuit, &value, &open)?;
            known = value.valid_among(&known);
        }
        let settled = !&open;
        let nulls = Some(NullBuffer::new(&known | &settled)).filter(|nulls| nulls.null_count() > 0);
        Ok(self.column(Arc::new(BooleanArray::new(if short_circuit { settled } else { open }, nulls))))
    }

    fn case(&self, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        let mut merger = BranchMerger::new(&self.data_type, live);
        for branch in self.args.chunks(2) {
            let taken = match branch {
                [condition, _] => {
                    rows_that_are(true, &condition.evaluate(frame, &merger.open)?, &merger.open)?
                }
                _ => merger.open.clone(),
            };
            if let Some(value) = branch.last().filter(|_| taken.count_set_bits() > 0) {
                merger.take(value.evaluate(frame, &taken)?, &taken);
            }
        }
        merger.finish().map(|array| self.column(array))
    }

    fn coalesce(&self, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        let mut merger = BranchMerger::new(&self.data_type, live);
        for arg in &self.args {
            if merger.open.count_set_bits() > 0 {
                let value = arg.evaluate(frame, &merger.open)?;
                let taken = value.valid_among(&merger.open);
                merger.take(value, &taken);
            }
        }
        merger.finish().map(|array| self.column(array))
    }
}

/// Builds the action for a node, and removes from `args` the constants that the action captures.
fn action(node: &Node, args: &mut Vec<Step>, environment: &Environment) -> Result<Action> {
    let constant = |value: &Value| Column::constant(value, &node.data_type).map(Action::Constant);
    match &node.op {
        Op::Input { slot, .. } => Ok(Action::Input(*slot)),
        Op::Literal(value) => constant(value),
        Op::Secret(name) => constant(&Value::Text(secret(name)?)),
        Op::Now => constant(&Value::Integer(environment.now.timestamp_micros())),
        Op::And => Ok(Action::Logical { short_circuit: false }),
        Op::Or => Ok(Action::Logical { short_circuit: true }),
        Op::Case => Ok(Action::Case),
        Op::Coalesce => Ok(Action::Coalesce),
        op => {
            let constants: Vec<_> = args.iter().map(Step::constant).collect();
            let kernel = match if *op == Op::In { functions::in_set(&constants)? } else { None } {
                Some(kernel) => {
                    args.truncate(1);
                    kernel
                }
                None => functions::kernel_for(op, &constants)?,
            };
            Ok(Action::Call { kernel, order: functions::order(op), lenient: node.lenient })
        }
    }
}

/// Reads a secret from the environment. An empty secret is rejected too: as a salt it would silently protect nothing.
pub fn secret(name: &str) -> Result<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
        let diagnostic = Diagnostic::error(Code::MissingSecret, format!("the secret `{name}` is not set"));
        Error::usage(diagnostic.with_help(format!("set the environment variable {name}")))
    })
}

fn rows_that_are(truth: bool, condition: &Column, among: &BooleanBuffer) -> Result<BooleanBuffer> {
    let array = condition.expanded(among.len())?;
    let values =
        array.as_boolean_opt().ok_or_else(|| Error::internal("a condition is not boolean"))?.values();
    let valid = condition.valid_among(among);
    Ok(if truth { &valid & values } else { &valid & &!values })
}

/// Assembles the result of CASE or `coalesce`, whose rows come from several branches.
struct BranchMerger {
    /// The rows that no branch has taken.
    open: BooleanBuffer,
    rest: ArrayRef,
    branches: Vec<(Column, BooleanBuffer)>,
}

impl BranchMerger {
    fn new(data_type: &DataType, live: &BooleanBuffer) -> Self {
        Self { open: live.clone(), rest: new_null_array(&to_arrow(data_type), 1), branches: Vec::new() }
    }

    fn take(&mut self, value: Column, rows: &BooleanBuffer) {
        self.open = &self.open & &!rows;
        self.branches.push((value, rows.clone()));
    }

    fn finish(self) -> Result<ArrayRef> {
        if let [(only, _)] = self.branches.as_slice()
            && self.open.count_set_bits() == 0
        {
            return only.expanded(self.open.len());
        }
        let mut arrays = vec![self.rest.as_ref()];
        let mut picks = vec![(0, 0); self.open.len()];
        for (value, rows) in &self.branches {
            rows.set_indices().for_each(|row| picks[row] = (arrays.len(), value.position(row)));
            arrays.push(value.array.as_ref());
        }
        Ok(interleave(&arrays, &picks)?)
    }
}

/// The state that an expression may read besides its input row.
#[derive(Debug, Clone, Copy)]
pub struct Environment {
    pub now: DateTime<Utc>,
}
