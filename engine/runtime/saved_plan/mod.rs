//! The file that `plan --out` writes.
//!
//! A [`SavedPlan`] has one [`Entry`] for each table, with its [`Action`] and its [`PlanPreconditions`]. `ops::plan`
//! makes and verifies it. Later releases must be able to read the file, so only add fields with defaults, and change
//! none.

mod action;
mod preconditions;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::document::decode_lossy;
use ingestia_core::envelope::{DecodeError, Envelope};
use ingestia_metadata::report::OutputFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::action::Action;
use self::preconditions::digest;
pub use self::preconditions::{LocationHash, PlanPreconditions, TableVersion};

const ENVELOPE: Envelope = Envelope { key: "saved_plan", version: 1, checksum };
/// Enough for a million pending files.
const MAX_BYTES: u64 = 256 << 20;

/// A plan that a later run can be checked against. It holds names, versions and hashes, but no secrets and no row
/// values.
#[derive(Debug, Clone)]
pub struct SavedPlan {
    pub(crate) source: Option<LocationHash>,
    pub(crate) rebuild: bool,
    pub(crate) tables: Vec<Entry>,
}

/// The serde definition of [`SavedPlan`], which keeps the stored format out of the public API.
#[derive(Serialize, Deserialize)]
#[serde(remote = "SavedPlan")]
struct SavedPlanDef {
    source: Option<LocationHash>,
    rebuild: bool,
    tables: Vec<Entry>,
}

/// One table's part of a saved plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub preconditions: PlanPreconditions,
    pub action: Action,
    /// Descriptions of the changes, only for people who open the file. They follow from the preconditions.
    pub(crate) changes: Vec<String>,
}

impl SavedPlan {
    /// Writes the plan to a file, replacing its contents.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn write(&self, file: &OutputFile) -> Result<()> {
        let plan = SavedPlanDef::serialize(self, serde_json::value::Serializer).map_err(Error::internal)?;
        let envelope =
            ENVELOPE.encode(&plan).and_then(|text| text.parse::<Value>()).map_err(Error::internal)?;
        file.write(&format!("{envelope:#}\n"))
    }

    /// Reads a saved plan.
    ///
    /// # Errors
    ///
    /// Returns an error of kind `Usage` if the file is missing, damaged or of a newer format.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let plan = read.map_err(|error| unusable(&format!("cannot be read: {error}")));
        plan.and_then(|_| decode(&bytes))
            .map_err(|diagnostic| Error::usage(diagnostic.in_file(path.display().to_string())))
    }
}

fn decode(bytes: &[u8]) -> Result<SavedPlan, Box<Diagnostic>> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unusable(&format!("is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let damaged = |error| unusable(&format!("is damaged: {error}"));
    let plan: Value = ENVELOPE.decode(decode_lossy(bytes).0.as_bytes()).map_err(|error| match error {
        DecodeError::Syntax(error) => unusable(&format!("is damaged, or is no saved plan: {error}")),
        DecodeError::OtherKind => unusable("is no saved plan"),
        DecodeError::Checksum => unusable("was edited or is damaged: its checksum is wrong"),
        DecodeError::Content(error) => damaged(error),
        DecodeError::NewerVersion(version) => {
            let message = format!("this plan has format version {version}, which a newer Ingestia wrote");
            let help = "upgrade Ingestia, or plan again with this one";
            Diagnostic::error(Code::NewerFormat, message).with_help(help).into()
        }
    })?;
    SavedPlanDef::deserialize(plan).map_err(damaged)
}

fn unusable(how: &str) -> Box<Diagnostic> {
    let diagnostic = Diagnostic::error(Code::BadPlan, format!("the file given as the plan {how}"));
    diagnostic.with_help("give the file that `ingestia plan --out FILE` wrote, or plan again").into()
}

/// Hashes the canonical JSON, so that indentation, key order and line endings do not matter.
fn checksum(plan: &RawValue) -> String {
    let mut plan: Value = plan.get().parse().unwrap_or_default();
    plan.sort_all_objects();
    digest(&plan.to_string())
}
