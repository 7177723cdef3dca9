//! Which run's step a quarantine table took last, and so which steps it still has to take.
//!
//! Each step stores its position in the quarantine's properties, and each run record stores the position
//! that its run found. So a quarantine that is at neither is not the one that the table's runs have made.

use ingestia_common::error::{Error, Result};
use ingestia_table::delta::{AppTransaction, Snapshot, TableMetadata, TableStore};
use ingestia_table::run_log::{self, QuarantineDelete, QuarantinePosition, RunRecord};

/// Unlike a transaction marker, a property never expires, and a clone or RESTORE takes it along with the rows.
const PROPERTY: &str = "ingestia.step";

/// For the record that follows `head`. The quarantine has caught up with `head` by now.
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
    let property = stored.described()?.properties.remove(PROPERTY);
    if let Some(position) = property.and_then(|json| serde_json::from_str(&json).ok()) {
        return Ok(position);
    }
    let Some(head) = head else { return Ok(QuarantinePosition::default()) };
    let number = stored.marker(&marker(head).application).await?;
    Ok(QuarantinePosition { sequence: number.map_or(0, i64::unsigned_abs), record: None })
}

/// The definition of a quarantine that is at this position.
pub(super) fn definition_at(
    position: &QuarantinePosition,
    quarantine: Option<&Snapshot>,
) -> Result<TableMetadata> {
    let mut definition = quarantine.map(Snapshot::definition).transpose()?.unwrap_or_else(super::definition);
    definition
        .properties
        .insert(PROPERTY.to_owned(), serde_json::to_string(position).map_err(Error::internal)?);
    Ok(definition)
}

/// By this a revert finds the commit of a record's step.
pub(super) fn marker(record: &RunRecord) -> AppTransaction {
    AppTransaction { application: format!("ingestia:{}", record.chain), number: record.sequence as i64 }
}

/// The records whose steps bring the quarantine up to the table's last run, oldest first. None if no steps do.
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

/// A record of format version 1 has no base, so the chain is searched for the position.
async fn records_after(
    table: &TableStore,
    head: &RunRecord,
    position: &QuarantinePosition,
) -> Result<Option<Vec<RunRecord>>> {
    let mut records = Vec::new();
    let mut next = Some(head.clone());
    while let Some(record) = next.take_if(|record| record.sequence > position.sequence) {
        // No open row outlives such a step, so the steps before it do not matter.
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

/// Whether another tool may drop markers from a checkpoint, so that a missing one does not mean "no step".
fn markers_expire(quarantine: Option<&Snapshot>) -> Result<bool> {
    let definition = quarantine.map(Snapshot::described).transpose()?;
    Ok(definition.is_some_and(|found| found.properties.contains_key("delta.setTransactionRetentionDuration")))
}
