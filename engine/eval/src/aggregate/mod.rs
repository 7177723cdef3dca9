//! Evaluates a condition on aggregates. Rows may be added from any thread and in any order.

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

use self::fold::State;
use crate::program::{Program, rows_that_are};
use crate::step::Environment;

pub struct Aggregator {
    /// Picks the rows for all measures.
    filter: Option<Program>,
    meters: Vec<Meter>,
    calls: Vec<Program>,
    condition: Program,
    /// Why some row raised. Of several reasons the least is kept, so that order does not matter.
    raised: Mutex<Option<Arc<str>>>,
}

/// One measure in the making.
struct Meter {
    args: Vec<Program>,
    filter: Option<Program>,
    /// With DISTINCT, the values met so far.
    seen: Option<Mutex<KeyIndex>>,
    /// The same as arrays, if another aggregator is to take them.
    distinct: Option<Mutex<Vec<IpcArrays>>>,
    state: Mutex<State>,
}

/// What an aggregator has made of some of the rows.
#[derive(Serialize, Deserialize)]
pub struct Partial {
    /// For each measure, its rows and what is kept of them. With DISTINCT, that is the values.
    meters: Vec<(u64, Vec<IpcArrays>)>,
    raised: Option<Arc<str>>,
}

pub enum Measurement {
    /// The condition is true or NULL.
    Holds,
    /// With the value of each call, as an array of one.
    Fails(Vec<ArrayRef>),
    Raised(Arc<str>),
}

impl Aggregator {
    pub fn compile(aggregate: &Aggregate, filter: Option<&Expr>, environment: &Environment) -> Result<Self> {
        let compile = |expr: &Expr| Program::compile(expr, environment);
        let meter = |measure: &Measure| {
            Ok(Meter {
                args: measure.args.iter().map(compile).collect::<Result<_>>()?,
                filter: measure.filter.as_ref().map(compile).transpose()?,
                seen: measure.distinct.then(Mutex::default),
                distinct: None,
                state: Mutex::new(State::new(measure)),
            })
        };
        Ok(Self {
            filter: filter.map(compile).transpose()?,
            meters: aggregate.measures.iter().map(meter).collect::<Result<_>>()?,
            calls: aggregate.calls.iter().map(|call| compile(&call.value)).collect::<Result<_>>()?,
            condition: compile(&aggregate.condition)?,
            raised: Mutex::default(),
        })
    }

    /// One that sees only some of the rows, and then gives a [`Partial`].
    pub fn in_part(mut self) -> Self {
        self.meters.iter_mut().for_each(|meter| meter.distinct = meter.seen.is_some().then(Mutex::default));
        self
    }

    pub fn partial(&self) -> Partial {
        let of = |meter: &Meter| match (&meter.distinct, meter.state.lock().partial()) {
            (Some(values), _) => (0, std::mem::take(&mut *values.lock())),
            (None, (rows, kept)) if rows == 0 || kept.is_empty() => (rows, Vec::new()),
            (None, (rows, kept)) => (rows, vec![IpcArrays(kept)]),
        };
        Partial { meters: self.meters.iter().map(of).collect(), raised: self.raised.lock().clone() }
    }

    pub fn absorb(&self, partial: Partial) -> Result<()> {
        for (meter, (rows, kept)) in self.meters.iter().zip(partial.meters) {
            match meter.seen {
                Some(_) => (kept.iter())
                    .try_for_each(|IpcArrays(args)| meter.add(args, BooleanBuffer::new_set(args[0].len())))?,
                None => meter.state.lock().absorb(rows, kept.first().map_or(&[], |IpcArrays(kept)| kept))?,
            }
        }
        let mut raised = self.raised.lock();
        *raised = partial.raised.into_iter().chain(raised.take()).min();
        Ok(())
    }

    /// Adds these rows of the columns.
    pub fn add(&self, columns: &[ArrayRef], rows: &BooleanBuffer) -> Result<()> {
        let rows = self.narrow(self.filter.as_ref(), columns, rows)?;
        for meter in &self.meters {
            let mut rows = self.narrow(meter.filter.as_ref(), columns, &rows)?;
            let args: Vec<_> =
                meter.args.iter().map(|arg| self.run(arg, columns, &rows)).collect::<Result<_>>()?;
            for nulls in args.iter().filter_map(|arg| arg.logical_nulls()) {
                rows = &rows & nulls.inner();
            }
            meter.add(&args, rows)?;
        }
        Ok(())
    }

    /// The verdict on all rows added so far.
    pub fn measure(&self) -> Result<Measurement> {
        let mut measures = Vec::new();
        for meter in &self.meters {
            match meter.state.lock().value()? {
                Some(value) => measures.push(value),
                None => return Ok(Measurement::Raised("a sum is too large for its type".into())),
            }
        }
        let one = BooleanBuffer::new_set(1);
        let fails = rows_that_are(false, &self.run(&self.condition, &measures, &one)?).value(0);
        if let Some(reason) = self.raised.lock().clone() {
            return Ok(Measurement::Raised(reason));
        }
        let values = self.calls.iter().map(|call| Ok(call.run(&measures, 1)?.values));
        Ok(if fails { Measurement::Fails(values.collect::<Result<_>>()?) } else { Measurement::Holds })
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

    /// Only an error in one of `rows` counts.
    fn run(&self, program: &Program, columns: &[ArrayRef], rows: &BooleanBuffer) -> Result<ArrayRef> {
        let result = program.run(columns, rows.len())?;
        let reasons =
            result.errors.into_iter().filter(|(row, _)| rows.value(*row as usize)).map(|(_, why)| why);
        let mut raised = self.raised.lock();
        *raised = reasons.chain(raised.take()).min();
        Ok(result.values)
    }
}

impl Meter {
    /// None of these rows has a NULL.
    fn add(&self, args: &[ArrayRef], mut rows: BooleanBuffer) -> Result<()> {
        if let Some(seen) = &self.seen {
            let (keys, mut seen) = (Keys::new(args)?, seen.lock());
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
