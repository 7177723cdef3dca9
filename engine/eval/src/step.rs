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

use crate::call::{Call, Faults};
use crate::column::Column;
use crate::functions::{self, Order};
use crate::prepared::Kernel;

pub(super) struct Step {
    action: Action,
    args: Vec<Step>,
    data_type: DataType,
}

enum Action {
    Input(usize),
    Constant(Column),
    /// AND or OR, by the value that settles a row.
    Connect {
        settled_by: bool,
    },
    Case,
    Coalesce,
    Call {
        kernel: Kernel,
        order: Order,
        lenient: bool,
    },
}

pub(super) struct Frame<'a> {
    pub inputs: &'a [ArrayRef],
    pub faults: Faults,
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

    /// Spark's calendar is wider than a column's.
    pub fn within_calendar(self) -> Self {
        if !self.data_type.is_time() {
            return self;
        }
        let action =
            Action::Call { kernel: Box::new(functions::within_calendar), order: Order::All, lenient: false };
        Self { action, data_type: self.data_type.clone(), args: vec![self] }
    }

    fn constant(&self) -> Option<&Column> {
        if let Action::Constant(column) = &self.action { Some(column) } else { None }
    }

    /// A constant that raises is left to raise, for the rows that reach it.
    fn folded(self) -> Result<Self> {
        let is_leaf = matches!(self.action, Action::Input(_) | Action::Constant(_));
        if is_leaf || self.args.iter().any(|arg| arg.constant().is_none()) {
            return Ok(self);
        }
        let mut frame = Frame { inputs: &[], faults: Vec::new() };
        let value = self.evaluate(&mut frame, &BooleanBuffer::new_set(1))?;
        if !frame.faults.is_empty() {
            return Ok(self);
        }
        let action = Action::Constant(Column { constant: true, ..value });
        Ok(Self { action, args: Vec::new(), data_type: self.data_type })
    }

    pub fn evaluate(&self, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        match &self.action {
            Action::Input(slot) => self.input(frame.inputs.get(*slot), live.len()),
            Action::Constant(column) => Ok(column.clone()),
            Action::Connect { settled_by } => self.connect(*settled_by, frame, live),
            Action::Case => self.case(frame, live),
            Action::Coalesce => self.coalesce(frame, live),
            Action::Call { kernel, order, lenient } => {
                let args = self.arguments(*order, frame, live)?;
                self.call(kernel, &args, live, (!lenient).then_some(&mut frame.faults))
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

    fn arguments(&self, order: Order, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Vec<Column>> {
        let mut live = live.clone();
        let mut columns: Vec<Column> = Vec::with_capacity(self.args.len());
        for place in 0..self.args.len() {
            let arg = &self.args[if order == Order::Backwards { self.args.len() - 1 - place } else { place }];
            if let Some(before) = columns.last().filter(|_| order != Order::All) {
                live = before.valid_among(&live);
            }
            columns.push(arg.evaluate(frame, &live)?);
        }
        if order == Order::Backwards {
            columns.reverse();
        }
        Ok(columns)
    }

    fn call(
        &self,
        kernel: &Kernel,
        args: &[Column],
        live: &BooleanBuffer,
        faults: Option<&mut Faults>,
    ) -> Result<Column> {
        let mut ignored = Vec::new();
        let faults = faults.unwrap_or(&mut ignored);
        Ok(self.column(kernel(&mut Call { args, data_type: &self.data_type, wanted: live.clone(), faults })?))
    }

    fn connect(&self, settled_by: bool, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        let mut open = live.clone();
        let mut known = BooleanBuffer::new_set(live.len());
        for arg in &self.args {
            let value = arg.evaluate(frame, &open)?;
            open = &open & &!&rows_that_are(settled_by, &value, &open)?;
            known = value.valid_among(&known);
        }
        let settled = !&open;
        let nulls = Some(NullBuffer::new(&known | &settled)).filter(|nulls| nulls.null_count() > 0);
        Ok(self.column(Arc::new(BooleanArray::new(if settled_by { settled } else { open }, nulls))))
    }

    fn case(&self, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        let mut choice = Choice::new(&self.data_type, live);
        for branch in self.args.chunks(2) {
            let taken = match branch {
                [condition, _] => {
                    rows_that_are(true, &condition.evaluate(frame, &choice.open)?, &choice.open)?
                }
                _ => choice.open.clone(),
            };
            if let Some(value) = branch.last().filter(|_| taken.count_set_bits() > 0) {
                choice.take(value.evaluate(frame, &taken)?, &taken);
            }
        }
        choice.finish().map(|array| self.column(array))
    }

    fn coalesce(&self, frame: &mut Frame<'_>, live: &BooleanBuffer) -> Result<Column> {
        let mut choice = Choice::new(&self.data_type, live);
        for arg in &self.args {
            if choice.open.count_set_bits() > 0 {
                let value = arg.evaluate(frame, &choice.open)?;
                let taken = value.valid_among(&choice.open);
                choice.take(value, &taken);
            }
        }
        choice.finish().map(|array| self.column(array))
    }
}

/// Takes out the arguments that the action holds itself.
fn action(node: &Node, args: &mut Vec<Step>, environment: &Environment) -> Result<Action> {
    let constant = |value: &Value| Column::constant(value, &node.data_type).map(Action::Constant);
    match &node.op {
        Op::Input { slot, .. } => Ok(Action::Input(*slot)),
        Op::Literal(value) => constant(value),
        Op::Secret(name) => constant(&Value::Text(secret(name)?)),
        Op::Now => constant(&Value::Integer(environment.now.timestamp_micros())),
        Op::And => Ok(Action::Connect { settled_by: false }),
        Op::Or => Ok(Action::Connect { settled_by: true }),
        Op::Case => Ok(Action::Case),
        Op::Coalesce => Ok(Action::Coalesce),
        op => {
            let constants: Vec<_> = args.iter().map(Step::constant).collect();
            let kernel = match if *op == Op::In { functions::in_set(&constants)? } else { None } {
                Some(kernel) => {
                    args.truncate(1);
                    kernel
                }
                None => functions::of(op, &constants)?,
            };
            Ok(Action::Call { kernel, order: functions::order(op), lenient: node.lenient })
        }
    }
}

/// An empty secret is refused too: as a salt it would silently protect nothing.
pub fn secret(name: &str) -> Result<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
        let fault = Diagnostic::error(Code::MissingSecret, format!("the secret `{name}` is not set"));
        Error::usage(fault.with_help(format!("set the environment variable {name}")))
    })
}

fn rows_that_are(truth: bool, condition: &Column, among: &BooleanBuffer) -> Result<BooleanBuffer> {
    let array = condition.expanded(among.len())?;
    let values =
        array.as_boolean_opt().ok_or_else(|| Error::internal("a condition is not boolean"))?.values();
    let valid = condition.valid_among(among);
    Ok(if truth { &valid & values } else { &valid & &!values })
}

/// Gathers a result whose rows come from several branches.
struct Choice {
    /// The rows that no branch has taken.
    open: BooleanBuffer,
    rest: ArrayRef,
    branches: Vec<(Column, BooleanBuffer)>,
}

impl Choice {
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

/// What an expression may read besides its row.
#[derive(Debug, Clone, Copy)]
pub struct Environment {
    pub now: DateTime<Utc>,
}
