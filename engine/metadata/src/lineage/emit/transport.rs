//! Delivers one event to an HTTP server, a file or the console.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chrono::Utc;
use flate2::Compression;
use flate2::write::GzEncoder;
use ingestia_common::io_runtime;
use ingestia_storage::http::{Client, RequestState, Settings, encode};
use reqwest::Method;

use super::Console;
use super::config::{Http, Transport};

/// An open transport.
pub(super) enum Sink {
    Server { client: Box<Client>, endpoint: String, gzip: bool },
    File { path: PathBuf, append: bool },
    Console(Console),
}

/// Why an event was not delivered. The variant decides whether the next event is attempted.
pub enum Failure {
    /// The receiver cannot be reached, or does not answer.
    Down(String),
    /// The receiver responded with a transient error.
    Busy(String),
    /// The receiver rejected this event.
    Refused(String),
}

impl Sink {
    pub fn open(transport: Transport, console: Console) -> Result<Self, String> {
        Ok(match transport {
            Transport::Http(http) => {
                Self::Server { client: Box::new(client(&http)?), gzip: http.gzip, endpoint: endpoint(http) }
            }
            Transport::File { path, append } => Self::File { path, append },
            Transport::Console => Self::Console(console),
        })
    }

    pub fn send(&mut self, event: &str) -> Result<(), Failure> {
        let down = |error: io::Error| Failure::Down(error.to_string());
        match self {
            Self::Server { client, endpoint, gzip } => {
                let body = if *gzip { gzipped(event).map_err(down)? } else { event.as_bytes().to_vec() };
                post(Client::clone(client), endpoint.clone(), body, *gzip)
            }
            Self::File { path, append } => write(path, *append, event).map_err(down),
            Self::Console(console) => {
                console(event);
                Ok(())
            }
        }
    }
}

fn client(http: &Http) -> Result<Client, String> {
    let mut settings = Settings::new(http.timeout, http.timeout);
    settings.verify = http.verify;
    let mut url = http.url.trim().to_owned();
    for (name, value) in &http.parameters {
        url += &format!("{}{}={}", if url.contains('?') { '&' } else { '?' }, encode(name), encode(value));
    }
    let mut client = Client::new(&url, settings).map_err(|why| format!("its URL cannot be used: {why}"))?;
    for (name, value) in &http.headers {
        client = client.secret_header(name, value)?;
    }
    http.api_key.iter().try_fold(client, |client, key| client.bearer(key))
}

/// Returns the path to append to the URL, which is empty if the URL already ends with the endpoint.
fn endpoint(http: Http) -> String {
    let path = http.url.split('?').next().unwrap_or_default().trim_end_matches('/');
    if path.ends_with(&format!("/{}", http.endpoint.trim_matches('/'))) {
        String::new()
    } else {
        http.endpoint
    }
}

fn gzipped(event: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(event.as_bytes())?;
    encoder.finish()
}

/// Posts an event. Retries are safe, because a receiver identifies a run by its id.
fn post(client: Client, endpoint: String, body: Vec<u8>, gzip: bool) -> Result<(), Failure> {
    let sent = io_runtime::block_on(async move {
        let request = client.request(Method::POST, &endpoint).body("application/json", body).repeatable();
        Ok(if gzip { request.header("content-encoding", "gzip") } else { request }.send().await)
    });
    match sent.map_err(|error| Failure::Down(error.first_message().to_owned()))? {
        Ok(_) => Ok(()),
        Err(cause) => Err(match cause.state {
            RequestState::Answered(_) if cause.is_transient() => Failure::Busy(cause.to_string()),
            RequestState::Answered(_) => Failure::Refused(cause.to_string()),
            _ => Failure::Down(cause.to_string()),
        }),
    }
}

/// Appends a line to the file. Without `append`, creates a timestamped file beside it, named as OpenLineage's clients
/// do.
fn write(path: &Path, append: bool, event: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // Use a single write, so that lines from two processes do not interleave.
    let line = format!("{event}\n");
    if append {
        return OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes());
    }
    loop {
        let mut name = path.as_os_str().to_owned();
        name.push(Utc::now().format("-%Y%m%d-%H%M%S%.6f.json").to_string());
        match fs::File::create_new(name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return file?.write_all(line.as_bytes()),
        }
    }
}
