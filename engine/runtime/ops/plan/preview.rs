//! One table's part of a plan.

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::Change;
use ingestia_core::plan::{Column, Mark, Plan};
use serde::Serialize;

use super::flow::Effect;
use super::impact::{AffectedColumn, AffectedConsumer};
use crate::saved_plan::Action;

/// What a run would do to one table, found without reading the source's rows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// A summary of what the run would do.
    pub action: Action,
    /// A hash of the dictionary's meaning.
    pub fingerprint: String,
    /// The plan's steps in order. Each is a verb, with one line of description for each thing that the step does.
    pub steps: Vec<(String, Vec<String>)>,
    /// The columns that inherit their sensitivity instead of declaring it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherited_marks: Vec<InheritedMark>,
    /// The keys that the dictionary takes from the project file's `defaults`, such as `table.schema`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherited_keys: Vec<String>,
    /// The stored table's Delta version. None when there is no table, or offline.
    pub version: Option<u64>,
    /// The files that a run would read. None offline.
    pub pending_files: Option<Vec<PendingFile>>,
    /// How the dictionary differs from the stored table, or from its base. Empty offline.
    pub changes: Vec<Change>,
    /// The number of stored rows that the changes were checked against, if they were checked.
    pub stored_rows: Option<u64>,
    /// The upstream tables that the same `apply` writes first, or that block this table.
    pub waits_for: Vec<String>,
    /// The project's tables that read this one, directly or through others.
    pub downstream: Vec<String>,
    /// The columns of downstream tables that depend on a changed column.
    pub affected_columns: Vec<AffectedColumn>,
    /// The dashboards and pipelines that read changed data.
    pub affected_consumers: Vec<AffectedConsumer>,
    /// DataFusion's physical plan, as text.
    #[serde(skip)]
    pub explain: String,
    /// The problems that would stop a run, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// The effect of the run on downstream tables.
    #[serde(skip)]
    pub(crate) effect: Option<Effect>,
}

/// A column that is sensitive because another one is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct InheritedMark {
    /// Its name in the table.
    pub column: String,
    /// The column that it is derived from or refers to, as `catalog.schema.table.column`.
    pub from: String,
}

impl InheritedMark {
    pub(crate) fn all(plan: &Plan) -> Vec<Self> {
        let inherited = |(column, mark): (&Column, _)| match mark {
            Some(Mark::From(from)) => Some(Self { column: column.name.clone(), from }),
            _ => None,
        };
        plan.columns.iter().zip(plan.marks()).filter_map(inherited).collect()
    }
}

/// A source file that the next run reads.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PendingFile {
    /// Its identity: the path from the project's folder, or its full URL when outside.
    pub file: String,
    /// Its size, or 0 for rows from the lake or a pipe.
    pub bytes: u64,
    /// Whether an earlier revision of it was loaded.
    pub changed: bool,
    /// Whether the rows of that revision are removed, as under `on_changed_file: replace`.
    pub replaces: bool,
    /// Whether a repair removed this loaded file from the upstream table, so that it has no rows.
    pub withdrawn: bool,
}
