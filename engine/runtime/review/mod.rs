//! Plans for review: what a run would do, and holding a run to a plan that was saved.

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::Change;
use serde::Serialize;

pub use crate::run::preview::{plan, plan_offline};

/// A plan as `plan --out` saves it.
#[derive(Debug)]
pub struct SavedPlan {}

/// What a run would do to one table, found without reading its rows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// A hash of the dictionary's meaning.
    pub fingerprint: String,
    /// The plan's steps in order: a verb, and one line of plain words for each thing that it does.
    pub steps: Vec<(String, Vec<String>)>,
    /// The stored table's Delta version. None when there is no table, or offline.
    pub version: Option<u64>,
    /// The files that a run would read. None offline.
    pub pending_files: Option<Vec<PendingFile>>,
    /// How the dictionary differs from the stored table. Empty offline.
    pub changes: Vec<Change>,
    /// DataFusion's physical plan, as text.
    #[serde(skip)]
    pub explain: String,
    /// What would stop a run, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

/// A source file that the next run reads.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PendingFile {
    /// Its identity: the path from the project's folder, or its full URL when outside.
    pub file: String,
    /// Its size.
    pub bytes: u64,
    /// Whether an earlier revision of it was loaded.
    pub changed: bool,
}
