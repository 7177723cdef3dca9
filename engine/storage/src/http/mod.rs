//! The shared HTTP client. It bounds the time of a request, retries only when that is safe, and keeps secrets out of
//! messages.
//!
//! A [`Client`] builds a [`Request`], whose `send` returns the JSON response or a [`RequestError`].

mod errors;

use std::fmt;
use std::time::{Duration, Instant};

use backon::ExponentialBuilder;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use ingestia_common::cancel::Stop;
use ingestia_common::io_runtime::root_cause;
use ingestia_core::redact;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use url::{Position, Url};

pub use self::errors::{RequestError, RequestState};
use crate::retry::retry;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_REDIRECTS: usize = 5;
const MAX_RESPONSE_BYTES: usize = 64 << 20;
/// How many characters of a server's error message are quoted.
const QUOTED: usize = 300;

/// The timeouts, retries and TLS settings of a [`Client`].
#[derive(Debug, Clone)]
pub struct Settings {
    /// The timeout of one attempt, from connecting to the last byte of the response.
    pub timeout: Duration,
    /// The timeout of one request, including all its attempts and pauses.
    pub total_timeout: Duration,
    pub tries: u32,
    /// Whether the server's certificate is checked.
    pub verify: bool,
    /// Interrupts the pauses between attempts. A request in flight is allowed to finish, so that its outcome is known.
    pub stop: Stop,
}

impl Settings {
    pub fn new(timeout: Duration, total_timeout: Duration) -> Self {
        Self { timeout, total_timeout, tries: 4, verify: true, stop: Stop::default() }
    }
}

/// A client for one server. It displays as its URL, without credentials or query.
#[derive(Clone)]
pub struct Client {
    inner: reqwest::Client,
    base: Url,
    headers: HeaderMap,
    secrets: Vec<String>,
    settings: Settings,
}

impl Client {
    /// Creates a client. The error says what is wrong, without quoting the URL.
    pub fn new(url: &str, settings: Settings) -> Result<Self, String> {
        let base = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or("it is not a valid URL that starts with http:// or https://")?;
        let inner = reqwest::Client::builder()
            .user_agent(concat!("ingestia/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .danger_accept_invalid_certs(!settings.verify)
            .build()
            .map_err(|error| root_cause(&error))?;
        let password = base.password().map(|written| percent_decode_str(written).decode_utf8_lossy());
        let basic = password.as_ref().map(|password| {
            let user = percent_decode_str(base.username()).decode_utf8_lossy();
            BASE64_STANDARD.encode(format!("{user}:{password}")).into()
        });
        let secrets = basic.into_iter().chain(password).chain(base.query_pairs().map(|(_, value)| value));
        let secrets = secrets.map(String::from).collect();
        Ok(Self { inner, base, headers: HeaderMap::new(), secrets, settings })
    }

    /// Sends a header with every request. The error does not quote the value.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, String> {
        let name = HeaderName::try_from(name).map_err(|_| "a header's name is not valid")?;
        let value = HeaderValue::try_from(value.trim())
            .map_err(|_| format!("the header {name} cannot hold a line break or control character"))?;
        self.headers.insert(name, value);
        Ok(self)
    }

    /// As `header`, and masks the value wherever a server repeats it.
    pub fn secret_header(mut self, name: &str, value: &str) -> Result<Self, String> {
        self.secrets.extend(value.split_whitespace().last().map(String::from));
        self.header(name, value)
    }

    pub fn bearer(self, token: &str) -> Result<Self, String> {
        let token = token.trim();
        self.secret_header("Authorization", &format!("Bearer {}", token.trim_start_matches("Bearer ")))
    }

    /// Makes the client's path end in `segments`. The path may already end in the first few of them.
    pub fn ending_in(mut self, segments: &[&str]) -> Self {
        let path = self.base.path().trim_end_matches('/');
        let tail =
            |count: usize| segments[..count].iter().flat_map(|segment| ["/", segment]).collect::<String>();
        let above = (0..=segments.len()).rev().find_map(|count| path.strip_suffix(&tail(count)));
        self.base.set_path(&format!("{}{}", above.unwrap_or(path), tail(segments.len())));
        self
    }

    /// Builds a request. `path` must already be encoded, may have a query, and is relative to the client's own path.
    pub fn request(&self, method: Method, path: &str) -> Request<'_> {
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let mut url = self.base.clone();
        if !path.is_empty() {
            let above = self.base.path().trim_end_matches('/');
            let below = path.trim_start_matches('/');
            url.set_path(&format!("{above}/{below}"));
        }
        let query: Vec<_> = self.base.query().into_iter().chain(query).collect();
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        let repeatable = method.is_idempotent();
        Request { client: self, method, url, headers: self.headers.clone(), body: None, repeatable }
    }

