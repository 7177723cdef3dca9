//! Delta tables: opening, reading and committing. No other module touches a table's log.

mod bounds;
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

use datafusion::prelude::SessionContext;
use deltalake::delta_datafusion::DeltaSessionContext;

pub use self::bounds::Bounds;
pub use self::commit::{AppTransaction, Commit, CommitResult, RowMetrics, rows_in};
pub use self::entry::Entry;
pub use self::log::CommitInfo;
pub use self::metadata::{Field, PartitionField, TableMetadata, schema_of};
pub use self::purge::{LoggedFile, Purge, Purged};
pub use self::read::{ColumnSource, SnapshotReader, StoredRows};
pub use self::references::References;
pub use self::retry::{is_overtaken, lost_race, retry_conflicts};
pub use self::snapshot::{DataFile, Snapshot};
pub use self::staging::Staging;
pub use self::storage::{Seen, Storage, TableStore, nested_tables};
pub use self::upload::Upload;

/// A DataFusion session that can scan Delta tables.
pub fn session() -> SessionContext {
    DeltaSessionContext::new().into()
}
