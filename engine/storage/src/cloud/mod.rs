//! Remote storage: S3 and compatible stores, Azure, GCS, and single files on the web.
//!
//! A [`Bucket`] builds its object store on first use, from the project's options and the environment. That store
//! retries requests and redacts errors. A [`RemoteFile`] is read through a [`Download`], and a data file is written
//! through an [`Upload`].

mod aws;
mod azure;
mod connection;
mod download;
mod errors;
mod gcs;
mod guard;
mod in_flight;
mod listing;
mod options;
mod spec;
mod upload;
mod web;

use std::cmp::Ordering;
use std::fmt;
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt};
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::StorageOptions;
use ingestia_core::paths::service;
use ingestia_core::redact;
use ingestia_core::url::{Service, UrlParts};
use object_store::ObjectStore;
use object_store::path::Path;

pub use self::download::{Download, RemoteFile, RemoteSource, changed};
use self::guard::GuardedStore;
pub use self::in_flight::InFlight;
pub use self::listing::{by_name, in_order};
use self::options::Options;
pub use self::options::is_option;
pub use self::spec::OptionsSpec;
pub use self::upload::Upload;
pub use self::web::WebFile;

/// How many small requests may be in flight at once.
pub const REQUESTS: usize = 16;

/// A bucket, or an Azure container. Creating one opens no connection, and its clones share their connections.
#[derive(Clone)]
pub struct Bucket(Arc<Inner>);

struct Inner {
    service: Service,
    /// The normalised URL, with one scheme for each form of address and no trailing slash.
    url: String,
    /// The options as written. Later entries take precedence.
    options: Vec<StorageOptions>,
    store: OnceLock<Result<Arc<GuardedStore>>>,
    uploads: upload::Shared,
}

/// Splits a URL into the normalised URL of its bucket and the key in that bucket.
pub fn split(service: Service, url: &str) -> Result<(String, String), Box<Diagnostic>> {
    let refuse =
        |message: &str, help: &str| Box::new(Diagnostic::error(Code::InvalidPath, message).with_help(help));
    let is_bare =
        UrlParts::of(url).is_some_and(|parts| parts.credentials.is_none() || service == Service::Azure);
    if !is_bare || redact::url(url) != url {
        let help = "give them in the environment, or under `storage_options` in ingestia.yaml";
        return Err(refuse("a storage URL takes no credentials or parameters", help));
    }
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
    let folders: Vec<_> = key.split('/').filter(|folder| !matches!(*folder, "" | ".")).collect();
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
    if name.is_empty() || !is_name || folders.contains(&"..") {
        return Err(refuse(
            "the URL names no bucket, or holds `..`",
            "write it as `s3://bucket/folder`; a server's address goes in `aws_endpoint_url`",
        ));
    }
    let bucket = match service {
        Service::Azure if name.contains('@') => format!("abfss://{}", name.replace(".blob.", ".dfs.")),
        Service::Azure => format!("az://{name}"),
        Service::Gcs => format!("gs://{name}"),
        _ => format!("s3://{name}"),
    };
    Ok((bucket, folders.join("/")))
}

impl Bucket {
    /// `url` must come from [`split`]. Later options override earlier ones.
    pub fn new(service: Service, url: String, options: Vec<StorageOptions>) -> Self {
        Self(Arc::new(Inner {
            service,
            url,
            options,
            store: OnceLock::new(),
            uploads: upload::Shared::default(),
        }))
    }

    /// Returns the object store, whose paths are the bucket's keys. The first call looks for credentials.
    pub fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        let connect = || {
            let Inner { service, url, options, .. } = &*self.0;
            let failed = |error| errors::misconfigured(self, &error);
            let options = Options::read(options)?;
            let (store, host) = match service {
                Service::Azure => azure::connect(url, &options),
                Service::Gcs => gcs::connect(url, &options),
                _ => aws::connect(url, &options),
            }
            .map_err(failed)?;
            Ok(Arc::new(GuardedStore::new(store, errors::ErrorRedactor::new(*service, url, &host))))
        };
        self.0.store.get_or_init(connect).clone().map(|store| store as _)
    }

    /// Splits a URL in the same cloud into a key and a bucket that uses the same options.
    pub fn sibling(&self, url: &str) -> Option<(Self, String)> {
        let service =
            service(url).ok().filter(|service| url.contains("://") && *service == self.0.service)?;
        let (url, key) = split(service, url).ok()?;
        // An Azure URL may name a container with or without its account.
        let name = |url: &str| url.split(['/', '@']).nth(2).map(str::to_owned);
        let is_same = url == self.0.url
            || (url.contains('@') != self.0.url.contains('@') && name(&url) == name(&self.0.url));
        Some((if is_same { self.clone() } else { Self::new(service, url, self.0.options.clone()) }, key))
    }

    /// Recovers this store's last error, if a library has flattened it into the text of `error`.
    pub fn storage_error_in(&self, error: &dyn fmt::Display) -> Option<Error> {
        let failure = self.0.store.get()?.as_ref().ok()?.last_error()?;
        error.to_string().contains(failure.first_message()).then_some(failure)
    }

    /// Returns the bucket's OpenLineage namespace.
    pub fn namespace(&self) -> String {
        let container = self.0.url.strip_prefix("az://");
        let account = container.and_then(|_| azure::account(&Options::read_known(&self.0.options)));
        match container.zip(account) {
            Some((container, account)) => format!("abfss://{container}@{account}.dfs.core.windows.net"),
            None => self.0.url.clone(),
        }
    }

    /// Lists the direct subfolders of each folder, in order.
    pub async fn folders(&self, within: Vec<Path>) -> Result<Vec<Path>> {
        let store = self.store()?;
        let list = |folder: Path| {
            let store = store.clone();
            async move { store.list_with_delimiter(Some(&folder)).await.map(|listed| listed.common_prefixes) }
        };
        Ok(futures::stream::iter(within).map(list).buffered(REQUESTS).try_concat().await?)
    }
}

/// Converts a key to an object store path.
pub fn path(key: &str) -> Result<Path> {
    let failure = |error| Diagnostic::error(Code::InvalidPath, format!("this key cannot be used: {error}"));
    listing::parse(key)
        .map_err(|error| Error::usage(failure(error).with_help("take its control characters out")))
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.url)
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.url)
    }
}

impl PartialEq for Bucket {
    fn eq(&self, other: &Self) -> bool {
        self.0.url == other.0.url
    }
}

impl Eq for Bucket {}

impl PartialOrd for Bucket {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Bucket {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.url.cmp(&other.0.url)
    }
}
