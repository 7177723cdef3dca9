//! The position of a row in the load order, as precisely as it is known.

use ingestia_common::error::Result;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{LoadOrder, LoadedFile, RunRecord};

/// Other tools' operations that write no new row.
const INSERTS_NOTHING: [&str; 5] = ["OPTIMIZE", "VACUUM START", "VACUUM END", "DELETE", "SET TBLPROPERTIES"];

/// A loaded file's rank in the [`LoadOrder`], and a source line. A rank of None precedes all files, and `i64::MAX`
/// follows a file's last line.
type Position = (Option<u32>, i64);

/// The earliest and the latest position that a row may have.
#[derive(Clone, Copy)]
pub(super) struct PositionRange {
    pub earliest: Position,
    pub latest: Position,
}

impl PositionRange {
    pub fn at(rank: u32, line: Option<i64>) -> Self {
        Self { earliest: (Some(rank), line.unwrap_or(0)), latest: (Some(rank), line.unwrap_or(i64::MAX - 1)) }
    }

    /// The position before every line of a loaded file.
    pub fn start_of(rank: u32) -> Self {
        Self::at(rank, Some(-1))
    }

    /// The position of whichever of two rows came later.
    pub fn max(self, other: Self) -> Self {
        Self { earliest: self.earliest.max(other.earliest), latest: self.latest.max(other.latest) }
    }

    /// The position of a row that is in either range.
    fn union(self, other: Self) -> Self {
        Self { earliest: self.earliest.min(other.earliest), latest: self.latest.max(other.latest) }
    }
}

/// Returns the position of the stored rows that have no `_batch_id`, because they were loaded without control columns
/// or by another tool.
pub(super) async fn of_unnamed_rows(
    stored: &Snapshot,
    records: &[RunRecord],
    loaded_files: &[LoadedFile],
    order: &LoadOrder,
) -> Result<PositionRange> {
    let anonymous = loaded_files.iter().filter(|loaded_file| loaded_file.anonymous && loaded_file.has_rows());
    let ranks = anonymous.filter_map(|loaded_file| order.of_batch(&loaded_file.own_id()));
    let mut ranges: Vec<_> = ranks.map(|rank| PositionRange::at(rank, None)).collect();

    // Any commit between two runs may have inserted rows. Those rows follow the files loaded until then.
    let mut version = 0;
    let mut last_rank = None;
    for record in records.iter().rev().map(Some).chain([None]) {
        let end = record.and_then(|record| record.summary.version).unwrap_or(stored.version() + 1);
        for between in version..end {
            let operation = stored.store.commit_info(between).await?.and_then(|heading| heading.operation);
            if !operation.is_some_and(|operation| INSERTS_NOTHING.contains(&operation.as_str())) {
                ranges.push(PositionRange { earliest: (last_rank, i64::MAX), latest: (last_rank, i64::MAX) });
                break;
            }
        }
        let files = record.iter().flat_map(|record| &record.summary.files);
        last_rank = files.filter_map(|file| order.of_batch(&file.batch_id)).max().max(last_rank);
        version = end + 1;
    }
    let anywhere = PositionRange { earliest: (None, 0), latest: (Some(u32::MAX), i64::MAX) };
    Ok(ranges.into_iter().reduce(PositionRange::union).unwrap_or(anywhere))
}
