//! The scheduler and the executor, which carry the identity of this build.

use ingestia_cluster::{ExecutorOptions, SchedulerOptions};
use ingestia_common::error::Result;

use super::BUILD;

/// Serves as a cluster's scheduler until it is stopped. `tell` gets a line once it listens, which ends in its
/// URL, and one for each executor that joins or leaves.
///
/// It admits only holders of its credentials, over TLS. They can act with the executors' rights.
pub async fn run_scheduler(options: &SchedulerOptions, tell: impl FnMut(&str)) -> Result<()> {
    ingestia_cluster::run_scheduler(options, BUILD, tell).await
}

/// Serves as one of a cluster's executors until it is stopped, or the process gets SIGINT or SIGTERM. `tell`
/// gets a line whenever it has joined the scheduler, or waits for it.
///
/// Its port admits only holders of the cluster's credentials, over TLS.
pub async fn run_executor(options: &ExecutorOptions, tell: impl FnMut(&str)) -> Result<()> {
    ingestia_cluster::run_executor(options, BUILD, tell).await
}
