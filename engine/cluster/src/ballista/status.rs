//! A scheduler as its clients see it: what it tells of itself, and the check that all processes are of one build.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime::root_cause;
use ingestia_core::diagnostic::{Code, Diagnostic};
use serde::{Deserialize, Serialize};
use tonic::body::Body;
use tonic::codegen::{Service, StdError, http};
use tonic::transport::Endpoint;

use super::MESSAGE_BYTES;
use super::credentials::{CredentialsFile, WHERE_FROM};
use super::tls::{self, Tls};
use crate::address::Address;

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
pub(super) fn agent(build: &str) -> String {
    format!("ingestia/{build} ")
}

pub struct Scheduler {
    pub address: Address,
    /// This process's version and a hash of its sources. Messages have no stable format, so all must have the same.
    build: &'static str,
    pub(super) tls: Tls,
    /// The file that `tls` is from.
    credentials: PathBuf,
}

impl Scheduler {
    /// It reads the credentials, and makes none: new ones would be those of no cluster.
    pub fn new(address: Address, credentials: Option<&Path>, build: &'static str) -> Result<Self> {
        let file = CredentialsFile::at(credentials)?;
        Ok(Self { address, build, tls: file.read()?, credentials: file.path().to_owned() })
    }

    pub(super) fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        let endpoint =
            self.tls.endpoint(&self.address.authority())?.user_agent(agent(self.build).trim_end())?;
        Ok(endpoint.connect_timeout(PATIENCE).timeout(PATIENCE))
    }

    /// Why no connection came about.
    pub(super) fn not_connected(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let fault = match tls::fault_in(error) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                let file = self.credentials.display();
                let message = format!("the scheduler at {self} has other credentials than those in {file}");
                Diagnostic::error(Code::OtherClusterCredentials, message).with_help(WHERE_FROM)
            }
            Some(rustls::Error::InvalidMessage(_)) => Diagnostic::error(
                Code::NotAScheduler,
                format!("what answers at {self} does not speak TLS"),
            )
            .with_help(
                "give the URL that `ingestia cluster scheduler` printed, and run the same build there",
            ),
            _ => return unreachable(self, &root_cause(error)),
        };
        Error::environment(fault)
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

/// Fails if no scheduler of this build and with these credentials answers.
pub(super) async fn status(scheduler: &Scheduler) -> Result<Status> {
    let ask = async {
        let mut channel = scheduler.endpoint()?.connect().await?;
        std::future::poll_fn(|context| channel.poll_ready(context)).await?;
        let answer = channel.call(http::Request::get(PATH).body(Body::empty())?).await?;
        let body = axum::body::to_bytes(axum::body::Body::new(answer.into_body()), MESSAGE_BYTES as usize);
        Result::<_, StdError>::Ok(tokio::time::timeout(PATIENCE, body).await??)
    };
    let answer = ask.await.map_err(|error| scheduler.not_connected(&*error))?;
    let refuse =
        |code, message: String, help| Error::environment(Diagnostic::error(code, message).with_help(help));
    let build = serde_json::from_slice::<serde_json::Value>(&answer).unwrap_or_default();
    match build["ingestia"].as_str() {
        Some(same) if same == scheduler.build => serde_json::from_slice(&answer).map_err(Error::internal),
        Some(other) => {
            let message = format!(
                "the scheduler at {scheduler} is Ingestia {other:.40}, and this is {}",
                scheduler.build
            );
            Err(refuse(Code::OtherVersion, message, "run the same build of Ingestia everywhere"))
        }
        None => {
            let message = format!("what answers at {scheduler} is no scheduler of Ingestia's");
            Err(refuse(
                Code::NotAScheduler,
                message,
                "give the URL that `ingestia cluster scheduler` printed",
            ))
        }
    }
}

pub(super) fn unreachable(scheduler: &Scheduler, cause: &str) -> Error {
    let fault = Diagnostic::error(
        Code::ClusterUnreachable,
        format!("the scheduler at {scheduler} does not answer: {cause}"),
    );
    Error::environment(
        fault.with_help("start it with `ingestia cluster scheduler`, check its URL, and run again"),
    )
}

/// Each executor's name, and how many tasks it runs at once. There is at least one.
pub async fn slots(scheduler: &Scheduler, stop: &Stop) -> Result<Vec<(String, usize)>> {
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
                Diagnostic::error(Code::NoExecutors, format!("the scheduler at {scheduler} has no executor"));
            let help = format!("start one with `ingestia cluster executor --scheduler {scheduler}`");
            return Err(Error::environment(fault.with_help(help)));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
