//! A load on an Apache Ballista cluster.
//!
//! The `driver` opens the table, chooses the files and commits, as in any run. In between, it sends an `order`
//! for a chain of `steps`. Each step has one task for each share of the work, and a task runs the pipeline's own
//! stages on its share. Tasks tell each other what they found by `mail`, which is Ballista's shuffle.
//!
//! A task that runs again sends the same mail, and only the files that the last mail names are committed.

mod address;
#[cfg(feature = "cluster")]
mod ballista;
mod driver;
mod mail;
mod order;
mod split;
mod steps;
mod tasks;
mod variables;

pub(crate) use self::address::{Address, chosen};
#[cfg(feature = "cluster")]
pub use self::ballista::{ExecutorOptions, SchedulerOptions, run_executor, run_scheduler};
#[cfg(feature = "cluster")]
use self::ballista::{Scheduler, slots, submit};
pub(crate) use self::driver::Driver;
#[cfg(not(feature = "cluster"))]
use self::without::{Scheduler, slots, submit};

#[cfg(not(feature = "cluster"))]
mod without {
    use ingestia_core::diagnostic::Diagnostic;

    use super::Address;
    use super::mail::Inbox;
    use super::order::Order;
    use super::steps::Step;
    use crate::{Error, Result, Stop};

    pub struct Scheduler {
        pub address: Address,
    }

    impl Scheduler {
        pub fn new(address: Address, _: Option<&std::path::Path>) -> Result<Self> {
            Ok(Self { address })
        }
    }

    pub async fn slots(_: &Scheduler, _: &Stop) -> Result<Vec<(String, usize)>> {
        Err(absent())
    }

    pub async fn submit(
        _: &Scheduler,
        _: &Order<'_>,
        _: &[Step],
        _: &Stop,
        _: impl Fn(usize),
    ) -> Result<Inbox> {
        Err(absent())
    }

    fn absent() -> Error {
        let fault = Diagnostic::error("not_built", "this build of Ingestia has no cluster");
        Error::usage(fault.with_help("build it with the cargo feature `cluster`, or add --local"))
    }
}
