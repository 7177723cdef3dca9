//! Distributed loads on an Apache Ballista cluster.
//!
//! As in a local run, the `apply` process opens the table, selects the source files and commits. In between, its
//! [`Driver`] splits the source among tasks and submits a `JobSpec` with a chain of `Step`s. Each step is one Ballista
//! stage, whose tasks run the pipeline's own operators on their part of the work. Tasks pass results to later steps as
//! `Message`s, which travel through Ballista's shuffle. [`run_scheduler`] and [`run_executor`] serve the other two
//! kinds of process.
//!
//! Retries are safe: a task that runs again sends the same messages, and only the staged files that the final messages
//! name are committed.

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
