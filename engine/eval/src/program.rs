//! A compiled expression and the result of running it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, nullif};
use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use ingestia_core::expr::Expr;

use crate::step::{Environment, Frame, Step};

/// An expression that is ready to run, on any thread.
pub struct Program {
    root: Step,
    sql: String,
}

/// The result of running a [`Program`] on one batch.
#[derive(Debug)]
pub struct Evaluation {
    pub values: ArrayRef,
    /// The rows for which Spark would raise, sorted and distinct. They are NULL in `values`. No message quotes data.
    pub errors: Vec<(u32, Arc<str>)>,
}

impl Program {
    /// Reads secrets, computes constants and prepares patterns. A missing secret is a usage error.
    pub fn compile(expr: &Expr, environment: &Environment) -> Result<Self> {
        let root = Step::compile(expr.root(), environment)?.within_calendar();
        Ok(Self { root, sql: expr.to_string() })
    }

    /// `inputs` is indexed by slot. A slot that the expression does not read may hold any array.
    pub fn run(&self, inputs: &[ArrayRef], rows: usize) -> Result<Evaluation> {
        self.run_within(inputs, rows, usize::MAX)
    }

    /// As [`Self::run`], but gives up with [`Code::MemoryLimit`] once long results have taken more than `bytes`. A
    /// single row never fails so.
    pub fn run_within(&self, inputs: &[ArrayRef], rows: usize, bytes: usize) -> Result<Evaluation> {
        let too_long = match self.run_at_once(inputs, rows) {
            Err(error) if rows > 1 && error.has_code(Code::MemoryLimit) => error,
            evaluation => return evaluation,
        };
        let run_part = |start: usize, len: usize, bytes: usize| {
            let part =
                |input: &ArrayRef| if input.len() == rows { input.slice(start, len) } else { input.clone() };
            self.run_within(&Vec::from_iter(inputs.iter().map(part)), len, bytes)
        };
        let half = rows / 2;
        let mut first = run_part(0, half, bytes)?;
        let left = bytes.checked_sub(first.values.get_buffer_memory_size()).ok_or(too_long)?;
        let second = run_part(half, rows - half, left)?;
        first.errors.extend(second.errors.into_iter().map(|(row, reason)| (row + half as u32, reason)));
        Ok(Evaluation { values: concat(&[&first.values, &second.values])?, ..first })
    }

    fn run_at_once(&self, inputs: &[ArrayRef], rows: usize) -> Result<Evaluation> {
        let mut frame = Frame { inputs, row_errors: Vec::new() };
        let values = self.root.evaluate(&mut frame, &BooleanBuffer::new_set(rows))?.expanded(rows)?;
        let mut row_errors = frame.row_errors;
        if row_errors.is_empty() {
            return Ok(Evaluation { values, errors: Vec::new() });
        }
        // The sort is stable, so each row keeps its first error.
        row_errors.sort_by_key(|(row, _)| *row);
        row_errors.dedup_by_key(|(row, _)| *row);
        let mut raised = vec![false; rows];
        let mut reasons = foldhash::HashMap::default();
        let errors = row_errors.into_iter().map(|(row, reason)| {
            raised[row] = true;
            (row as u32, Arc::clone(reasons.entry(reason).or_insert_with(|| Arc::from(reason))))
        });
        let errors = errors.collect();
        Ok(Evaluation { values: nullif(&values, &BooleanArray::from(raised))?, errors })
    }
}

/// Shows only the SQL, as the steps may hold secrets.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.sql).finish()
    }
}

/// Returns the rows in which a boolean array equals `expected`. NULL is neither true nor false.
pub fn rows_that_are(expected: bool, result: &ArrayRef) -> BooleanBuffer {
    let result = result.as_boolean();
    let rows = if expected { result.values().clone() } else { !result.values() };
    result.nulls().map_or_else(|| rows.clone(), |nulls| &rows & nulls.inner())
}
