//! The client's view of a scheduler: its status endpoint, and the check that all processes are of the same build.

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

use super::MAX_GRPC_MESSAGE_BYTES;
use super::credentials::{CREDENTIALS_HELP, CredentialsFile};
use super::tls::{self, Tls};
use crate::address::Address;

pub(super) const PATH: &str = "/status";

/// How long a scheduler or an executor may take to answer.
pub(super) const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);

/// How long `apply` waits for a first executor, which may have been started at the same time.
const EXECUTOR_JOIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The response of the status endpoint. `ingestia` is the scheduler's build.
#[derive(Serialize, Deserialize)]
pub(super) struct Status {
    pub ingestia: String,
    #[serde(default)]
    pub executors: Vec<ExecutorInfo>,
}

/// An executor that has registered with the scheduler.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ExecutorInfo {
    pub id: String,
    pub address: String,
    pub threads: usize,
}

/// Returns the user agent by which a scheduler recognizes clients of its own build.
pub(super) fn agent(build: &str) -> String {
    format!("ingestia/{build} ")
}

/// The address of a scheduler, and what a client needs to connect to it.
pub struct Scheduler {
    pub address: Address,
    /// This process's version and a hash of its sources. Messages have no stable format, so all processes must match.
    build: &'static str,
    pub(super) tls: Tls,
    /// The file from which `tls` was read.
    credentials: PathBuf,
}

impl Scheduler {
    /// Reads the credentials, and never creates them: new credentials would match no cluster.
    pub fn new(address: Address, credentials: Option<&Path>, build: &'static str) -> Result<Self> {
        let file = CredentialsFile::at(credentials)?;
        Ok(Self { address, build, tls: file.read()?, credentials: file.path().to_owned() })
    }

    pub(super) fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        let endpoint =
            self.tls.endpoint(&self.address.authority())?.user_agent(agent(self.build).trim_end())?;
        Ok(endpoint.connect_timeout(RESPONSE_TIMEOUT).timeout(RESPONSE_TIMEOUT))
    }

    /// Explains why a connection failed.
    pub(super) fn connection_error(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let diagnostic = match tls::find_tls_error(error) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                let file = self.credentials.display();
                let message = format!("the scheduler at {self} has other credentials than those in {file}");
                Diagnostic::error(Code::OtherClusterCredentials, message).with_help(CREDENTIALS_HELP)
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
        Error::environment(diagnostic)
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

/// Fetches the status. Fails unless a scheduler of this build and with these credentials answers.
pub(super) async fn status(scheduler: &Scheduler) -> Result<Status> {
    let ask = async {
        let mut channel = scheduler.endpoint()?.connect().await?;
        std::future::poll_fn(|context| channel.poll_ready(context)).await?;
        let answer = channel.call(http::Request::get(PATH).body(Body::empty())?).await?;
        let body =
            axum::body::to_bytes(axum::body::Body::new(answer.into_body()), MAX_GRPC_MESSAGE_BYTES as usize);
        Result::<_, StdError>::Ok(tokio::time::timeout(RESPONSE_TIMEOUT, body).await??)
    };
    let answer = ask.await.map_err(|error| scheduler.connection_error(&*error))?;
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
    let diagnostic = Diagnostic::error(
        Code::ClusterUnreachable,
        format!("the scheduler at {scheduler} does not answer: {cause}"),
    );
    Error::environment(
        diagnostic.with_help("start it with `ingestia cluster scheduler`, check its URL, and run again"),
    )
}

/// Returns each executor's name and its number of task slots. The list is never empty.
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
        if started.elapsed() > EXECUTOR_JOIN_TIMEOUT {
            let diagnostic =
                Diagnostic::error(Code::NoExecutors, format!("the scheduler at {scheduler} has no executor"));
            let help = format!("start one with `ingestia cluster executor --scheduler {scheduler}`");
            return Err(Error::environment(diagnostic.with_help(help)));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
