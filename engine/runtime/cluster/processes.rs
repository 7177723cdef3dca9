//! The entry points of the scheduler and the executor, which pass on the id of this build.

use ingestia_cluster::{ExecutorOptions, SchedulerOptions};
use ingestia_common::error::Result;

use super::BUILD;

/// Runs a cluster's scheduler until it is stopped. `log` receives a line that ends in the scheduler's URL once it
/// listens, and a line for each executor that joins or leaves.
///
/// The scheduler admits only holders of its credentials, over TLS. They can act with the executors' rights.
///
/// # Errors
///
/// Fails if the credentials cannot be used, or if the scheduler cannot listen on its address.
pub async fn run_scheduler(options: &SchedulerOptions, log: impl FnMut(&str)) -> Result<()> {
    ingestia_cluster::run_scheduler(options, BUILD, log).await
}

/// Runs one of a cluster's executors until it is stopped, or the process gets SIGINT or SIGTERM. `log` receives a line
/// whenever the executor has joined the scheduler or is waiting for it.
///
/// Its port admits only holders of the cluster's credentials, over TLS.
///
/// # Errors
///
/// Fails if the options or the credentials cannot be used, or if the executor cannot listen on its address.
pub async fn run_executor(options: &ExecutorOptions, log: impl FnMut(&str)) -> Result<()> {
    ingestia_cluster::run_executor(options, BUILD, log).await
}
