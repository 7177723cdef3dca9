//! What the last run found, kept beside the dictionaries. It tells people's edits from the database's changes.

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

/// Hidden, so that it is not taken for a dictionary.
const FILE: &str = ".discovered.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Remembered {
    /// Its dictionary, from the folder.
    pub file: String,
    pub fingerprint: String,
    pub facts: Facts,
}

pub(super) type Memory = BTreeMap<Origin, Remembered>;

#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u32,
    tables: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    origin: Origin,
    #[serde(flatten)]
    remembered: Remembered,
}

pub(super) fn read(folder: &Path) -> Result<Memory> {
    let path = folder.join(FILE);
    let unusable = |cause: String, help: &str| {
        let fault = Diagnostic::error(
            Code::Unreadable,
            format!("what `discover` found last time cannot be read: {cause}"),
        );
        Error::usage(fault.in_file(path.display().to_string()).with_help(help))
    };
    let cure = "restore it, or delete it; keys that differ from the database then count as your edits";
    let bytes = match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Memory::new()),
        read => read.map_err(|error| unusable(error.to_string(), cure))?,
    };
    let json: serde_json::Value =
        serde_json::from_str(&decode_lossy(&bytes).0).map_err(|error| unusable(error.to_string(), cure))?;
    if json["format_version"].as_u64() > Some(FORMAT_VERSION.into()) {
        return Err(unusable("a newer Ingestia wrote it".to_owned(), "upgrade Ingestia"));
    }
    let stored = Stored::deserialize(json).map_err(|error| unusable(error.to_string(), cure))?;
    Ok(stored.tables.into_iter().map(|entry| (entry.origin, entry.remembered)).collect())
}

pub(super) fn write(folder: &Path, memory: Memory) -> Result<()> {
    let tables = memory.into_iter().map(|(origin, remembered)| Entry { origin, remembered }).collect();
    let json = serde_json::to_string_pretty(&Stored { format_version: FORMAT_VERSION, tables })
        .map_err(Error::internal)?;
    OutputFile::dictionary(&folder.join(FILE))?.write(&(json + "\n"))
}
