//! The entities that a catalog should contain, and the `Target` trait that each catalog implements for the reconciler.

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::http::{Client, RequestError, RequestState};
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::outcome::EntityKind;
use super::state::EntityRecord;

/// The desired state of one object in a catalog. `B` is the target's request body.
pub(super) struct Entity<B> {
    pub kind: EntityKind,
    /// Unique in the catalog, and the same in every run.
    pub key: String,
    pub name: String,
    /// The owning table. `None` for a shared entity, which is never recorded and so never pruned.
    pub table: Option<String>,
    /// A hash that changes whenever the published content does.
    pub hash: String,
    /// The keys of earlier entities that must be in the catalog first.
    pub needs: Vec<String>,
    /// The lake's tables that exist in the catalog only as long as some entity mentions them.
    pub mentions: Vec<String>,
    pub body: B,
}

impl<B> Entity<B> {
    /// Creates a shared entity with no dependencies.
    pub fn new(kind: EntityKind, key: String, name: String, body: B) -> Self {
        Self { kind, key, name, table: None, hash: String::new(), needs: vec![], mentions: vec![], body }
    }

    pub fn of(self, table: &str, hash: String) -> Self {
        Self { table: Some(table.to_owned()), hash, ..self }
    }

    pub fn needing(self, needs: impl IntoIterator<Item = String>) -> Self {
        Self { needs: needs.into_iter().collect(), ..self }
    }
}

/// Target-specific data stored in an entity's record, such as the id that the server assigned.
pub(super) type Receipt = Value;

/// How the catalog's copy of an entity compares with the desired one.
pub(super) enum EntityDiff {
    Absent,
    Differs,
    Same(Receipt),
}

impl EntityDiff {
    /// Compares by the recorded hash, for a catalog that cannot be queried.
    pub fn by_record<B>(entity: &Entity<B>, record: Option<&EntityRecord>) -> Self {
        match record {
            None => Self::Absent,
            Some(record) if record.hash == entity.hash => Self::Same(record.receipt.clone()),
            Some(_) => Self::Differs,
        }
    }
}

/// An entity that must be written, with its record from an earlier publish.
pub(super) struct PendingWrite<'a, B> {
    pub entity: &'a Entity<B>,
    pub record: Option<EntityRecord>,
    pub is_new: bool,
}

/// An entity that was published, and is no longer declared.
pub(super) struct StaleEntity<'a> {
    pub key: &'a str,
    pub record: &'a EntityRecord,
    /// The tables whose dictionaries are gone, and that no other record mentions.
    pub last_of: Vec<&'a str>,
}

/// The result of removing a stale entity.
pub(super) enum Removal {
    Done,
    /// The removal was requested but cannot be confirmed, so the record is kept.
    Proposed,
    /// The entity stays in the catalog for this reason, and its record is dropped.
    Left(&'static str),
}

impl Removal {
    pub const NOT_OURS: Self = Self::Left("another tool or a person has written it too");
}

/// A catalog that the reconciler can read, write and prune.
pub(super) trait Target {
    type Body;

    /// Whether writing twice creates two entities. If so, each write is recorded before it is sent.
    const ALLOWS_DUPLICATES: bool = false;

    /// Compares the entity with the catalog's copy. It must not write, because a dry run calls it too.
    async fn diff(
        &mut self,
        entity: &Entity<Self::Body>,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff>;

    async fn write(&mut self, pending: &PendingWrite<'_, Self::Body>) -> EntityResult<Receipt>;

    /// Soft-deletes the entity if Ingestia still owns it. A dry run only checks the ownership.
    async fn remove(&mut self, stale: &StaleEntity<'_>, dry_run: bool) -> EntityResult<Removal>;

    /// The maximum number of entities for `write_all`. If it is above one, no entity may depend on another.
    fn batch_size(&self) -> usize {
        1
    }

    /// Writes a batch, and returns one result for each entity.
    async fn write_all(&mut self, batch: &[PendingWrite<'_, Self::Body>]) -> Vec<EntityResult<Receipt>> {
        let mut results = Vec::new();
        for pending in batch {
            results.push(self.write(pending).await);
        }
        results
    }

    /// Runs last, before the publish state is saved. A dry run skips it.
    fn finish(&mut self, _all: &[Entity<Self::Body>]) -> Result<()> {
        Ok(())
    }

    fn take_warnings(&mut self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

pub(super) type EntityResult<T> = std::result::Result<T, EntityError>;

/// Why one entity failed.
#[derive(Debug, Clone)]
pub(super) struct EntityError {
    pub message: String,
    pub help: Option<String>,
    pub cause: Option<RequestError>,
    /// Whether the server may have stored the entity despite the error.
    pub unconfirmed: bool,
}

impl EntityError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, cause: None, unconfirmed: false }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Whether every later request would fail in the same way.
    pub fn is_fatal(&self) -> bool {
        self.cause.as_ref().is_some_and(|error| match error.state {
            RequestState::Answered(status) => status == StatusCode::UNAUTHORIZED || status.is_redirection(),
            fate => fate == RequestState::Unsent,
        })
    }

    /// Whether the error suggests that the server is down. A 500 does not, as a single entity can cause it.
    pub fn is_transient(&self) -> bool {
        self.cause
            .as_ref()
            .is_some_and(|error| error.is_transient() && !error.is(StatusCode::INTERNAL_SERVER_ERROR))
    }

    /// Converts to the error for a server that cannot be used at all.
    pub fn of_server(self, server: &Client) -> Error {
        let error =
            Diagnostic::error(Code::CatalogUnavailable, format!("cannot use {server}: {}", self.message));
        Error::environment(error.with_help(self.help.unwrap_or_else(|| "check the URL".to_owned())))
    }
}

impl From<RequestError> for EntityError {
    fn from(error: RequestError) -> Self {
        let help = match error.state {
            RequestState::Answered(StatusCode::UNAUTHORIZED) => {
                Some("put a valid token in the environment; `--help` names the variable")
            }
            RequestState::Answered(StatusCode::FORBIDDEN) => {
                Some("give the token's user a role that may write this")
            }
            RequestState::Unsent => Some("check the URL, and that the server is up"),
            _ => error.is_transient().then_some("run again to send the rest"),
        };
        // A 500 means that the server itself failed the request. After a gateway's 502 or 504, the result is unknown.
        let unconfirmed = error.state == RequestState::Unknown
            || error.is(StatusCode::BAD_GATEWAY)
            || error.is(StatusCode::GATEWAY_TIMEOUT);
        Self { message: error.to_string(), help: help.map(String::from), unconfirmed, cause: Some(error) }
    }
}

/// Sends a request for a resource that may not exist. Returns `None` on a 404.
pub(super) async fn request_optional(
    client: &Client,
    method: Method,
    path: &str,
) -> EntityResult<Option<Value>> {
    match client.request(method, path).send().await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

/// Returns a hash of 32 hex digits, the most that OpenMetadata's `sourceHash` holds.
pub(super) fn digest(text: impl ToString) -> String {
    ingestia_core::hash::short(text.to_string())
}

/// Collects the items, or returns `None` if there are none, so that the JSON field is left out.
pub(super) fn non_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// The items of a JSON array; none if it is anything else.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string; empty if it is anything else.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// One part of a dotted name. It is quoted if it holds a dot.
pub(super) fn quoted(part: &str) -> String {
    if part.contains('.') { format!("\"{part}\"") } else { part.to_owned() }
}
