//! The file that `plan --out` writes. Later releases must read it: add fields with defaults, change none.

mod action;
mod preconditions;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::document::decode_lossy;
use ingestia_metadata::report::OutputFile;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::action::Action;
use self::preconditions::digest;
pub use self::preconditions::{Edition, LocationHash, PlanPreconditions};

const FORMAT_VERSION: u64 = 1;
/// Enough for a million pending files.
const MAX_BYTES: u64 = 256 << 20;

/// A plan that a later run can be held to. It has names, versions and hashes, but no secret and no row's value.
#[derive(Debug, Clone)]
pub struct SavedPlan {
    pub(crate) source: Option<LocationHash>,
    pub(crate) rebuild: bool,
    pub(crate) tables: Vec<Entry>,
}

/// The stored form stays out of the public API.
#[derive(Serialize, Deserialize)]
#[serde(remote = "SavedPlan")]
struct Stored {
    source: Option<LocationHash>,
    rebuild: bool,
    tables: Vec<Entry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub preconditions: PlanPreconditions,
    pub action: Action,
    /// For whoever opens the file. They follow from the footing.
    pub(crate) changes: Vec<String>,
}

impl SavedPlan {
    /// Writes the plan to a file, in place of what that holds.
    pub fn write(&self, file: &OutputFile) -> Result<()> {
        let plan = Stored::serialize(self, serde_json::value::Serializer).map_err(Error::internal)?;
        let envelope =
            json!({"format_version": FORMAT_VERSION, "checksum": checksum(&plan), "saved_plan": plan});
        file.write(&format!("{envelope:#}\n"))
    }

    /// Reads a plan. A file that is missing, damaged or of a newer format is an error of kind `Usage`.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let plan = read.map_err(|error| unusable(&format!("cannot be read: {error}")));
        plan.and_then(|_| decode(&bytes))
            .map_err(|fault| Error::usage(fault.in_file(path.display().to_string())))
    }
}

fn decode(bytes: &[u8]) -> Result<SavedPlan, Box<Diagnostic>> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unusable(&format!("is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let envelope: Value = serde_json::from_str(&decode_lossy(bytes).0)
        .map_err(|error| unusable(&format!("is damaged, or is no saved plan: {error}")))?;
    let plan = &envelope["saved_plan"];
    match envelope["format_version"].as_u64() {
        Some(version) if version > FORMAT_VERSION => {
            let message = format!("this plan has format version {version}, which a newer Ingestia wrote");
            Err(Diagnostic::error(Code::NewerFormat, message)
                .with_help("upgrade Ingestia, or plan again with this one")
                .into())
        }
        Some(FORMAT_VERSION) if plan.is_object() && envelope["checksum"] == checksum(plan) => {
            Stored::deserialize(plan).map_err(|error| unusable(&format!("is damaged: {error}")))
        }
        Some(FORMAT_VERSION) if plan.is_object() => {
            Err(unusable("was edited or is damaged: its checksum is wrong"))
        }
        _ => Err(unusable("is no saved plan")),
    }
}

fn unusable(how: &str) -> Box<Diagnostic> {
    let fault = Diagnostic::error(Code::BadPlan, format!("the file given as the plan {how}"));
    fault.with_help("give the file that `ingestia plan --out FILE` wrote, or plan again").into()
}

/// Of the content, so that another indent, order of keys or line ending does no harm.
fn checksum(plan: &Value) -> String {
    let mut plan = plan.clone();
    plan.sort_all_objects();
    digest(&plan.to_string())
}
