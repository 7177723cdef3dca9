//! Evaluates bound expressions on Arrow arrays, with Spark's semantics.
//!
//! [`Program`] compiles an expression into a tree of steps and runs it on a batch. [`Aggregator`] evaluates a condition
//! on aggregates over many batches. An error fails only its own row, not the batch.
//!
//! Every step works on whole arrays, together with a mask of the rows for which Spark would evaluate it. Only the
//! masked-in rows may raise, and the step's result is unspecified for all other rows. A row that raises is NULL from
//! then on, and is reported once.

mod aggregate;
mod call;
mod column;
mod functions;
mod prepared;
mod program;
mod step;
#[cfg(test)]
mod tests;

pub use self::aggregate::{AggregateResult, Aggregator, PartialAggregate};
pub use self::program::{Program, rows_that_are};
pub use self::step::{Environment, secret};
