//! Finds the latest row of some keys: whether the table still has the key, and whether that row matches the erasure.

use std::collections::HashMap;

use arrow::array::AsArray;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::sortable;
use ingestia_common::resources::ExecResources;
use ingestia_pipeline::erased::{BoundMatcher, Hash};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::{DataFile, SnapshotReader};
use ingestia_table::schema::{INGESTION_DT, IS_CURRENT, VALID_FROM};
use object_store::ObjectMeta;

use super::search::{columns_of, is_unreadable, matching};

/// A row of a key, ordered so that the later row is greater. In a tie, a row that does not match wins.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LastRow {
    is_live: bool,
    pub is_current: bool,
    /// The row's version, or else its load time, in Arrow's sortable row format.
    time: Vec<u8>,
    pub is_unmatched: bool,
}

/// Returns the latest row for each hash of `keys` that occurs in a live file or in `others`. `matched` selects the
/// erased rows.
pub(super) fn last_rows(
    table_state: &TableState,
    others: &[ObjectMeta],
    keys: &BoundMatcher,
    matched: &[&BoundMatcher],
    resources: &ExecResources,
) -> Result<HashMap<Hash, LastRow>> {
    let (Some(live), layout) = (table_state.stored.as_deref(), &table_state.layout) else {
        return Ok(HashMap::new());
    };
    let time =
        layout.position(VALID_FROM).or(table_state.plan().version_column()).or(layout.position(INGESTION_DT));
    let current = layout.position(IS_CURRENT);
    let mut projection = columns_of(matched.iter().copied().chain([keys]));
    projection.extend(time.into_iter().chain(current));
    let read = async |reader: &SnapshotReader, file: usize, is_live: bool| {
        let mut batches = reader.read(file, projection.clone());
        let mut matches = Vec::new();
        while let Some(rows) = batches.try_next().await? {
            resources.workers.check()?;
            let arrays = &rows.columns;
            let own = keys.rows_in(&rows.columns)?;
            if own.count_set_bits() == 0 {
                continue;
            }
            let times = time.map(|at| sortable(&arrays[at..=at])).transpose()?;
            let erased = matching(matched.iter().copied(), arrays)?;
            let mut hash = keys.matcher.key.of_rows(arrays, &keys.columns);
            for row in own.set_indices() {
                let is_current = is_live && current.is_none_or(|at| arrays[at].as_boolean().value(row));
                let time = times.as_ref().map(|times| times.row(row).data().to_vec()).unwrap_or_default();
                matches.push((
                    hash(row)?,
                    LastRow { is_live, is_current, time, is_unmatched: !erased.value(row) },
                ));
            }
        }
        Result::<_>::Ok(matches)
    };
    let old = live.over(others.iter().map(DataFile::listed).collect());
    let mut matches = resources.workers.each(live.files.len(), async |file| read(live, file, true).await)?;
    matches.extend(resources.workers.each(
        old.files.len(),
        async |file| match read(&old, file, false).await {
            Err(error) if is_unreadable(&error) => Ok(Vec::new()),
            matches => matches,
        },
    )?);
    let mut matches: Vec<_> = matches.into_iter().flatten().collect();
    matches.sort();
    Ok(matches.into_iter().collect())
}
