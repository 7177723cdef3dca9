//! The state that one table's plan depends on. If none of it has changed, a run does what the plan showed.

use std::collections::BTreeMap;
use std::path::Path;

use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::TableRef;
use ingestia_pipeline::context::Input;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::paths::written_from;
use ingestia_project::project::Table;
use ingestia_storage::location::Location;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::RunLog;
use serde::{Deserialize, Serialize};

/// The dictionary, table versions and pending files that a table was planned with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlanPreconditions {
    pub table: String,
    pub fingerprint: String,
    pub location: LocationHash,
    /// The table's own version, or None if it does not exist.
    pub stored: Option<TableVersion>,
    /// The versions of the other tables that this table reads.
    pub reads: BTreeMap<String, Option<TableVersion>>,
    /// The tables in `reads` that the same `apply` writes first.
    pub fed_by: Vec<String>,
    /// The pending files, by path.
    pub files: BTreeMap<String, ContentDigest>,
    /// The ids of the loaded files whose stored rows the run replaces.
    pub replaced: Vec<String>,
    /// The code and file of each error that stops the run before it reads a row.
    pub obstacles: Vec<(String, Option<String>)>,
}

/// One version of a stored table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableVersion {
    pub id: String,
    pub version: u64,
    /// The number of runs that have committed to the table.
    pub runs: u64,
}

/// The size and hash of a pending input. Rows from the lake have no hash, as the versions of their tables identify
/// them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ContentDigest {
    bytes: u64,
    hash: Option<String>,
}

/// The hashes of a location's absolute and project-relative paths. A path may contain a secret from the environment, so
/// it is not stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocationHash {
    absolute: String,
    in_project: String,
}

impl LocationHash {
    /// Hashes a location.
    ///
    /// # Errors
    ///
    /// Fails if a local path cannot be written in absolute or project-relative form.
    pub fn at(location: &Location, table: &Table) -> Result<Self> {
        match location {
            Location::Local(path) => Self::of(path, table),
            url => Ok(Self { absolute: digest(&url.to_string()), in_project: digest(&url.to_string()) }),
        }
    }

    fn of(path: &Path, table: &Table) -> Result<Self> {
        let hash = |folder| {
            written_from(path, folder)
                .map(|text| digest(&text))
                .map_err(|diagnostic| Error::usage(*diagnostic))
        };
        Ok(Self { absolute: hash(None)?, in_project: hash(Some(table.base()))? })
    }

    /// Whether either hash matches. So a location stays the same when the checkout moves, whether or not it moves
    /// along.
    pub fn is(&self, other: &Self) -> bool {
        self.absolute == other.absolute || self.in_project == other.in_project
    }
}

pub(crate) fn digest(text: &str) -> String {
    ingestia_core::hash::short(text)
}

impl PlanPreconditions {
    /// Collects the current preconditions, and hashes each input.
    ///
    /// # Errors
    ///
    /// Fails if an input is a stream, or if an input or a referenced table cannot be read.
    pub async fn of(
        table_state: &TableState,
        inputs: &[Input],
        replaced: &[String],
        resources: &ExecResources,
    ) -> Result<Self> {
        let mut reads = BTreeMap::new();
        for table in table_state.plan().references() {
            reads.insert(table.to_string(), version_of(table_state, table).await?);
        }
        let contents = resources.workers.each(inputs.len(), async |at| content(&inputs[at]))?;
        Ok(Self {
            table: table_state.table.name(),
            fingerprint: table_state.plan().fingerprint(),
            location: LocationHash::at(&table_state.store.folder, &table_state.table)?,
            stored: table_state
                .stored
                .as_ref()
                .map(|reader| TableVersion::of(&reader.snapshot, &table_state.run_log)),
            reads,
            fed_by: Vec::new(),
            files: inputs.iter().map(|input| input.path.clone()).zip(contents).collect(),
            replaced: replaced.to_vec(),
            obstacles: Vec::new(),
        })
    }
}

impl TableVersion {
    fn of(stored: &Snapshot, run_log: &RunLog) -> Self {
        let runs = run_log.head.as_ref().map_or(0, |head| head.sequence);
        Self { id: stored.id().to_owned(), version: stored.version(), runs }
    }
}

async fn version_of(table_state: &TableState, table: &TableRef) -> Result<Option<TableVersion>> {
    let mut folder = table_state.table.locate(table)?;
    // A query names its tables in any letter case.
    if table_state.plan().source.query.is_some() {
        let known = table_state.table.lake().tables()?.into_iter().find(|(known, _)| known.matches(table));
        folder = known.map_or(folder, |(_, folder)| folder);
    }
    let Some(stored) = Snapshot::open(&table_state.storage.table_store(&folder)?).await? else {
        return Ok(None);
    };
    // A foreign key or a query can read a table even if its run log is damaged.
    Ok(Some(TableVersion::of(&stored, &RunLog::open(Some(&stored)).await.unwrap_or_default())))
}

/// Always hashes the bytes: a modification time changes with a checkout, and can survive an edit.
fn content(input: &Input) -> Result<ContentDigest> {
    let hash = match &input.edition {
        Some(_) => None,
        None if input.file.repeatable() => Some(input.file.content_hash()?.stored.clone()),
        None => {
            let diagnostic = Diagnostic::error(
                Code::Usage,
                "a saved plan cannot vouch for a stream, which is read only once",
            );
            return Err(Error::usage(
                diagnostic.in_file(&input.file.identity).with_help("save the rows to a file first"),
            ));
        }
    };
    Ok(ContentDigest { bytes: input.file.size, hash })
}
