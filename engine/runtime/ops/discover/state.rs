//! The state file of `discover`, which records beside the dictionaries what the last run found. It distinguishes manual
//! edits from changes in the database.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::discover::Facts;
use ingestia_core::document::decode_lossy;
use ingestia_metadata::report::OutputFile;
use serde::{Deserialize, Serialize};

use super::Origin;

/// The file is hidden, so that it is not mistaken for a dictionary.
const FILE: &str = ".discovered.json";
const FORMAT_VERSION: u32 = 1;

/// What the last run found for one table.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TableRecord {
    /// The dictionary's path, relative to the folder.
    pub file: String,
    pub fingerprint: String,
    pub facts: Facts,
}

/// The recorded state of every table.
pub(super) type DiscoveryState = BTreeMap<Origin, TableRecord>;

#[derive(Serialize, Deserialize)]
struct StateFile {
    format_version: u32,
    tables: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    origin: Origin,
    #[serde(flatten)]
    remembered: TableRecord,
}

pub(super) fn read(folder: &Path) -> Result<DiscoveryState> {
    let path = folder.join(FILE);
    let unusable = |cause: String, help: &str| {
        let diagnostic = Diagnostic::error(
            Code::Unreadable,
            format!("what `discover` found last time cannot be read: {cause}"),
        );
        Error::usage(diagnostic.in_file(path.display().to_string()).with_help(help))
    };
    let restore_help =
        "restore it, or delete it; keys that differ from the database then count as your edits";
    let bytes = match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(DiscoveryState::new()),
        read => read.map_err(|error| unusable(error.to_string(), restore_help))?,
    };
    let json: serde_json::Value = serde_json::from_str(&decode_lossy(&bytes).0)
        .map_err(|error| unusable(error.to_string(), restore_help))?;
    if json["format_version"].as_u64() > Some(FORMAT_VERSION.into()) {
        return Err(unusable("a newer Ingestia wrote it".to_owned(), "upgrade Ingestia"));
    }
    let stored = StateFile::deserialize(json).map_err(|error| unusable(error.to_string(), restore_help))?;
    Ok(stored.tables.into_iter().map(|entry| (entry.origin, entry.remembered)).collect())
}

pub(super) fn write(folder: &Path, memory: DiscoveryState) -> Result<()> {
    let tables = memory.into_iter().map(|(origin, remembered)| Entry { origin, remembered }).collect();
    let json = serde_json::to_string_pretty(&StateFile { format_version: FORMAT_VERSION, tables })
        .map_err(Error::internal)?;
    OutputFile::dictionary(&folder.join(FILE))?.write(&(json + "\n"))
}
