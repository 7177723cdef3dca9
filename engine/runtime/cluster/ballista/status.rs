//! What a scheduler tells of itself, and the check that all processes are of one build.

use std::time::{Duration, Instant};

use ingestia_core::diagnostic::Diagnostic;
use serde::{Deserialize, Serialize};
use tonic::transport::Endpoint;

use crate::cluster::Address;
use crate::error::{Error, Result};
use crate::net::root_cause;
use crate::stop::Stop;

/// The version, and a hash of the sources. Mail has no stable format, so all processes must have the same.
pub(super) const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("INGESTIA_SOURCES"));

pub(super) const PATH: &str = "/status";

/// How long a scheduler may be silent.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

/// Executors that were started together with `apply` get this long to join.
const JOINING: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) struct Status {
    pub ingestia: String,
    #[serde(default)]
    pub executors: Vec<Member>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    pub id: String,
    pub address: String,
    pub threads: usize,
}

/// The user agent by which a scheduler knows its own build.
pub(super) fn agent() -> String {
    format!("ingestia/{BUILD} ")
}

pub(super) fn endpoint(scheduler: &Address) -> Result<Endpoint, tonic::transport::Error> {
    let endpoint = Endpoint::new(scheduler.to_string())?.user_agent(agent().trim_end())?;
    Ok(endpoint.connect_timeout(PATIENCE).timeout(PATIENCE))
}

/// Fails if no scheduler of this build answers.
pub(super) async fn status(scheduler: &Address) -> Result<Status> {
    let ask = async {
        // Like the calls that follow, it goes past any proxy.
        let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
        let client = client.redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE).build()?;
        client.get(format!("{scheduler}{PATH}")).send().await?.bytes().await
    };
    let answer = ask.await.map_err(|error| unreachable(scheduler, &root_cause(&error)))?;
    let refuse =
        |code, message: String, help| Error::environment(Diagnostic::error(code, message).with_help(help));
    let build = serde_json::from_slice::<serde_json::Value>(&answer).unwrap_or_default();
    match build["ingestia"].as_str() {
        Some(BUILD) => serde_json::from_slice(&answer).map_err(Error::internal),
        Some(other) => {
            let message =
                format!("the scheduler at {scheduler} is Ingestia {other:.40}, and this is {BUILD}");
            Err(refuse("other_version", message, "run the same build of Ingestia everywhere"))
        }
        None => {
            let message = format!("what answers at {scheduler} is no scheduler of Ingestia's");
            Err(refuse("not_a_scheduler", message, "give the URL that `ingestia cluster scheduler` printed"))
        }
    }
}

pub(super) const UNREACHABLE: &str = "cluster_unreachable";

pub(super) fn unreachable(scheduler: &Address, cause: &str) -> Error {
    let fault =
        Diagnostic::error(UNREACHABLE, format!("the scheduler at {scheduler} does not answer: {cause}"));
    Error::environment(
        fault.with_help("start it with `ingestia cluster scheduler`, check its URL, and run again"),
    )
}

/// Each executor's name, and how many tasks it runs at once. There is at least one.
pub(in crate::cluster) async fn slots(scheduler: &Address, stop: &Stop) -> Result<Vec<(String, usize)>> {
    let started = Instant::now();
    loop {
        let executors = stop.cut_short(status(scheduler)).await??.executors;
        if !executors.is_empty() {
            return Ok(executors
                .into_iter()
                .map(|executor| (executor.address, executor.threads.max(1)))
                .collect());
        }
        if started.elapsed() > JOINING {
            let fault =
                Diagnostic::error("no_executors", format!("the scheduler at {scheduler} has no executor"));
            let help = format!("start one with `ingestia cluster executor --scheduler {scheduler}`");
            return Err(Error::environment(fault.with_help(help)));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
