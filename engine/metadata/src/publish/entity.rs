//! What a catalog should hold, and what the loop needs of each catalog.

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::http::{Client, RequestError, RequestState};
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::memory::Note;
use super::outcome::EntityKind;

pub(super) struct Entity<B> {
    pub kind: EntityKind,
    /// Unique in the catalog, and the same in every run.
    pub key: String,
    pub name: String,
    /// None for what tables share. That is never remembered, and so never pruned.
    pub table: Option<String>,
    /// Changes whenever what is sent does.
    pub hash: String,
    /// The keys of earlier entities that must be in the catalog first.
    pub needs: Vec<String>,
    /// The lake's tables that exist in the catalog only as long as some entity mentions them.
    pub mentions: Vec<String>,
    pub body: B,
}

impl<B> Entity<B> {
    /// A shared entity that needs no other.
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

/// What a target keeps with an entity's note, such as the id that the server gave it.
pub(super) type Receipt = Value;

pub(super) enum Found {
    Absent,
    Differs,
    Same(Receipt),
}

impl Found {
    /// For a catalog that cannot be asked.
    pub fn by_note<B>(entity: &Entity<B>, note: Option<&Note>) -> Self {
        match note {
            None => Self::Absent,
            Some(note) if note.hash == entity.hash => Self::Same(note.receipt.clone()),
            Some(_) => Self::Differs,
        }
    }
}

/// An entity that is to be written, with its note from an earlier run.
pub(super) struct Due<'a, B> {
    pub entity: &'a Entity<B>,
    pub note: Option<Note>,
    pub is_new: bool,
}

/// An entity that was published, and is no longer declared.
pub(super) struct Stale<'a> {
    pub key: &'a str,
    pub note: &'a Note,
    /// The tables whose dictionaries are gone, among those that it is the last note to mention.
    pub last_of: Vec<&'a str>,
}

pub(super) enum Removal {
    Done,
    /// Nothing tells whether the catalog has heard of it, so the note stays.
    Proposed,
    /// Why it stays in the catalog. It is forgotten.
    Left(&'static str),
}

impl Removal {
    pub const NOT_OURS: Self = Self::Left("another tool or a person has written it too");
}

pub(super) trait Target {
    type Body;

    /// Whether writing twice makes two entities. Each write is then noted before it is sent.
    const DUPLICATES: bool = false;

    /// It writes nothing, as a dry run calls it too.
    async fn look(&mut self, entity: &Entity<Self::Body>, note: Option<&Note>) -> Attempt<Found>;

    async fn write(&mut self, due: &Due<'_, Self::Body>) -> Attempt<Receipt>;

    /// Soft-deletes the entity if it is still ours. A dry run only finds that out.
    async fn remove(&mut self, stale: &Stale<'_>, dry_run: bool) -> Attempt<Removal>;

    /// How many entities `write_all` takes. With more than one, no entity may need another.
    fn batch_size(&self) -> usize {
        1
    }

    /// Gives one result for each entity.
    async fn write_all(&mut self, batch: &[Due<'_, Self::Body>]) -> Vec<Attempt<Receipt>> {
        let mut results = Vec::new();
        for due in batch {
            results.push(self.write(due).await);
        }
        results
    }

    /// The last step, before the notes are saved. A dry run leaves it out.
    fn finish(&mut self, _all: &[Entity<Self::Body>]) -> Result<()> {
        Ok(())
    }

    fn take_warnings(&mut self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

pub(super) type Attempt<T> = std::result::Result<T, Refusal>;

/// Why one entity failed.
#[derive(Debug, Clone)]
pub(super) struct Refusal {
    pub message: String,
    pub help: Option<String>,
    pub fault: Option<RequestError>,
    /// Whether the server may have stored it all the same.
    pub unconfirmed: bool,
}

impl Refusal {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, fault: None, unconfirmed: false }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Whether every later request would fare the same.
    pub fn is_final(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| match fault.fate {
            RequestState::Answered(status) => status == StatusCode::UNAUTHORIZED || status.is_redirection(),
            fate => fate == RequestState::Unsent,
        })
    }

    /// Whether it hints that the server is down. A 500 can be the fault of one entity.
    pub fn is_setback(&self) -> bool {
        self.fault
            .as_ref()
            .is_some_and(|fault| fault.may_pass() && !fault.is(StatusCode::INTERNAL_SERVER_ERROR))
    }

    /// As the error of a server that nothing could be published to.
    pub fn of_server(self, server: &Client) -> Error {
        let fault =
            Diagnostic::error(Code::CatalogUnavailable, format!("cannot use {server}: {}", self.message));
        Error::environment(fault.with_help(self.help.unwrap_or_else(|| "check the URL".to_owned())))
    }
}

impl From<RequestError> for Refusal {
    fn from(fault: RequestError) -> Self {
        let help = match fault.fate {
            RequestState::Answered(StatusCode::UNAUTHORIZED) => {
                Some("put a valid token in the environment; `--help` names the variable")
            }
            RequestState::Answered(StatusCode::FORBIDDEN) => {
                Some("give the token's user a role that may write this")
            }
            RequestState::Unsent => Some("check the URL, and that the server is up"),
            _ => fault.may_pass().then_some("run again to send the rest"),
        };
        // A 500 is the server's own word that it failed. A gateway's 502 or 504 tells nothing.
        let unconfirmed = fault.fate == RequestState::Unknown
            || fault.is(StatusCode::BAD_GATEWAY)
            || fault.is(StatusCode::GATEWAY_TIMEOUT);
        Self { message: fault.to_string(), help: help.map(String::from), unconfirmed, fault: Some(fault) }
    }
}

/// Reads or deletes something that need not exist.
pub(super) async fn if_there(client: &Client, method: Method, path: &str) -> Attempt<Option<Value>> {
    match client.request(method, path).send().await {
        Err(fault) if fault.is(StatusCode::NOT_FOUND) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

/// 32 hex digits, which is all that OpenMetadata's `sourceHash` holds.
pub(super) fn digest(text: impl ToString) -> String {
    ingestia_core::hash::short(text.to_string())
}

/// None for an empty list, so that its field is left out.
pub(super) fn some<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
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
