//! Delta table features: which ones Ingestia supports, and the lowest protocol that a table needs.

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

/// The writer features that a writable table may list. No column may actually use one of `COLUMN_FEATURES`.
const SUPPORTED_WRITER_FEATURES: [&str; 15] = [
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

/// The reader features that delta-rs supports.
const DELTA_RS_READER_FEATURES: [&str; 6] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "variantType",
    "variantType-preview",
];

/// The reader features that delta-rs refuses and `SnapshotReader` supports. At most, they require that a file's values
/// are cast to the table's types.
const CAST_ONLY_READER_FEATURES: [&str; 3] = ["typeWidening", "typeWidening-preview", "vacuumProtocolCheck"];

const DELETION_VECTORS: &str = "deletionVectors";

pub(super) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// Each column metadata key that shows a feature in use, with that feature.
const COLUMN_FEATURES: [(&str, &str); 4] = [
    ("delta.invariants", "invariants"),
    ("delta.generationExpression", "generatedColumns"),
    ("delta.identity.start", "identityColumns"),
    (PHYSICAL_NAME, "columnMapping"),
];

/// A mirror of the protocol action, whose fields delta-rs keeps private.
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
    fn of(snapshot: &Snapshot) -> Result<Self> {
        serde_json::to_value(snapshot.state.protocol())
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
            // The other features that Ingestia enables are reader features too.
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

/// Returns the protocol action that `metadata` requires, or `None` if the current protocol is sufficient.
pub(super) fn needed(metadata: &TableMetadata, snapshot: Option<&Snapshot>) -> Result<Option<Protocol>> {
    let old = snapshot.map(Versions::of).transpose()?;
    let mut new = old.clone().unwrap_or(Versions {
        min_reader_version: 1,
        min_writer_version: 2,
        ..Versions::default()
    });
    let uses = [
        ("timestampNtz", metadata.fields.iter().any(|field| has_local_timestamp(&field.data_type))),
        ("invariants", metadata.fields.iter().any(|field| !field.nullable)),
        ("appendOnly", metadata.append_only()),
        ("checkConstraints", metadata.constraints().next().is_some()),
        ("changeDataFeed", metadata.change_feed()),
        (DELETION_VECTORS, metadata.deletion_vectors()),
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

pub(super) fn check_writable(snapshot: &Snapshot) -> Result<()> {
    let versions = Versions::of(snapshot)?;
    if versions.min_writer_version > 7 {
        return Err(unsupported(
            &snapshot.store,
            &format!("Delta's writer version {}", versions.min_writer_version),
        ));
    }
    let listed = versions.writer_features();
    let mut refused: BTreeSet<&str> =
        listed.iter().map(String::as_str).filter(|name| !SUPPORTED_WRITER_FEATURES.contains(name)).collect();
    for field in snapshot.state.schema().fields() {
        let used = COLUMN_FEATURES.iter().filter(|(key, _)| field.metadata().contains_key(*key));
        refused.extend(used.map(|(_, feature)| feature));
    }
    if refused.is_empty() {
        Ok(())
    } else {
        Err(unsupported(
            &snapshot.store,
            &format!("the Delta feature {}", Vec::from_iter(refused).join(", ")),
        ))
    }
}

/// Returns a feature for which delta-rs would refuse to read the table, if there is one. Fails if `SnapshotReader` does
/// not support the table's features either.
pub(super) fn needs_own_reader(snapshot: &Snapshot) -> Result<Option<String>> {
    let mut features = Versions::of(snapshot)?.reader_features.unwrap_or_default();
    features.retain(|name| !DELTA_RS_READER_FEATURES.contains(&name.as_str()));
    match features.iter().find(|name| !CAST_ONLY_READER_FEATURES.contains(&name.as_str())) {
        Some(name) => Err(unsupported(&snapshot.store, &format!("the Delta feature {name}"))),
        None => Ok(features.pop_first()),
    }
}

/// Whether the table has `checkpointProtection`, under which old log entries may only be deleted all at once.
pub(super) fn protects_checkpoints(snapshot: &Snapshot) -> Result<bool> {
    Ok(Versions::of(snapshot)?.writer_features().contains("checkpointProtection"))
}

pub(super) fn has_deletion_vectors(snapshot: &Snapshot) -> bool {
    Versions::of(snapshot).is_ok_and(|versions| versions.writer_features().contains(DELETION_VECTORS))
}

pub(super) fn unsupported(store: &TableStore, what: &str) -> Error {
    let message = format!("the table at {} uses {what}, which Ingestia cannot honour", store.folder);
    let help = "drop that feature with the tool that added it, or load into another table";
    Error::usage(Diagnostic::error(Code::UnsupportedTable, message).with_help(help))
}

/// Converts the error from opening a table into a diagnostic.
pub(super) fn unreadable(store: &TableStore, error: &DeltaTableError) -> Error {
    match error {
        DeltaTableError::KernelError(delta_kernel::Error::Unsupported(what)) => {
            return unsupported(store, &format!("a Delta feature ({what})"));
        }
        DeltaTableError::KernelError(delta_kernel::Error::MaxCatalogVersion(_)) => {
            return unsupported(store, "the Delta feature catalogManaged");
        }
        _ => {}
    }
    if let Some(storage_error) = store.storage_error_in(error) {
        return storage_error;
    }
    let message = format!("cannot open the table at {}: {error}", store.folder);
    let help = "check that the folder can be read and that its _delta_log is complete";
    Error::environment(Diagnostic::error(Code::UnreadableTable, message).with_help(help))
}
