//! Resolves a merge's keys one bucket at a time, and returns the decisions as Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, UInt8Array, UInt32Array, UInt64Array, new_empty_array, new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Decimal128Type};
use ingestia_common::error::Result;
use ingestia_common::spill::compact;
use ingestia_table::run_log::{Digest, Tombstones};
use parking_lot::Mutex;

use super::bucket::{self, BucketRows};
use super::decide::{Decisions, EditAction};
use super::incoming::{DIGEST, IncomingRows};
use super::observed::InputObservations;
use super::search::StoredCandidates;
use super::state::MergeState;
use super::times::SnapshotTimes;
use crate::context::LoadContext;

const HASH: DataType = <Decimal128Type as arrow::datatypes::ArrowPrimitiveType>::DATA_TYPE;

/// The decisions for one bucket of keys, in columnar form.
pub struct BucketActions {
    /// Each incoming row's number and outcome.
    pub outcomes: [ArrayRef; 2],
    /// An incoming row's number, `_valid_from` and `_valid_to`. Rows that are valid from their version on are omitted.
    pub validity: [ArrayRef; 3],
    /// For each edited stored row: its address; whether it is removed; the number and the hash of the row that replaces
    /// it; whether it gets a new `_valid_to`; and that value.
    pub edits: [ArrayRef; 6],
}

/// The results of key resolution, other than the actions on rows.
pub(super) struct ResolvedKeys {
    pub removed: u64,
    pub observed: InputObservations,
    /// The digests of the keys that get a tombstone, and the tombstones' versions.
    pub deleted: (Vec<Digest>, ArrayRef),
    /// Whether the table lacks any of those tombstones.
    pub adds_tombstone: bool,
}

pub(super) async fn resolve(
    load: &LoadContext,
    state: &MergeState,
    incoming: &IncomingRows,
    candidates: &StoredCandidates,
    keep: impl Fn(BucketActions) -> Result<()> + Sync,
) -> Result<ResolvedKeys> {
    let resources = &load.run.resources;
    let earlier = tombstones_of(load, state, incoming).await?;
    let buckets = resources.buckets_for(incoming.entries.bytes() + candidates.bytes());
    incoming.entries.spread(resources, buckets)?;
    candidates.spread(resources, buckets)?;

    let times = SnapshotTimes::new(load, std::mem::take(&mut *incoming.peaks.lock()))?;
    let observed = Mutex::new(InputObservations::default());
    observed.lock().add_snapshots(times.greatest());
    let resolved = resources.workers.each(buckets, async |bucket| {
        let bucket_rows = BucketRows::new(incoming.entries.take(&resources.spill_buffer, bucket)?);
        let mut decisions = bucket::resolve(
            load,
            state,
            &earlier,
            &bucket_rows,
            candidates.take(&resources.spill_buffer, bucket)?,
            &times,
        )?;
        keep(BucketActions::of(&bucket_rows, &decisions)?)?;
        observed.lock().absorb(std::mem::take(&mut decisions.observed));
        Ok((decisions.removed, tombstones(load, &bucket_rows, &decisions)?))
    })?;

    let deleted = || resolved.iter().filter_map(|(_, deleted)| deleted.as_ref());
    let versions: Vec<_> = deleted().map(|(_, versions)| versions.as_ref()).collect();
    let versions = if versions.is_empty() { new_empty_array(&DataType::Null) } else { concat(&versions)? };
    let keys = Vec::from_iter(deleted().flat_map(|(keys, _)| keys).copied());
    Ok(ResolvedKeys {
        adds_tombstone: earlier.lacks_any(&keys, &versions)?,
        removed: resolved.iter().map(|(removed, _)| removed).sum(),
        observed: observed.into_inner(),
        deleted: (keys, versions),
    })
}

/// Reads the tombstones of the incoming keys, and of a few others.
async fn tombstones_of(
    load: &LoadContext,
    state: &MergeState,
    incoming: &IncomingRows,
) -> Result<Tombstones> {
    if state.tombstones.is_empty() {
        return Ok(Tombstones::none());
    }
    let resources = &load.run.resources;
    let filter = incoming.entries.filter(resources, DIGEST, resources.keys() / 2)?;
    state.tombstones.read(&load.table.store, |key| filter.may_contain(key)).await
}

impl BucketActions {
    fn of(bucket_rows: &BucketRows, decisions: &Decisions) -> Result<Self> {
        let versions = &decisions.versions.values;
        let edits = || decisions.edits.iter();
        let outcomes = UInt8Array::from_iter_values(decisions.outcomes.iter().map(|&outcome| outcome as u8));
        let bounded = || decisions.validity.iter().zip(0..).filter(|(bounds, _)| **bounds != [None; 2]);
        let by = || edits().map(|edit| edit.action.replacement());
        // A bucket without incoming rows does not know the hashes' type.
        let hashes =
            if bucket_rows.hashes.is_empty() { &new_empty_array(&HASH) } else { &bucket_rows.hashes };
        Ok(Self {
            outcomes: [bucket_rows.numbers.clone(), Arc::new(outcomes)],
            validity: [
                at(&bucket_rows.numbers, Vec::<u32>::from_iter(bounded().map(|(_, row)| row)))?,
                at(versions, UInt32Array::from_iter(bounded().map(|([start, _], _)| *start)))?,
                at(versions, UInt32Array::from_iter(bounded().map(|([_, end], _)| *end)))?,
            ],
            edits: [
                Arc::new(UInt64Array::from_iter_values(edits().map(|edit| edit.address))),
                Arc::new(BooleanArray::from(Vec::from_iter(
                    edits().map(|edit| edit.action != EditAction::Keep),
                ))),
                at(&bucket_rows.numbers, UInt32Array::from_iter(by()))?,
                at(hashes, UInt32Array::from_iter(by()))?,
                Arc::new(BooleanArray::from(Vec::from_iter(edits().map(|edit| edit.new_end.is_some())))),
                at(versions, UInt32Array::from_iter(edits().map(|edit| edit.new_end.flatten())))?,
            ],
        })
    }
}

fn at(values: &ArrayRef, indices: impl Into<UInt32Array>) -> Result<ArrayRef> {
    let indices = indices.into();
    if indices.null_count() == indices.len() {
        Ok(new_null_array(values.data_type(), indices.len()))
    } else {
        Ok(take(values, &indices, None)?)
    }
}

fn tombstones(
    load: &LoadContext,
    bucket_rows: &BucketRows,
    decisions: &Decisions,
) -> Result<Option<(Vec<Digest>, ArrayRef)>> {
    if decisions.deletes.is_empty() || load.table.plan.version_column().is_none() {
        return Ok(None);
    }
    let keys = decisions.deletes.iter().filter_map(|&row| bucket_rows.digest(row)).collect();
    Ok(Some((keys, compact(&at(&decisions.versions.values, decisions.deletes.clone())?))))
}
