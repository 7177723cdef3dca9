//! Reads one source file over HTTPS, with range requests if the server supports them and sends a strong ETag.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use backon::ExponentialBuilder;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime::{self, root_cause};
use ingestia_core::diagnostic::{Code, Diagnostic};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_RANGE, ETAG, HeaderName, IF_MATCH, LAST_MODIFIED, RANGE};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::download::{RemoteFile, RemoteSource, changed};
use crate::retry::retry;

const READ_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const RETRIES: usize = 2;

/// The query parameters that sign a request rather than select a file. Most count only when the given signature
/// parameter is present: those of Azure's SAS, and of the older schemes of S3, GCS and CloudFront.
const SIGNING: [(Option<&str>, &str); 3] = [
    (None, "token access_token auth_token apikey api_key password"),
    (Some("sig"), "sig se sp spr sr srt ss st sv si sip skoid sktid skt ske sks skv"),
    (Some("signature"), "signature awsaccesskeyid googleaccessid expires policy key-pair-id"),
];

/// The URL of a source file on a web server. It displays without credentials.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WebFile(Url);

/// The version of a file that a first request found.
pub struct PinnedWebFile {
    pub file: WebFile,
    /// The file's ETag, or else its `Last-Modified` time.
    validator: Option<String>,
    takes_ranges: bool,
}

impl WebFile {
    pub fn parse(url: &str) -> Result<Self, Box<Diagnostic>> {
        let failure =
            |error| Diagnostic::error(Code::InvalidPath, format!("the URL cannot be read: {error}"));
        Url::parse(url)
            .map(Self)
            .map_err(|error| failure(error).with_help("escape any `/`, `?` or `#` in its password").into())
    }

    pub fn dataset(&self) -> (String, String) {
        (self.0.origin().ascii_serialization(), self.0.path().trim_matches('/').to_owned())
    }

    /// Returns the URL, or `None` if it has a user or query parameters, any of which may be a secret.
    pub fn plain_url(&self) -> Option<String> {
        let is_plain =
            self.0.username().is_empty() && self.0.password().is_none() && self.0.query().is_none();
        is_plain.then(|| self.to_string())
    }

    pub fn name(&self) -> &str {
        self.0.path()
    }

    pub fn find(&self) -> Result<RemoteFile> {
        let file = self.clone();
        io_runtime::block_on(async move {
            // This is a GET, because the signature of a signed URL does not cover HEAD.
            let first = file
                .fetch(|request| request.header(RANGE, "bytes=0-0"), async |response| Ok(response))
                .await?;
            let total =
                header(&first, CONTENT_RANGE).and_then(|range| range.rsplit('/').next()?.parse().ok());
            let content_length = first.content_length().filter(|_| first.status() == StatusCode::OK);
            let is_strong = header(&first, ETAG).is_some_and(|tag| !tag.starts_with("W/"));
            let pinned = PinnedWebFile {
                file,
                validator: validator(&first),
                takes_ranges: total.is_some() && is_strong,
            };
            // Without a validator, a random stamp makes every run hash the file again.
            let stamp = pinned.validator.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            Ok(RemoteFile {
                size: total.or(content_length).unwrap_or(0),
                stamp,
                source: RemoteSource::Web(Arc::new(pinned)),
            })
        })
    }

