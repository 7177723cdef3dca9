//! Evaluates a condition on aggregates. Rows may be added from any thread and in any order.
//!
//! An [`Aggregator`] feeds each batch to one accumulator per measure, and finally evaluates the condition on their
//! results. In a distributed run each task exports a [`PartialAggregate`], and one aggregator merges them.

mod exact;
mod fold;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use ingestia_common::error::Result;
use ingestia_common::keys::{KeyIndex, Keys};
use ingestia_common::spill::{IpcArrays, compact, pick};
use ingestia_core::expr::{Aggregate, Expr, Measure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::fold::Accumulator;
use crate::program::{Program, rows_that_are};
use crate::step::Environment;

/// A compiled aggregate condition and its running state.
pub struct Aggregator {
    /// Selects the rows for all measures.
    filter: Option<Program>,
    evaluators: Vec<MeasureEvaluator>,
    calls: Vec<Program>,
    condition: Program,
    /// The error that some row raised. Of several messages the smallest is kept, so that row order does not matter.
    raised: Mutex<Option<Arc<str>>>,
}

/// The compiled arguments, filter and accumulator of one measure.
struct MeasureEvaluator {
    args: Vec<Program>,
    filter: Option<Program>,
    /// With DISTINCT, the values seen so far.
    seen: Option<Mutex<KeyIndex>>,
    /// The distinct values as arrays, if they will be merged into another aggregator.
    distinct: Option<Mutex<Vec<IpcArrays>>>,
    state: Mutex<Accumulator>,
}

/// The state of an aggregator that has seen only some of the rows.
#[derive(Serialize, Deserialize)]
pub struct PartialAggregate {
    /// For each measure, the row count and the accumulator's state. With DISTINCT, the state is the distinct values.
    meters: Vec<(u64, Vec<IpcArrays>)>,
    /// The error that some row raised, if any.
    raised: Option<Arc<str>>,
}

/// The outcome of an aggregate condition.
pub enum AggregateResult {
    /// The condition is true or NULL.
    Holds,
    /// The condition is false. Holds the value of each aggregate call, as a one-element array.
    Fails(Vec<ArrayRef>),
    /// A row or the condition raised an error, or a sum overflowed.
    Raised(Arc<str>),
}

impl Aggregator {
    pub fn compile(aggregate: &Aggregate, filter: Option<&Expr>, environment: &Environment) -> Result<Self> {
        let compile = |expr: &Expr| Program::compile(expr, environment);
        let evaluator = |measure: &Measure| {
            Ok(MeasureEvaluator {
                args: measure.args.iter().map(compile).collect::<Result<_>>()?,
                filter: measure.filter.as_ref().map(compile).transpose()?,
                seen: measure.distinct.then(Mutex::default),
                distinct: None,
                state: Mutex::new(Accumulator::new(measure)),
            })
        };
        Ok(Self {
            filter: filter.map(compile).transpose()?,
            evaluators: aggregate.measures.iter().map(evaluator).collect::<Result<_>>()?,
            calls: aggregate.calls.iter().map(|call| compile(&call.value)).collect::<Result<_>>()?,
            condition: compile(&aggregate.condition)?,
            raised: Mutex::default(),
        })
    }

    /// Turns this into a partial aggregator, which sees only some of the rows and exports a [`PartialAggregate`].
    pub fn into_partial(mut self) -> Self {
        self.evaluators
            .iter_mut()
            .for_each(|evaluator| evaluator.distinct = evaluator.seen.is_some().then(Mutex::default));
        self
    }

    pub fn partial(&self) -> PartialAggregate {
        let of = |evaluator: &MeasureEvaluator| match (&evaluator.distinct, evaluator.state.lock().partial())
        {
            (Some(values), _) => (0, std::mem::take(&mut *values.lock())),
            (None, (rows, arrays)) if rows == 0 || arrays.is_empty() => (rows, Vec::new()),
            (None, (rows, arrays)) => (rows, vec![IpcArrays(arrays)]),
        };
        PartialAggregate {
            meters: self.evaluators.iter().map(of).collect(),
            raised: self.raised.lock().clone(),
        }
    }

    /// Merges the state of a partial aggregator into this one.
    pub fn merge(&self, partial: PartialAggregate) -> Result<()> {
        for (evaluator, (rows, arrays)) in self.evaluators.iter().zip(partial.meters) {
            match evaluator.seen {
                Some(_) => (arrays.iter()).try_for_each(|IpcArrays(args)| {
                    evaluator.add(args, BooleanBuffer::new_set(args[0].len()))
                })?,
                None => evaluator
                    .state
                    .lock()
                    .merge(rows, arrays.first().map_or(&[], |IpcArrays(arrays)| arrays))?,
            }
        }
        let mut raised = self.raised.lock();
        *raised = partial.raised.into_iter().chain(raised.take()).min();
        Ok(())
    }

    /// Accumulates the selected `rows` of `columns`.
    pub fn add(&self, columns: &[ArrayRef], rows: &BooleanBuffer) -> Result<()> {
        let rows = self.narrow(self.filter.as_ref(), columns, rows)?;
        for evaluator in &self.evaluators {
            let mut rows = self.narrow(evaluator.filter.as_ref(), columns, &rows)?;
            let args: Vec<_> =
                evaluator.args.iter().map(|arg| self.run(arg, columns, &rows)).collect::<Result<_>>()?;
            for nulls in args.iter().filter_map(|arg| arg.logical_nulls()) {
                rows = &rows & nulls.inner();
            }
            evaluator.add(&args, rows)?;
        }
        Ok(())
    }

    /// Evaluates the condition on all rows added so far.
    pub fn evaluate(&self) -> Result<AggregateResult> {
        let mut measures = Vec::new();
        for evaluator in &self.evaluators {
            match evaluator.state.lock().value()? {
                Some(value) => measures.push(value),
                None => return Ok(AggregateResult::Raised("a sum is too large for its type".into())),
            }
        }
        let one = BooleanBuffer::new_set(1);
        let fails = rows_that_are(false, &self.run(&self.condition, &measures, &one)?).value(0);
        if let Some(reason) = self.raised.lock().clone() {
            return Ok(AggregateResult::Raised(reason));
        }
        let values = self.calls.iter().map(|call| Ok(call.run(&measures, 1)?.values));
        Ok(if fails {
            AggregateResult::Fails(values.collect::<Result<_>>()?)
        } else {
            AggregateResult::Holds
        })
    }

    fn narrow(
        &self,
        filter: Option<&Program>,
        columns: &[ArrayRef],
        rows: &BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        let Some(filter) = filter else { return Ok(rows.clone()) };
        Ok(rows & &rows_that_are(true, &self.run(filter, columns, rows)?))
    }

    /// Runs `program`, and records only the errors of the selected `rows`.
    fn run(&self, program: &Program, columns: &[ArrayRef], rows: &BooleanBuffer) -> Result<ArrayRef> {
        let result = program.run(columns, rows.len())?;
        let reasons =
            result.errors.into_iter().filter(|(row, _)| rows.value(*row as usize)).map(|(_, why)| why);
        let mut raised = self.raised.lock();
        *raised = reasons.chain(raised.take()).min();
        Ok(result.values)
    }
}

impl MeasureEvaluator {
    /// Accumulates the selected `rows`, in which no argument may be NULL.
    fn add(&self, args: &[ArrayRef], mut rows: BooleanBuffer) -> Result<()> {
        if let Some(seen) = &self.seen {
            let keys = Keys::new(args)?;
            let mut seen = seen.lock();
            let mut is_new = |row| seen.len() == seen.intern(keys.get(row)) as usize;
            rows = BooleanBuffer::collect_bool(rows.len(), |row| rows.value(row) && is_new(row));
        }
        let count = rows.count_set_bits();
        if let Some(distinct) = self.distinct.as_ref().filter(|_| count > 0) {
            distinct
                .lock()
                .push(IpcArrays(pick(args, rows.set_indices_u32())?.iter().map(compact).collect()));
        }
        let values = args.first().map(|arg| filter(arg, &BooleanArray::new(rows, None))).transpose()?;
        self.state.lock().add(count, values)
    }
}
