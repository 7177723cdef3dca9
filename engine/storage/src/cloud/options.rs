//! A store's options: from the project file, the environment and the cloud's own files.

use std::collections::HashMap;
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use ingestia_common::error::Result;
use ingestia_core::dictionary::StorageOptions;
use ingestia_core::paths::expand;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};

/// The options that `object_store` does not define.
pub(super) const AWS_PROFILE: &str = "aws_profile";
pub(super) const CONNECTION_STRING: &str = "azure_storage_connection_string";

pub fn is_option(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [AWS_PROFILE, CONNECTION_STRING].contains(&name.as_str())
        || name.parse::<AmazonS3ConfigKey>().is_ok()
        || name.parse::<AzureConfigKey>().is_ok()
        || name.parse::<GoogleConfigKey>().is_ok()
}

/// A store, and the host that it talks to.
pub(super) type Connected = object_store::Result<(Box<dyn ObjectStore>, String)>;

/// Pairs of lower-case name and value. Later entries take precedence.
#[derive(Default)]
pub(super) struct Options(pub Vec<(String, String)>);

impl Options {
    pub fn read(written: &[StorageOptions]) -> Result<Self> {
        let read = |(name, value): (&String, &ingestia_core::dictionary::Secret)| {
            Ok((name.to_ascii_lowercase(), expand(&value.0, variable)?))
        };
        // Overridden options are dropped before expansion, because they may name a variable that is not set.
        let effective: indexmap::IndexMap<_, _> = written.iter().flatten().collect();
        effective.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// As `read`, but skips the options whose variables are not set.
    pub fn read_known(written: &[StorageOptions]) -> Self {
        let all = written.iter().flatten();
        Self(
            all.filter_map(|(name, value)| {
                Some((name.to_ascii_lowercase(), expand(&value.0, variable).ok()?))
            })
            .collect(),
        )
    }

    pub fn of_environment(prefix: &str) -> Self {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
        names.sort();
        Self(names.iter().filter_map(|name| Some((name.to_ascii_lowercase(), variable(name)?))).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Returns the options whose names parse as one cloud's configuration key `K`.
    pub fn keyed<K: FromStr + Eq + Hash>(&self) -> HashMap<K, String> {
        self.0.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.clone()))).collect()
    }
}

/// Merges layers of options, of which later layers take precedence.
///
/// All `credentials` come from the last layer that has any, so that one layer's key is never paired with another
/// layer's token.
pub(super) fn layered<K: Eq + Hash>(
    layers: impl IntoIterator<Item = HashMap<K, String>>,
    credentials: &[K],
) -> HashMap<K, String> {
    let mut all = HashMap::new();
    for layer in layers {
        if credentials.iter().any(|key| layer.contains_key(key)) {
            all.retain(|key, _| !credentials.contains(key));
        }
        all.extend(layer);
    }
    all
}

/// Reads an environment variable. Returns `None` if it is unset or empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the retry policy. With `object_store`'s timeout of 30 seconds for a request, a store that is down or silent
/// fails within about a minute.
pub(super) fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(3), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 7, retry_timeout: Duration::from_secs(40) }
}

/// Whether the endpoint is explicitly `http://`, which counts as consent to plain HTTP.
pub(super) fn is_plain(endpoint: Option<&String>) -> bool {
    endpoint.is_some_and(|url| url.starts_with("http://"))
}