    /// Prepares a server's text for a message: on one line, truncated, and with secrets redacted.
    pub fn quote(&self, said: &str) -> String {
        let said = redact::secrets(said, &self.secrets);
        let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
        match said.char_indices().nth(QUOTED) {
            Some((end, _)) => format!("{}…", &said[..end]),
            None => said,
        }
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(shown(&self.base).trim_end_matches('/'))
    }
}

/// Percent-encodes text as one path segment or query value.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// An HTTP request that has not been sent yet.
pub struct Request<'a> {
    client: &'a Client,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Bytes>,
    repeatable: bool,
}

impl Request<'_> {
    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    pub fn body(mut self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        self.body = Some(body.into());
        self
    }

    /// A header of this request alone, such as `content-encoding`. The name is in lower case.
    pub fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    /// Marks a POST or PATCH as idempotent, so that it is retried even if it may have arrived.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Sends the request, with retries. Any 2xx status succeeds, and a body that is empty or not JSON returns null.
    pub async fn send(self) -> Result<Value, RequestError> {
        let Settings { timeout, total_timeout, tries, stop, .. } = &self.client.settings;
        let started = Instant::now();
        let left = || total_timeout.saturating_sub(started.elapsed());
        let attempt = || async {
            let limit = left().min(*timeout);
            let late = |_| {
                Err(RequestError::new(
                    RequestState::Unknown,
                    format!("no answer within {:.1} s", limit.as_secs_f32()),
                ))
            };
            tokio::time::timeout(limit, self.follow()).await.unwrap_or_else(late)
        };
        let again = |failure: &RequestError| {
            failure.is_transient() && (self.repeatable || !failure.may_have_arrived())
        };
        let pause = |failure: &RequestError, usual: Duration| {
            let pause = Some(failure.retry_after.unwrap_or(usual))
                .filter(|pause| again(failure) && *pause < left())?;
            tracing::info!(server = %self.client, %failure, ?pause, "trying again");
            Some(pause)
        };
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(*tries as usize - 1);
        retry(backoff, stop, attempt, pause).await.map_err(|mut failure| {
            if let Some(wait) = failure.retry_after.filter(|wait| *wait >= left()) {
                failure.message += &format!("; it asks for a pause of {} s", wait.as_secs());
            }
            failure
        })
    }

    /// Makes one attempt, following the redirects that stay on the server and keep the method.
    async fn follow(&self) -> Result<Value, RequestError> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            tracing::debug!(method = %self.method, url = shown(&url), "request");
            let mut request = self.client.inner.request(self.method.clone(), url.clone());
            if let Some(body) = &self.body {
                request = request.body(body.clone());
            }
            let response = request.headers(self.headers.clone()).send().await?;
            let status = response.status();
            let next = response.headers().get(LOCATION).and_then(|next| url.join(next.to_str().ok()?).ok());
            let Some(next) = next.filter(|_| status.is_redirection()) else {
                return self.read(response).await;
            };
            let keeps_method = self.method == Method::GET || matches!(status.as_u16(), 307 | 308);
            if !keeps_method || !is_same_server(&url, &next) {
                let next = self.client.quote(&shown(&next));
                let message =
                    format!("the server redirects to {next}; if you trust that, give it as the URL");
                return Err(RequestError::new(RequestState::Answered(status), message));
            }
            url = next;
        }
        Err(RequestError::new(
            RequestState::Answered(StatusCode::TEMPORARY_REDIRECT),
            "the server redirects without end",
        ))
    }

    async fn read(&self, mut response: reqwest::Response) -> Result<Value, RequestError> {
        let status = response.status();
        let mut body = Vec::new();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|wait| wait_of(wait.to_str().ok()?));
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_RESPONSE_BYTES {
                return Err(RequestError::new(RequestState::Unknown, "the answer is larger than 64 MiB"));
            }
        }
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status.is_success() {
            return Ok(json);
        }
        let text = String::from_utf8_lossy(&body);
        let said = ["message", "detail", "error"].iter().find_map(|key| json[key].as_str());
        // A proxy's error page says no more than its status does.
        let message = match self.client.quote(said.unwrap_or(&text)) {
            said if said.is_empty() || said.starts_with('<') => format!("the server answered {status}"),
            said => format!("the server answered {status}: {said}"),
        };
        Err(RequestError { state: RequestState::Answered(status), retry_after, message })
    }
}

fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

/// The same origin, or the same host moving from plain HTTP to HTTPS on their usual ports.
fn is_same_server(from: &Url, to: &Url) -> bool {
    let upgrades = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (upgrades && from.host() == to.host())
}

/// `Retry-After` holds seconds or a date.
fn wait_of(header: &str) -> Option<Duration> {
    header.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let until = DateTime::parse_from_rfc2822(header.trim()).ok()?;
        Some((until.to_utc() - Utc::now()).to_std().unwrap_or_default())
    })
}
