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
    /// What comes of it all.
    pub action: Action,
    /// A hash of the dictionary's meaning.
    pub fingerprint: String,
    /// The plan's steps in order: a verb, and one line of plain words for each thing that it does.
    pub steps: Vec<(String, Vec<String>)>,
    /// The columns that are sensitive without saying so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherited_marks: Vec<InheritedMark>,
    /// The stored table's Delta version. None when there is no table, or offline.
    pub version: Option<u64>,
    /// The files that a run would read. None offline.
    pub pending_files: Option<Vec<PendingFile>>,
    /// How the dictionary differs from the stored table, or from its base. Empty offline.
    pub changes: Vec<Change>,
    /// How many stored rows the changes were tried on, if they were.
    pub stored_rows: Option<u64>,
    /// The tables that this one reads, and that the same run writes first or stops at.
    pub waits_for: Vec<String>,
    /// The project's tables that read this one, directly or through others.
    pub downstream: Vec<String>,
    /// The columns of those tables that depend on a column which changes.
    pub affected_columns: Vec<AffectedColumn>,
    /// The dashboards and pipelines that read something which changes.
    pub affected_consumers: Vec<AffectedConsumer>,
    /// DataFusion's physical plan, as text.
    #[serde(skip)]
    pub explain: String,
    /// What would stop a run, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// What its readers have to reckon with.
    #[serde(skip)]
    pub(crate) effect: Option<Effect>,
}

/// A column that is sensitive because another one is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct InheritedMark {
    /// Its name in the table.
    pub column: String,
    /// The column that it is made from or refers to, as `catalog.schema.table.column`.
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
    /// Its size. Rows from the lake or a pipe have none, and give 0.
    pub bytes: u64,
    /// Whether an earlier revision of it was loaded.
    pub changed: bool,
    /// Whether the rows of that revision are taken out, as `on_changed_file: replace` has it.
    pub replaces: bool,
    /// Whether it is a batch that a repair took out of the table that is read, and so has no rows.
    pub withdrawn: bool,
}
