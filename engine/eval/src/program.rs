//! A compiled expression, and what running it gives.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use ingestia_common::error::Result;
use ingestia_core::expr::Expr;

use crate::step::{Environment, Frame, Step};

/// An expression that is ready to run, on any thread.
pub struct Program {
    root: Step,
    sql: String,
}

#[derive(Debug)]
pub struct Evaluation {
    pub values: ArrayRef,
    /// The rows where Spark would raise, in order, each once. They are NULL in `values`. No reason
    /// quotes data.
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
        let mut frame = Frame { inputs, faults: Vec::new() };
        let values = self.root.evaluate(&mut frame, &BooleanBuffer::new_set(rows))?.expanded(rows)?;
        let mut faults = frame.faults;
        if faults.is_empty() {
            return Ok(Evaluation { values, errors: Vec::new() });
        }
        // The sort is stable, so each row keeps the fault that it met first.
        faults.sort_by_key(|(row, _)| *row);
        faults.dedup_by_key(|(row, _)| *row);
        let mut raised = vec![false; rows];
        let mut reasons = foldhash::HashMap::default();
        let errors = faults.into_iter().map(|(row, reason)| {
            raised[row] = true;
            (row as u32, Arc::clone(reasons.entry(reason).or_insert_with(|| Arc::from(reason))))
        });
        let errors = errors.collect();
        Ok(Evaluation { values: nullif(&values, &BooleanArray::from(raised))?, errors })
    }
}

/// Shows only the text, as the steps may hold secrets.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.sql).finish()
    }
}

/// NULL is neither true nor false.
pub fn rows_that_are(wanted: bool, result: &ArrayRef) -> BooleanBuffer {
    let result = result.as_boolean();
    let rows = if wanted { result.values().clone() } else { !result.values() };
    result.nulls().map_or_else(|| rows.clone(), |nulls| &rows & nulls.inner())
}
