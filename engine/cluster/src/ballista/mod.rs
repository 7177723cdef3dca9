//! The Ballista integration. Ballista schedules, shuffles and retries the tasks.
//!
//! `client` submits a plan of `StepExec` nodes (`node`), whose rows are encoded messages (`envelope`). `scheduler` and
//! `executor` run Ballista's two processes with the codec for those nodes. Every connection uses mutual TLS (`tls`,
//! `credentials`, `listener`).

mod client;
mod credentials;
mod engine;
mod envelope;
mod executor;
mod failure;
mod listener;
mod node;
mod scheduler;
mod shuffle;
mod status;
mod tls;

pub use self::client::submit;
pub use self::executor::{ExecutorOptions, run_executor};
pub use self::scheduler::{SchedulerOptions, run_scheduler};
pub use self::status::{Scheduler, slots};

/// The size limit of a gRPC message. It is large because a job spec lists every file of its run.
const MAX_GRPC_MESSAGE_BYTES: u32 = 1 << 30;
