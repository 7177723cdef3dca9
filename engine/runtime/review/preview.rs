//! One table's part of a plan.

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Change, ChangeClass};
use ingestia_core::plan::{Column, Mark, Plan};
use serde::{Deserialize, Serialize};

use super::{AffectedColumn, AffectedConsumer, Effect};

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

/// What `apply` would do to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// It makes the table.
    Create,
    /// It loads rows under the same dictionary as before.
    Load,
    /// It follows a changed dictionary, and loads any pending rows.
    Change,
    /// It rewrites the table, given `--migrate`.
    Migrate,
    /// It loads the whole source anew, as `--rebuild` asks.
    Rebuild,
    /// It cannot land: a change is refused, stored rows fail one, or the source stands in the way.
    Stop,
    /// It does not run, because a table that this one reads cannot land.
    Blocked,
    /// There is nothing to do.
    Nothing,
    /// The base declares the table, and the project no longer does.
    Remove,
    /// There is nothing to compare the dictionary with.
    Unknown,
}

impl Action {
    /// What the changes alone come to.
    pub(crate) fn of(changes: &[Change], is_new: bool) -> Self {
        match changes.iter().map(|change| change.class).max() {
            Some(ChangeClass::Refused) => Self::Stop,
            Some(ChangeClass::Rewrite) => Self::Migrate,
            _ if is_new => Self::Create,
            Some(_) => Self::Change,
            None => Self::Nothing,
        }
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
