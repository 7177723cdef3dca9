//! Opens, reads and commits to Delta tables. No other module touches a table's Delta log.
//!
//! [`Storage`] resolves a location to a [`TableStore`]. A [`Snapshot`] is one version of the table in that store, and a
//! [`SnapshotReader`] reads its rows. A writer registers each new file with [`Staging`], and then makes the files
//! visible with one [`Commit`].

mod bounds;
mod cache;
mod commit;
mod entry;
mod log;
mod metadata;
mod protocol;
mod provider;
mod purge;
mod put;
mod ranges;
mod read;
mod references;
mod retry;
mod snapshot;
mod staging;
mod storage;
mod upload;
mod vectors;

use datafusion::prelude::SessionContext;
use deltalake::delta_datafusion::DeltaSessionContext;

pub use self::bounds::Bounds;
pub use self::commit::{AppTransaction, Commit, CommitResult, RowMetrics, rows_in};
pub use self::entry::Entry;
pub use self::log::CommitInfo;
pub use self::metadata::{Field, PartitionField, TableMetadata, schema_of};
pub use self::purge::{LoggedFile, Purge, PurgeFilter};
pub(crate) use self::ranges::RangeReader;
pub use self::read::{ColumnSource, OpenDataFile, SnapshotReader, StoredRows};
pub use self::references::References;
pub use self::retry::{is_overtaken, lost_race, retry_conflicts};
pub use self::snapshot::{DataFile, Snapshot};
pub use self::staging::Staging;
pub use self::storage::{Storage, TableStore, TableVersion, nested_tables};
pub use self::upload::Upload;
pub use self::vectors::VectorWriter;

/// A DataFusion session that can scan Delta tables.
pub fn session() -> SessionContext {
    DeltaSessionContext::new().into()
}
