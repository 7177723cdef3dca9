//! Translates object store errors into diagnostics. The originals quote URLs and responses, which may contain
//! signatures and keys.

use std::sync::LazyLock;

use ingestia_common::error::Error;
use ingestia_common::io_runtime::root_cause;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::redact;
use ingestia_core::url::Service;
use object_store::Error as StoreError;
use regex::Regex;

use super::Bucket;

/// Wraps an [`Error`] so that it passes through the callers of an object store intact.
pub(super) fn wrap(error: Error) -> StoreError {
    StoreError::Generic { store: "cloud", source: Box::new(error) }
}

fn ours(error: &StoreError) -> Option<Error> {
    let StoreError::Generic { source, .. } = error else { return None };
    source.downcast_ref().cloned()
}

/// Builds the error for an authentication method that `object_store` does not support.
pub(super) fn unsupported(message: &str, help: &str) -> StoreError {
    wrap(Error::environment(Diagnostic::error(Code::StorageOptions, message).with_help(help)))
}

pub(super) fn misconfigured(bucket: &Bucket, error: &StoreError) -> Error {
    ours(error).unwrap_or_else(|| {
        // `object_store` quotes a value that it cannot parse, and that value may be a secret.
        let text = error.to_string();
        let text = text
            .split_once(": ")
            .map_or(&*text, |(_, text)| text)
            .split(['"', ':'])
            .next()
            .unwrap_or_default();
        let message = format!("the options for {bucket} cannot be used: {}", text.trim());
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
    target: String,
}

impl ErrorRedactor {
    pub fn new(service: Service, url: &str, host: &str) -> Self {
        Self { service, target: format!("{url} at {}", redact::url(host)) }
    }

    /// Redacts an error. `verb` is the operation that failed, such as `read`.
    ///
    /// An error that callers act on, such as `NotFound`, keeps its variant and is returned as `Ok`.
    pub fn redact_error(&self, verb: &str, error: StoreError) -> Result<StoreError, Error> {
        static STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"status code: ([0-9]{3})"));
        static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"<Code>([A-Za-z.]{1,60})</Code>"));
        let text = error.to_string();
        let find = |pattern: &Regex| Some(pattern.captures(&text)?.get(1)?.as_str());
        let status = find(&STATUS);
        let code = find(&CODE);
        let target = &self.target;
        let answer = [status, code].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let failure = |code, message: String, help: &str| {
            Error::environment(Diagnostic::error(code, message).with_help(help))
        };
        let source = format!("{target} answered {answer}").into();
        Err(match (error, status) {
            (error, _) if let Some(ours) = ours(&error) => ours,
            _ if matches!(code, Some("NoSuchBucket" | "ContainerNotFound")) => failure(
                Code::NoBucket,
                format!("{target} does not exist"),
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
                failure(
                    Code::NoCredentials,
                    format!("no credentials could be obtained for {target}"),
                    self.credentials(),
                )
            }
            (_, Some("401" | "403")) => failure(
                Code::StorageDenied,
                format!("{target} refused to {verb} ({answer})"),
                &format!("{}, and that they may list, read, write and delete there", self.credentials()),
            ),
            _ if text.contains("redirect") || code == Some("AuthorizationHeaderMalformed") => failure(
                Code::Storage,
                format!("{target} is in another region"),
                "set AWS_REGION to the bucket's region",
            ),
            (StoreError::NotImplemented { .. }, _) | (_, Some("501")) => failure(
                Code::Storage,
                format!("{target} cannot {verb} as it was asked"),
                "a commit needs a store with conditional writes (If-None-Match), and `aws_conditional_put` left as it is",
            ),
            (_, Some(_)) => failure(
                Code::Storage,
                format!("{target} failed to {verb} ({answer})"),
                "check the store's state and the endpoint, then run again",
            ),
            (error, None) => failure(
                Code::StorageUnreachable,
                format!("cannot {verb} {target}: {}", redact::url(&root_cause(&error))),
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
