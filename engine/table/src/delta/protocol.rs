//! Delta's table features: the ones that we honour, and the lowest protocol that a table needs.

use std::collections::BTreeSet;

use deltalake::DeltaTableError;
use deltalake::kernel::Protocol;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::types::DataType;
use serde::{Deserialize, Serialize};

use super::metadata::TableMetadata;
use super::snapshot::Snapshot;
use super::storage::TableStore;

/// The features that each writer version below 7 implies.
const LEGACY: [(i32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

/// Features that a table may list. Those in `COLUMN_FEATURES` it must not use.
const HONOURED: [&str; 15] = [
    "appendOnly",
    "invariants",
    "checkConstraints",
    "changeDataFeed",
    "generatedColumns",
    "columnMapping",
    "identityColumns",
    "domainMetadata",
    "vacuumProtocolCheck",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "checkpointProtection",
    "variantType",
    "variantType-preview",
];

/// The features for readers that delta-rs reads.
const READ_BY_LIBRARY: [&str; 6] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "variantType",
    "variantType-preview",
];

/// Those that it refuses, but that ask no more than that a file's values are cast to the table's types.
const READ_BY_VIEW: [&str; 3] = ["typeWidening", "typeWidening-preview", "vacuumProtocolCheck"];

pub(super) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// The key in a column's metadata that shows a feature in use.
const COLUMN_FEATURES: [(&str, &str); 4] = [
    ("delta.invariants", "invariants"),
    ("delta.generationExpression", "generatedColumns"),
    ("delta.identity.start", "identityColumns"),
    (PHYSICAL_NAME, "columnMapping"),
];

/// The protocol action, whose fields the library keeps private.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versions {
    min_reader_version: i32,
    min_writer_version: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reader_features: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    writer_features: Option<BTreeSet<String>>,
}

impl Versions {
    fn of(stored: &Snapshot) -> Result<Self> {
        serde_json::to_value(stored.state.protocol())
            .and_then(serde_json::from_value)
            .map_err(Error::internal)
    }

    fn writer_features(&self) -> BTreeSet<String> {
        self.writer_features.clone().unwrap_or_else(|| {
            let implied = LEGACY.iter().filter(|(version, _)| *version <= self.min_writer_version);
            implied.map(|(_, name)| (*name).to_owned()).collect()
        })
    }

    fn require(&mut self, feature: &str) {
        let mut writer = self.writer_features();
        if !writer.insert(feature.to_owned()) {
            return;
        }
        match LEGACY.iter().find(|(_, name)| *name == feature) {
            Some((version, _)) if self.min_writer_version < 7 => self.min_writer_version = *version,
            Some(_) => self.writer_features = Some(writer),
            // The other features that we turn on concern readers too.
            None => {
                let mapping = (self.min_reader_version == 2).then(|| "columnMapping".to_owned());
                let reader = self.reader_features.get_or_insert_default();
                reader.extend(mapping.into_iter().chain([feature.to_owned()]));
                writer.extend(reader.iter().cloned());
                (self.min_reader_version, self.min_writer_version) = (3, 7);
                self.writer_features = Some(writer);
            }
        }
    }
}

/// The protocol action that `definition` calls for; None when the stored one serves.
pub(super) fn needed(definition: &TableMetadata, stored: Option<&Snapshot>) -> Result<Option<Protocol>> {
    let old = stored.map(Versions::of).transpose()?;
    let mut new = old.clone().unwrap_or(Versions {
        min_reader_version: 1,
        min_writer_version: 2,
        ..Versions::default()
    });
    let uses = [
        ("timestampNtz", definition.fields.iter().any(|field| has_local_timestamp(&field.data_type))),
        ("invariants", definition.fields.iter().any(|field| !field.nullable)),
        ("appendOnly", definition.append_only()),
        ("checkConstraints", definition.constraints().next().is_some()),
        ("changeDataFeed", definition.change_feed()),
    ];
    uses.iter().filter(|(_, used)| *used).for_each(|(feature, _)| new.require(feature));
    if old.as_ref() == Some(&new) {
        return Ok(None);
    }
    serde_json::to_value(new).and_then(serde_json::from_value).map(Some).map_err(Error::internal)
}

fn has_local_timestamp(data_type: &DataType) -> bool {
    match data_type {
        DataType::Array(item) => has_local_timestamp(item),
        DataType::Map(key, value) => has_local_timestamp(key) || has_local_timestamp(value),
        DataType::Struct(fields) => fields.iter().any(|(_, kind)| has_local_timestamp(kind)),
        plain => *plain == DataType::TimestampNtz,
    }
}

pub(super) fn check_writable(stored: &Snapshot) -> Result<()> {
    let versions = Versions::of(stored)?;
    if versions.min_writer_version > 7 {
        return Err(unsupported(
            &stored.place,
            &format!("Delta's writer version {}", versions.min_writer_version),
        ));
    }
    let listed = versions.writer_features();
    let mut refused: BTreeSet<&str> =
        listed.iter().map(String::as_str).filter(|name| !HONOURED.contains(name)).collect();
    for field in stored.state.schema().fields() {
        let used = COLUMN_FEATURES.iter().filter(|(key, _)| field.metadata().contains_key(*key));
        refused.extend(used.map(|(_, feature)| feature));
    }
    match refused.is_empty() {
        true => Ok(()),
        false => Err(unsupported(
            &stored.place,
            &format!("the Delta feature {}", Vec::from_iter(refused).join(", ")),
        )),
    }
}

/// A feature for which delta-rs would refuse to read the table. Fails if it has one that nobody here reads.
pub(super) fn needs_own_reader(stored: &Snapshot) -> Result<Option<String>> {
    let mut features = Versions::of(stored)?.reader_features.unwrap_or_default();
    features.retain(|name| !READ_BY_LIBRARY.contains(&name.as_str()));
    match features.iter().find(|name| !READ_BY_VIEW.contains(&name.as_str())) {
        Some(name) => Err(unsupported(&stored.place, &format!("the Delta feature {name}"))),
        None => Ok(features.pop_first()),
    }
}

/// Under this feature, old log entries may only go all at once.
pub(super) fn protects_checkpoints(stored: &Snapshot) -> Result<bool> {
    Ok(Versions::of(stored)?.writer_features().contains("checkpointProtection"))
}

pub(super) fn unsupported(place: &TableStore, what: &str) -> Error {
    let message = format!("the table at {} uses {what}, which Ingestia cannot honour", place.folder);
    let help = "drop that feature with the tool that added it, or load into another table";
    Error::usage(Diagnostic::error(Code::UnsupportedTable, message).with_help(help))
}

/// Why a table could not be opened.
pub(super) fn unreadable(place: &TableStore, error: &DeltaTableError) -> Error {
    if let DeltaTableError::KernelError(delta_kernel::Error::Unsupported(what)) = error {
        return unsupported(place, &format!("a Delta feature ({what})"));
    }
    if let Some(fault) = place.fault_in(error) {
        return fault;
    }
    let message = format!("cannot open the table at {}: {error}", place.folder);
    let help = "check that the folder can be read and that its _delta_log is whole";
    Error::environment(Diagnostic::error(Code::UnreadableTable, message).with_help(help))
}
