//! The destinations and options of `publish`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::http::{Client, Settings};

/// A catalog, with the settings that only it has.
#[derive(Clone)]
#[non_exhaustive]
pub enum Destination {
    /// An OpenMetadata server.
    OpenMetadata(Server, OpenMetadataOptions),
    /// DataHub's metadata service.
    DataHub(Server, DataHubOptions),
    /// A file that `datahub ingest` reads.
    DataHubFile(PathBuf, DataHubOptions),
    /// A server of the edge API.
    Edges(Server, EdgeOptions),
}

/// A catalog's address and credentials.
#[derive(Clone)]
#[non_exhaustive]
pub struct Server {
    /// It starts with `http://` or `https://`.
    pub url: String,
    /// Sent as a bearer token.
    pub token: Option<String>,
    /// How long one request may take.
    pub timeout: Duration,
}

impl Server {
    /// A server that needs no token, and answers within 30 seconds.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), token: None, timeout: Duration::from_secs(30) }
    }

    pub(super) fn client(&self, stop: &Stop) -> Result<Client> {
        let refuse = |what: &str, why: String| {
            Error::usage(Diagnostic::error(
                Code::BadServer,
                format!("the catalog's {what} cannot be used: {why}"),
            ))
        };
        let patience = self.timeout.saturating_mul(2).max(Duration::from_secs(60));
        let settings = Settings { stop: stop.clone(), ..Settings::new(self.timeout, patience) };
        let client = Client::new(&self.url, settings).map_err(|why| refuse("URL", why))?;
        match &self.token {
            Some(token) => client.bearer(token).map_err(|why| refuse("token", why)),
            None => Ok(client),
        }
    }
}

/// Settings for any catalog. Start from `PublishOptions::default()` and set the fields that you need.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PublishOptions {
    /// Read the catalog and report what would change, but write nothing anywhere.
    pub dry_run: bool,
    /// Soft-delete what was published earlier and is no longer declared.
    pub prune: bool,
    /// Do not query source databases for their tables and columns. Cannot be combined with `prune`.
    pub offline: bool,
    /// How many of each table's latest runs to publish results for.
    pub runs: usize,
    /// Separates projects that share a lake and a catalog, so that none prunes another's tables.
    pub scope: Option<String>,
    /// Cancels the call after the request in flight.
    pub stop: Stop,
}

impl Default for PublishOptions {
    fn default() -> Self {
        Self { dry_run: false, prune: false, offline: false, runs: 10, scope: None, stop: Stop::default() }
    }
}

/// Settings for OpenMetadata.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OpenMetadataOptions {
    /// The database service that holds the lake's tables.
    pub service: String,
    /// The service that holds a source's tables, by the source's namespace, such as `postgres://db:5432`.
    pub source_services: BTreeMap<String, String>,
    /// Replace the descriptions and owners that people have set in the catalog.
    pub overwrite_edits: bool,
}

impl Default for OpenMetadataOptions {
    fn default() -> Self {
        Self { service: "lake".to_owned(), source_services: BTreeMap::new(), overwrite_edits: false }
    }
}

/// Settings for DataHub.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DataHubOptions {
    /// The environment in each dataset's URN, such as `PROD`.
    pub env: String,
    /// The platform instance of the lake's tables.
    pub platform_instance: Option<String>,
    /// The platform instance of a source, by the source's namespace.
    pub source_instances: BTreeMap<String, String>,
}

impl Default for DataHubOptions {
    fn default() -> Self {
        Self { env: "PROD".to_owned(), platform_instance: None, source_instances: BTreeMap::new() }
    }
}

/// Settings for the edge API.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct EdgeOptions {
    /// The tenant's UUID.
    pub tenant: String,
    /// Send OpenLineage events in place of edges.
    pub openlineage: bool,
    /// The events' job namespace. The default is `ingestia`.
    pub namespace: Option<String>,
    /// The number of edges or events in one request. The default is 100 edges, or one event.
    pub batch_size: Option<NonZeroUsize>,
    /// The UUIDs that the catalog already has for some entities, by their full names.
    pub entity_ids: BTreeMap<String, String>,
    /// Check each published edge on the server, and send the missing ones again.
    pub recheck: bool,
    /// What to do with an entity whose earlier request got no response.
    pub unconfirmed: Unconfirmed,
}

/// What to do with an edge that was sent, but may or may not have been stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unconfirmed {
    /// Report it as failed, and send nothing.
    #[default]
    Hold,
    /// Send it again, at the risk of a duplicate.
    Resend,
    /// Assume that it was stored.
    Accept,
}
