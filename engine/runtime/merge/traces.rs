//! The keys that a batch deleted or left unchanged. No stored row shows that it had them, yet a replay
//! must not overrule it, and a revert must not bring back what it deleted.

use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::decide::{Decisions, Fate};
use super::incoming::Incoming;
use crate::error::Result;
use crate::job::Job;
use crate::lake::Place;
use crate::ledger::{self, Digest, digests};

/// A digest, and then 1 for a delete or 0 for an unchanged row.
const ENTRY_BYTES: usize = size_of::<Digest>() + 1;

pub(crate) struct Trace {
    /// Of the key's columns and then the version, if there is one.
    pub row: Digest,
    pub deleted: bool,
}

/// Gives each input's file, if it has any trace.
pub(super) async fn leave(
    job: &Job,
    incoming: &Incoming,
    decisions: &Decisions,
    for_replay: bool,
) -> Result<Vec<Option<String>>> {
    let version = job.plan.version_column();
    let columns: Vec<_> = job.key.iter().copied().chain(version).collect();
    // Without versions, a snapshot overrules all that came before. With them, deletes leave tombstones.
    let is_traced = |row: usize| match decisions.fate(row) {
        Fate::Unchanged => for_replay && (version.is_some() || !job.plan.delete_missing),
        Fate::Deleted => for_replay || version.is_none(),
        _ => false,
    };
    let pieces = job.work.crew.each(incoming.pieces(), async |piece| {
        let (slot, first) = &incoming.slots[piece];
        let (mut entries, mut rows) =
            (Vec::new(), (0..slot.rows).filter(|row| is_traced(first + row)).peekable());
        if rows.peek().is_some() {
            let batch = job.work.spool.get(slot)?;
            let mut digest = digests(batch.columns(), &columns);
            for row in rows {
                entries.extend(digest(row)?);
                entries.push(u8::from(decisions.fate(first + row) == Fate::Deleted));
            }
        }
        Ok((incoming.rows[*first].input as usize, entries))
    })?;
    let mut by_input = vec![Vec::new(); job.inputs.len()];
    pieces.into_iter().for_each(|(input, entries)| by_input[input].extend(entries));
    let mut files = vec![None; job.inputs.len()];
    for (file, entries) in files.iter_mut().zip(by_input).filter(|(_, entries)| !entries.is_empty()) {
        let path = Path::from(format!("{}/traces/{}.bin", ledger::FOLDER, uuid::Uuid::new_v4().simple()));
        job.staging.note(&job.place, &path);
        job.place.store.put(&path, entries.into()).await?;
        *file = Some(path.to_string());
    }
    Ok(files)
}

pub(crate) async fn read(place: &Place, file: &str) -> Result<Vec<Trace>> {
    let path = Path::from(file);
    match ledger::fetch(place, &path).await?.as_chunks::<ENTRY_BYTES>() {
        (entries, []) => {
            Ok(entries.iter().map(|&[row @ .., deleted]| Trace { row, deleted: deleted == 1 }).collect())
        }
        _ => Err(ledger::damaged(place, &path, &"it is cut short")),
    }
}
