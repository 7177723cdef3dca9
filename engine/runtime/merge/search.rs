//! Finds the stored rows that a merge may change, reading only key and version columns.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use futures::TryStreamExt;

use super::incoming::Incoming;
use crate::error::Result;
use crate::job::Job;
use crate::keys::{KeyIndex, Keys};
use crate::lake::View;
use crate::layout::VALID_TO;
use crate::work::compact;

/// Some rows of one stored file.
pub(super) struct Found {
    pub file: usize,
    /// Each row's number among the file's live rows, and its key. None: a snapshot lacks the key.
    pub rows: Vec<(u32, Option<u32>)>,
    /// Those rows' versions, and in scd2 where they end.
    pub versions: Option<ArrayRef>,
    pub ends: Option<ArrayRef>,
}

pub(super) fn search(job: &Job, incoming: &Incoming, keys: &KeyIndex) -> Result<Vec<Found>> {
    let Some(view) = job.survivors() else { return Ok(Vec::new()) };
    let found = job.work.crew.each(view.files.len(), async |file| {
        match job.reads_snapshots() || incoming.bounds.iter().any(|wanted| view.may_hold(file, wanted)) {
            true => search_file(job, view, file, keys).await,
            false => Ok(Vec::new()),
        }
    })?;
    Ok(found.into_iter().flatten().collect())
}

async fn search_file(job: &Job, view: &View, file: usize, keys: &KeyIndex) -> Result<Vec<Found>> {
    let (version, end) = (job.plan.version_column(), job.layout.position(VALID_TO));
    let mut batches = view.read(file, job.key.iter().copied().chain(version).chain(end).collect());
    let mut found = Vec::new();
    while let Some(stored) = batches.try_next().await? {
        let own = Keys::of(&stored.columns, &job.key)?;
        let can_go_missing =
            |row: usize| job.reads_snapshots() && end.is_none_or(|end| stored.columns[end].is_null(row));
        let (picked, rows): (Vec<_>, Vec<_>) = (0..stored.len)
            .map(|row| (row, keys.find(own.get(row))))
            .filter(|(row, key)| key.is_some() || can_go_missing(*row))
            .map(|(row, key)| (row as u32, ((stored.offset + row) as u32, key)))
            .unzip();
        if !rows.is_empty() {
            let picked = UInt32Array::from(picked);
            let pick = |at: usize| take(&stored.columns[at], &picked, None).map(|values| compact(&values));
            found.push(Found {
                file,
                rows,
                versions: version.map(pick).transpose()?,
                ends: end.map(pick).transpose()?,
            });
        }
    }
    Ok(found)
}
