//! What has become of some keys: whether the table still has them, and whose their last row is.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_pipeline::erased::{Bound, Hash};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::{DataFile, SnapshotReader};
use ingestia_table::schema::{INGESTION_DT, IS_CURRENT, VALID_FROM};
use object_store::ObjectMeta;

use super::search::{columns_of, is_unreadable, matching};

/// The greater of two rows of a key is the later. In a tie, the one that does not match counts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LastRow {
    is_live: bool,
    pub is_current: bool,
    /// Its version, or else when it was loaded, as bytes that sort alike.
    time: Vec<u8>,
    pub is_unmatched: bool,
}

/// For each of the hashes of `keys` that a live file or one of these `others` has. `matched` are the erased rows.
pub(super) fn last_rows(
    opened: &TableState,
    others: &[ObjectMeta],
    keys: &Bound,
    matched: &[&Bound],
    resources: &ExecResources,
) -> Result<HashMap<Hash, LastRow>> {
    let (Some(live), layout) = (opened.stored.as_deref(), &opened.layout) else { return Ok(HashMap::new()) };
    let time =
        layout.position(VALID_FROM).or(opened.plan().version_column()).or(layout.position(INGESTION_DT));
    let current = layout.position(IS_CURRENT);
    let mut wanted = columns_of(matched.iter().copied().chain([keys]));
    wanted.extend(time.into_iter().chain(current));
    let read = async |view: &SnapshotReader, file: usize, is_live: bool| {
        let (mut batches, mut found) = (view.read(file, wanted.clone()), Vec::new());
        while let Some(rows) = batches.try_next().await? {
            resources.workers.check()?;
            let (arrays, own) = (&rows.columns, keys.rows_in(&rows.columns)?);
            if own.count_set_bits() == 0 {
                continue;
            }
            let sortable = |at: usize| {
                RowConverter::new(vec![SortField::new(arrays[at].data_type().clone())])?
                    .convert_columns(&arrays[at..=at])
            };
            let (times, erased) =
                (time.map(sortable).transpose()?, matching(matched.iter().copied(), arrays)?);
            let mut hash = keys.matcher.key.of_rows(arrays, &keys.columns);
            for row in own.set_indices() {
                let is_current = is_live && current.is_none_or(|at| arrays[at].as_boolean().value(row));
                let time = times.as_ref().map(|times| times.row(row).data().to_vec()).unwrap_or_default();
                found.push((
                    hash(row)?,
                    LastRow { is_live, is_current, time, is_unmatched: !erased.value(row) },
                ));
            }
        }
        Result::<_>::Ok(found)
    };
    let old = live.over(others.iter().map(DataFile::listed).collect());
    let mut found = resources.workers.each(live.files.len(), async |file| read(live, file, true).await)?;
    found.extend(resources.workers.each(
        old.files.len(),
        async |file| match read(&old, file, false).await {
            Err(error) if is_unreadable(&error) => Ok(Vec::new()),
            found => found,
        },
    )?);
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    found.sort();
    Ok(found.into_iter().collect())
}
