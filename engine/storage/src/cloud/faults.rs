//! A store's errors in our own words. Theirs quote URLs and answers, which may hold signatures and keys.

use std::sync::LazyLock;

use ingestia_common::error::Error;
use ingestia_common::io_runtime::root_cause;
use ingestia_core::check::paths::Service;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::redact;
use object_store::Error as StoreError;
use regex::Regex;

use super::Bucket;

/// Our errors pass through a store's callers whole.
pub(super) fn wrap(error: Error) -> StoreError {
    StoreError::Generic { store: "cloud", source: Box::new(error) }
}

fn ours(error: &StoreError) -> Option<Error> {
    let StoreError::Generic { source, .. } = error else { return None };
    source.downcast_ref().cloned()
}

/// Refuses a way of signing in that the library lacks.
pub(super) fn unsupported(message: &str, help: &str) -> StoreError {
    wrap(Error::environment(Diagnostic::error(Code::StorageOptions, message).with_help(help)))
}

pub(super) fn misconfigured(bucket: &Bucket, error: &StoreError) -> Error {
    ours(error).unwrap_or_else(|| {
        // The library quotes a value that it cannot read.
        let told = error.to_string();
        let told = told
            .split_once(": ")
            .map_or(&*told, |(_, told)| told)
            .split(['"', ':'])
            .next()
            .unwrap_or_default();
        let message = format!("the options for {bucket} cannot be used: {}", told.trim());
        let help = match bucket.0.service {
            Service::Azure => {
                "set AZURE_STORAGE_ACCOUNT_NAME and a key, or check `storage_options` in ingestia.yaml"
            }
            _ => "check the cloud's variables, and `storage_options` in ingestia.yaml",
        };
        Error::environment(Diagnostic::error(Code::StorageOptions, message).with_help(help))
    })
}

#[derive(Debug)]
pub(super) struct ErrorRedactor {
    service: Service,
    /// The bucket and its host.
    place: String,
}

impl ErrorRedactor {
    pub fn new(service: Service, url: &str, host: &str) -> Self {
        Self { service, place: format!("{url} at {}", redact::url(host)) }
    }

    /// An answer that callers act on keeps its kind. `verb` is what was asked, such as `read`.
    pub fn retell(&self, verb: &str, error: StoreError) -> Result<StoreError, Error> {
        static STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"status code: ([0-9]{3})"));
        static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"<Code>([A-Za-z.]{1,60})</Code>"));
        let text = error.to_string();
        let find = |pattern: &Regex| Some(pattern.captures(&text)?.get(1)?.as_str());
        let (status, code, place) = (find(&STATUS), find(&CODE), &self.place);
        let answer = [status, code].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let fault = |code, message: String, help: &str| {
            Error::environment(Diagnostic::error(code, message).with_help(help))
        };
        let source = format!("{place} answered {answer}").into();
        Err(match (error, status) {
            (error, _) if let Some(ours) = ours(&error) => ours,
            _ if matches!(code, Some("NoSuchBucket" | "ContainerNotFound")) => fault(
                Code::NoBucket,
                format!("{place} does not exist"),
                "create it, or correct its name and the endpoint",
            ),
            (StoreError::NotFound { path, .. }, _) => return Ok(StoreError::NotFound { path, source }),
            (StoreError::AlreadyExists { path, .. }, _) => {
                return Ok(StoreError::AlreadyExists { path, source });
            }
            (StoreError::Precondition { path, .. }, _) => {
                return Ok(StoreError::Precondition { path, source });
            }
            _ if text.contains("token request")
                || text.contains("/latest/api/token")
                || text.contains("az account") =>
            {
                fault(
                    Code::NoCredentials,
                    format!("no credentials could be got for {place}"),
                    self.credentials(),
                )
            }
            (_, Some("401" | "403")) => fault(
                Code::StorageDenied,
                format!("{place} refused to {verb} ({answer})"),
                &format!("{}, and that they may list, read, write and delete there", self.credentials()),
            ),
            _ if text.contains("redirect") || code == Some("AuthorizationHeaderMalformed") => fault(
                Code::Storage,
                format!("{place} is in another region"),
                "set AWS_REGION to the bucket's region",
            ),
            (StoreError::NotImplemented { .. }, _) | (_, Some("501")) => fault(
                Code::Storage,
                format!("{place} cannot {verb} as it was asked"),
                "a commit needs a store with conditional writes (If-None-Match), and `aws_conditional_put` left as it is",
            ),
            (_, Some(_)) => fault(
                Code::Storage,
                format!("{place} failed to {verb} ({answer})"),
                "check the store's state and the endpoint, then run again",
            ),
            (error, None) => fault(
                Code::StorageUnreachable,
                format!("cannot {verb} {place}: {}", redact::url(&root_cause(&error))),
                "check the endpoint and the network, then run again",
            ),
        })
    }

    fn credentials(&self) -> &'static str {
        match self.service {
            Service::Azure => "check the credentials in AZURE_STORAGE_ACCOUNT_KEY, a SAS token or `az login`",
            Service::Gcs => "check the credentials in GOOGLE_APPLICATION_CREDENTIALS",
            _ => "check the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
