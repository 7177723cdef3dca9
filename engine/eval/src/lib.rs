//! Evaluates typed expressions on Arrow arrays, as Spark would.
//!
//! Every step works on whole arrays, together with a mask of the rows for which Spark would evaluate it.
//! Only those rows may raise; at the others a step may give anything. A row that raises is NULL from
//! there on, and is noted once.

mod aggregate;
mod call;
mod column;
mod functions;
mod prepared;
mod program;
mod step;
#[cfg(test)]
mod tests;

pub use self::aggregate::{Aggregator, Measurement, Partial};
pub use self::program::{Program, rows_that_are};
pub use self::step::{Environment, secret};
