//! Ballista's processes and its client, with our plan codec. It schedules, shuffles and retries.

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

/// An order lists every file of its run.
const MESSAGE_BYTES: u32 = 1 << 30;
