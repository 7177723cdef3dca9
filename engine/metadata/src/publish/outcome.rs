//! What a publisher did with each entity.

use std::fmt;

use ingestia_core::diagnostic::Diagnostic;
use serde::{Deserialize, Serialize};

/// What [`publish`](crate::publish) did. A dry run gives what the real run would.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Publication {
    /// The server's URL without credentials, or the file.
    pub destination: String,
    /// The folder of the lake that holds the notes of what was published there.
    pub memory: String,
    /// In the order in which they were dealt with.
    pub entities: Vec<Published>,
    /// An error for each failure, and any warnings.
    pub diagnostics: Vec<Diagnostic>,
}

/// One thing in a catalog, and what became of it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Published {
    /// What it is.
    pub kind: EntityKind,
    /// What the catalog calls it.
    pub name: String,
    /// The table that it belongs to. None for what tables share, such as a service or a source.
    #[serde(skip)]
    pub table: Option<String>,
    /// What became of it.
    pub action: EntityAction,
    /// Why it failed, was blocked or was left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The kinds of entity. One may refer to those of earlier kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntityKind {
    /// A database service.
    Service,
    /// A database, which is a catalog of the lake.
    Database,
    /// A schema.
    Schema,
    /// A group of tags.
    Classification,
    /// A tag.
    Tag,
    /// A kind of test.
    Definition,
    /// Files or a table that are read, and that no given dictionary declares.
    Source,
    /// A declared table.
    Table,
    /// The lineage from one dataset to another.
    Edge,
    /// An OpenLineage event.
    Event,
    /// A rule or constraint, as a test case or an assertion.
    Test,
    /// How one test fared in one run.
    Result,
    /// A run, with the results of all its tests.
    Run,
}

impl fmt::Display for EntityKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What became of an entity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntityAction {
    /// The catalog did not have it.
    Created,
    /// The catalog had it otherwise, or had it deleted.
    Updated,
    /// It is no longer declared, and was pruned.
    Deleted,
    /// Nothing had to be sent.
    Unchanged,
    /// It is no longer declared, and is still in the catalog.
    Stale,
    /// It was not tried, because of another failure.
    Blocked,
    /// The catalog refused it, or did not answer.
    Failed,
}

impl fmt::Display for EntityAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