    async fn fetch<T, F: Future<Output = reqwest::Result<T>>>(
        &self,
        shape: impl Fn(RequestBuilder) -> RequestBuilder,
        take: impl Fn(Response) -> F,
    ) -> Result<T> {
        static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
            let agent = concat!("ingestia/", env!("CARGO_PKG_VERSION"));
            let redirects = reqwest::redirect::Policy::custom(|step| match step.previous() {
                [.., last] if last.scheme() == "https" && step.url().scheme() != "https" => {
                    step.error("it redirects to plain HTTP")
                }
                earlier if earlier.len() > 10 => step.error("it redirects too often"),
                _ => step.follow(),
            });
            let builder = Client::builder().user_agent(agent).redirect(redirects).referer(false);
            builder.connect_timeout(READ_TIMEOUT / 2).read_timeout(READ_TIMEOUT).build()
        });
        let client = CLIENT.as_ref().map_err(|error| self.unreachable(error))?;
        // An error is paired with whether it is transient.
        let attempt = || async {
            let request = shape(client.get(self.0.clone()).header(ACCEPT_ENCODING, "identity"));
            let broken = |error| (self.unreachable(&error), true);
            let response = request.send().await.map_err(broken)?;
            let status = response.status();
            // An empty file has no first byte.
            if status.is_success() || status == StatusCode::RANGE_NOT_SATISFIABLE {
                return take(response).await.map_err(broken);
            }
            Err((self.refused(status), status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS))
        };
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES).with_jitter();
        let fetched = retry(backoff, &Stop::default(), attempt, |(_, is_transient), pause| {
            is_transient.then_some(pause)
        })
        .await;
        fetched.map_err(|(error, _)| error)
    }

    fn refused(&self, status: StatusCode) -> Error {
        let (code, help) = match status.as_u16() {
            412 => return changed(),
            404 | 410 => (Code::NoFiles, "check `source.path`; over HTTPS it names one file"),
            401 | 403 => (
                Code::StorageDenied,
                "check the URL's user and password, or whether its signature has expired",
            ),
            _ => (Code::Storage, "check the URL, and run again later"),
        };
        Error::environment(Diagnostic::error(code, format!("{self} answered {status}")).with_help(help))
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let cause =
            std::error::Error::source(error).map_or_else(|| "the request failed".to_owned(), root_cause);
        let help = "check the URL and the network; SSL_CERT_FILE names the certificates to trust";
        let failure = Diagnostic::error(Code::StorageUnreachable, format!("cannot read {self}: {cause}"));
        Error::environment(failure.with_help(help))
    }
}

impl PinnedWebFile {
    pub fn takes_ranges(&self) -> bool {
        self.takes_ranges
    }

    pub async fn range(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = format!("bytes={}-{}", range.start, range.end - 1);
        let tag = self.validator.as_deref().unwrap_or("*");
        let take = |response: Response| async {
            let is_same =
                validator(&response) == self.validator && response.status() == StatusCode::PARTIAL_CONTENT;
            if is_same { response.bytes().await.map(Some) } else { Ok(None) }
        };
        self.file
            .fetch(|request| request.header(RANGE, &bytes).header(IF_MATCH, tag), take)
            .await?
            .ok_or_else(changed)
    }

    pub fn stream_all(self: Arc<Self>) -> BoxStream<'static, Result<Bytes>> {
        let pieces = async_stream::try_stream! {
            let mut answer = self.file.fetch(|request| request, async |answer| Ok(answer)).await?;
            while let Some(piece) = answer.chunk().await.map_err(|error| self.file.unreachable(&error))? {
                yield piece;
            }
        };
        pieces.boxed()
    }
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn validator(response: &Response) -> Option<String> {
    header(response, ETAG).or_else(|| header(response, LAST_MODIFIED)).map(str::to_owned)
}

/// This text is also the file's identity. A query parameter may be a secret, so those that select the file appear as a
/// hash.
impl fmt::Display for WebFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has = |expected: &str| self.0.query_pairs().any(|(name, _)| name.eq_ignore_ascii_case(expected));
        let signing = SIGNING.iter().filter(|(signature, _)| signature.is_none_or(has));
        let signs = |name: &str| {
            ["x-amz-", "x-goog-"].iter().any(|start| name.starts_with(start))
                || name.ends_with("secret")
                || signing.clone().flat_map(|(_, names)| names.split(' ')).any(|known| known == name)
        };
        let chosen = self.0.query_pairs().filter(|(name, _)| !signs(&name.to_lowercase()));
        let chosen: String = chosen.map(|(name, value)| format!("{name}={value}\0")).collect();
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path())?;
        if chosen.is_empty() { Ok(()) } else { write!(f, "?{:016x}", xxh3_64(chosen.as_bytes())) }
    }
}

impl fmt::Debug for WebFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
#[test]
fn only_what_signs_a_url_is_no_part_of_its_identity() {
    let identity = |query: &str| WebFile::parse(&format!("https://host/a.csv?{query}")).unwrap().to_string();
    for name in ["key", "st", "page_token", "expires"] {
        assert_ne!(identity(&format!("{name}=1")), identity(&format!("{name}=2")));
    }
    for signed in ["st=1&sig=a", "Expires=1&Signature=a", "X-Amz-Date=1", "token=a"] {
        assert_eq!(identity(signed), "https://host/a.csv");
    }
}
