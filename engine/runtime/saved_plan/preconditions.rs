//! All that one table's plan rests on. If none of it has moved, a run does what the plan showed.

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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlanPreconditions {
    pub table: String,
    pub fingerprint: String,
    pub location: LocationHash,
    pub stored: Option<Edition>,
    /// The other tables that it reads.
    pub reads: BTreeMap<String, Option<Edition>>,
    /// Those of them that the same run writes first.
    pub fed_by: Vec<String>,
    pub files: BTreeMap<String, Content>,
    /// The batches whose stored rows go.
    pub replaced: Vec<String>,
    /// What stops the run before it reads a row, by code and file.
    pub obstacles: Vec<(String, Option<String>)>,
}

/// One version of a stored table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    pub id: String,
    pub version: u64,
    /// How many runs have landed on it.
    pub runs: u64,
}

/// Rows from the lake have no hash. They rest on the versions of their tables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    bytes: u64,
    hash: Option<String>,
}

/// Hashes of a path, which may hold a secret from the environment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocationHash {
    absolute: String,
    in_project: String,
}

impl LocationHash {
    pub fn at(location: &Location, table: &Table) -> Result<Self> {
        match location {
            Location::Local(path) => Self::of(path, table),
            url => Ok(Self { absolute: digest(&url.to_string()), in_project: digest(&url.to_string()) }),
        }
    }

    fn of(path: &Path, table: &Table) -> Result<Self> {
        let hash = |folder| {
            written_from(path, folder).map(|text| digest(&text)).map_err(|fault| Error::usage(*fault))
        };
        Ok(Self { absolute: hash(None)?, in_project: hash(Some(table.base()))? })
    }

    /// A place stays the same when the checkout moves, with it or without it.
    pub fn is(&self, other: &Self) -> bool {
        self.absolute == other.absolute || self.in_project == other.in_project
    }
}

pub(crate) fn digest(text: &str) -> String {
    ingestia_core::hash::short(text)
}

impl PlanPreconditions {
    pub async fn of(
        opened: &TableState,
        inputs: &[Input],
        replaced: &[String],
        resources: &ExecResources,
    ) -> Result<Self> {
        let mut reads = BTreeMap::new();
        for table in opened.plan().references() {
            reads.insert(table.to_string(), edition_of(opened, table).await?);
        }
        let contents = resources.workers.each(inputs.len(), async |at| content(&inputs[at]))?;
        Ok(Self {
            table: opened.table.name(),
            fingerprint: opened.plan().fingerprint(),
            location: LocationHash::at(&opened.place.folder, &opened.table)?,
            stored: opened.stored.as_ref().map(|view| Edition::of(&view.stored, &opened.run_log)),
            reads,
            fed_by: Vec::new(),
            files: inputs.iter().map(|input| input.path.clone()).zip(contents).collect(),
            replaced: replaced.to_vec(),
            obstacles: Vec::new(),
        })
    }
}

impl Edition {
    fn of(stored: &Snapshot, run_log: &RunLog) -> Self {
        let runs = run_log.head.as_ref().map_or(0, |head| head.sequence);
        Self { id: stored.id().to_owned(), version: stored.version(), runs }
    }
}

async fn edition_of(opened: &TableState, table: &TableRef) -> Result<Option<Edition>> {
    let mut folder = opened.table.locate(table)?;
    // A query names its tables in any letter case.
    if opened.plan().source.query.is_some() {
        let known = opened.table.lake().tables()?.into_iter().find(|(known, _)| known.matches(table));
        folder = known.map_or(folder, |(_, folder)| folder);
    }
    let Some(stored) = Snapshot::open(&opened.storage.place(&folder)?).await? else { return Ok(None) };
    // A foreign key or a query reads a table whatever the state of its records.
    Ok(Some(Edition::of(&stored, &RunLog::open(Some(&stored)).await.unwrap_or_default())))
}

/// Always by the bytes: a time stamp changes with a checkout, and can stay through an edit.
fn content(input: &Input) -> Result<Content> {
    let hash = match &input.edition {
        Some(_) => None,
        None if input.file.repeatable() => Some(input.file.content_hash()?.stored.clone()),
        None => {
            let fault = Diagnostic::error(
                Code::Usage,
                "a saved plan cannot vouch for a stream, which is read only once",
            );
            return Err(Error::usage(
                fault.in_file(&input.file.identity).with_help("save the rows to a file first"),
            ));
        }
    };
    Ok(Content { bytes: input.file.size, hash })
}
