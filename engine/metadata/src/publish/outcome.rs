//! What a publisher did with each entity.

use std::fmt;

use ingestia_core::diagnostic::Diagnostic;
use serde::{Deserialize, Serialize};

/// The result of [`publish`](super::publish). A dry run returns what the real run would.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Publication {
    /// The server's URL without credentials, or the file.
    pub destination: String,
    /// The folder in the lake that holds the publish state of this destination.
    pub memory: String,
    /// The entities, in the order in which they were processed.
    pub entities: Vec<Published>,
    /// An error for each failure, and any warnings.
    pub diagnostics: Vec<Diagnostic>,
}

/// One catalog entity, and the action taken on it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Published {
    /// The kind of entity.
    pub kind: EntityKind,
    /// The entity's name in the catalog.
    pub name: String,
    /// The owning table. `None` for a shared entity, such as a service or a source.
    #[serde(skip)]
    pub table: Option<String>,
    /// The action taken.
    pub action: EntityAction,
    /// Why the entity failed, was blocked, or was left in the catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The kinds of entity, in dependency order: an entity may refer to entities of earlier kinds.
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
    /// The result of one test in one run.
    Result,
    /// A run, with the results of all its tests.
    Run,
}

impl fmt::Display for EntityKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The action taken on an entity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntityAction {
    /// The catalog did not have it.
    Created,
    /// The catalog's copy differed, or was soft-deleted.
    Updated,
    /// It is no longer declared, and was pruned.
    Deleted,
    /// Nothing had to be sent.
    Unchanged,
    /// It is no longer declared, and is still in the catalog.
    Stale,
    /// It was not attempted, because of another failure.
    Blocked,
    /// The catalog refused it, or did not answer.
    Failed,
}

impl fmt::Display for EntityAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
