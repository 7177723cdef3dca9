//! The position of a quarantine table: the last run whose step it has committed.
//!
//! Each step stores its position in the quarantine's table properties, and each run record stores the position that its
//! run found. A quarantine that is at neither position was not produced by the table's runs.

use ingestia_common::error::{Error, Result};
use ingestia_table::delta::{AppTransaction, Snapshot, TableMetadata, TableStore};
use ingestia_table::run_log::{self, QuarantineDelete, QuarantinePosition, RunRecord};

/// The table property that holds the position. Unlike an application transaction, a property never expires, and a clone
/// or RESTORE copies it with the rows.
const PROPERTY: &str = "ingestia.step";

/// Returns the position for the record that follows `head`. The quarantine must have caught up with `head`.
pub async fn current_position(
    quarantine: &TableStore,
    head: Option<&RunRecord>,
) -> Result<QuarantinePosition> {
    position_of(Snapshot::open(quarantine).await?.as_ref(), head).await
}

pub(super) async fn position_of(
    quarantine: Option<&Snapshot>,
    head: Option<&RunRecord>,
) -> Result<QuarantinePosition> {
    let Some(stored) = quarantine else { return Ok(QuarantinePosition::default()) };
    let property = stored.metadata()?.properties.remove(PROPERTY);
    if let Some(position) = property.and_then(|json| serde_json::from_str(&json).ok()) {
        return Ok(position);
    }
    let Some(head) = head else { return Ok(QuarantinePosition::default()) };
    let number = stored.transaction_version(&marker(head).application).await?;
    Ok(QuarantinePosition { sequence: number.map_or(0, i64::unsigned_abs), record: None })
}

/// Returns the quarantine's table metadata with `position` in its properties.
pub(super) fn metadata_at(
    position: &QuarantinePosition,
    quarantine: Option<&Snapshot>,
) -> Result<TableMetadata> {
    let mut metadata =
        quarantine.map(Snapshot::writable_metadata).transpose()?.unwrap_or_else(super::table_metadata);
    metadata
        .properties
        .insert(PROPERTY.to_owned(), serde_json::to_string(position).map_err(Error::internal)?);
    Ok(metadata)
}

/// Returns the application transaction by which a revert finds the commit of a record's step.
pub(super) fn marker(record: &RunRecord) -> AppTransaction {
    AppTransaction { application: format!("ingestia:{}", record.chain), number: record.sequence as i64 }
}

/// Returns the records whose steps bring the quarantine up to the table's last run, oldest first. Returns None if no
/// sequence of steps does.
pub(super) async fn steps_due(
    table: &TableStore,
    head: &RunRecord,
    quarantine: Option<&Snapshot>,
) -> Result<Option<Vec<RunRecord>>> {
    let position = position_of(quarantine, Some(head)).await?;
    match &head.state.quarantine.base {
        _ if position == QuarantinePosition::after(head) => Ok(Some(Vec::new())),
        Some(base) => Ok((position == *base).then(|| vec![head.clone()])),
        None if position.sequence == 0 && markers_expire(quarantine)? => Ok(None),
        None => records_after(table, head, &position).await,
    }
}

/// Searches the run log for `position`. This is needed for records of format version 1, which have no `base`.
async fn records_after(
    table: &TableStore,
    head: &RunRecord,
    position: &QuarantinePosition,
) -> Result<Option<Vec<RunRecord>>> {
    let mut records = Vec::new();
    let mut next = Some(head.clone());
    while let Some(record) = next.take_if(|record| record.sequence > position.sequence) {
        // No open row outlives a step that deletes all of them, so earlier steps do not matter.
        if !matches!(record.state.quarantine.sweep, Some(QuarantineDelete::All)) {
            next = run_log::parent(table, &record).await?;
        }
        records.push(record);
    }
    records.reverse();
    let is_in_chain = next.is_none_or(|found| {
        found.sequence == position.sequence && position.record.as_ref().is_none_or(|id| *id == found.id)
    });
    Ok(is_in_chain.then_some(records))
}

/// Whether another tool may drop application transactions from a checkpoint, so that a missing one does not mean "no
/// step".
fn markers_expire(quarantine: Option<&Snapshot>) -> Result<bool> {
    let metadata = quarantine.map(Snapshot::metadata).transpose()?;
    Ok(metadata.is_some_and(|found| found.properties.contains_key("delta.setTransactionRetentionDuration")))
}
