//! The project file's `lineage` section, and a reader for OpenLineage's own settings file.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;
use crate::document::Document;

/// `${NAME}` in a text reads the environment.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct Lineage {
    /// The base URL of an OpenLineage receiver, such as `http://marquez:5000`.
    pub url: Option<Secret>,
    /// The receiver's path below `url`. Default: `api/v1/lineage`.
    pub endpoint: Option<String>,
    /// Sent as a bearer token. Write it as `${NAME}`. Default: `OPENLINEAGE_API_KEY`.
    pub api_key: Option<Secret>,
    /// More headers for each request, such as `X-Tenant-ID`.
    pub headers: Option<IndexMap<String, Secret>>,
    /// How many seconds one event may take, with its retries. Default: 5.
    #[schemars(extend("type" = "number"))]
    pub timeout: Option<String>,
    /// Compresses each request. Default: false.
    pub gzip: Option<bool>,
    /// Checks the receiver's certificate. Default: true.
    pub verify: Option<bool>,
    /// A file to which each event is added as one line of JSON, relative to this file.
    pub file: Option<String>,
    /// The namespace of the jobs. Default: `ingestia`.
    pub namespace: Option<String>,
}

/// Converts a file that follows another tool's schema to JSON. Every scalar except a boolean becomes a string, and keys
/// with no value are dropped.
pub fn untyped(document: &Document) -> serde_json::Value {
    if document.root().is_given() { document.root().read() } else { serde_json::Value::Null }
}
