//! A load on an Apache Ballista cluster.
//!
//! The `driver` opens the table, chooses the files and commits, as in any run. In between, it sends an `order`
//! for a chain of `steps`. Each step has one task for each share of the work, and a task runs the pipeline's own
//! stages on its share. Tasks tell each other what they found by `mail`, which is Ballista's shuffle.
//!
//! A task that runs again sends the same mail, and only the files that the last mail names are committed.

mod address;
mod ballista;
mod driver;
mod exchange;
mod job_spec;
mod split;
mod steps;
mod tasks;
mod variables;

pub use self::address::Address;
pub use self::ballista::{ExecutorOptions, SchedulerOptions, run_executor, run_scheduler};
pub use self::driver::Driver;
