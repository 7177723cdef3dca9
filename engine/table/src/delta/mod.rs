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
pub use self::commit::{Commit, Effect, Landing, Marker, rows_in};
pub use self::entry::Entry;
pub use self::log::Heading;
pub use self::metadata::{Definition, Field, Helper, schema_of};
pub use self::purge::{LoggedFile, Purge, Purged};
pub use self::read::{Origin, StoredRows, View};
pub use self::references::References;
pub use self::retry::{is_overtaken, lost_race, retry_conflicts};
pub use self::snapshot::{DataFile, Stored};
pub use self::staging::Staging;
pub use self::storage::{Place, Seen, Storage, nested_tables};
pub use self::upload::Upload;

/// A DataFusion session that can scan Delta tables.
pub fn session() -> SessionContext {
    DeltaSessionContext::new().into()
}
