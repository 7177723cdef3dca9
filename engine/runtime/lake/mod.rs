//! Delta tables: opening, reading and committing. No other module touches a table's log.

mod bounds;
mod commit;
mod definition;
mod durable;
mod entry;
mod log;
mod overlay;
mod protocol;
mod provider;
mod purge;
mod put;
mod ranges;
mod read;
mod references;
mod staging;
mod storage;
mod table;
#[cfg(test)]
mod trials;
mod upload;

use datafusion::prelude::SessionContext;
use deltalake::delta_datafusion::DeltaSessionContext;

pub(crate) use self::bounds::Bounds;
pub(crate) use self::commit::{Commit, Effect, Landing, Marker, Retries};
pub(crate) use self::definition::{Definition, Field, Helper};
pub(crate) use self::entry::Entry;
pub(crate) use self::log::Heading;
pub(crate) use self::purge::{LoggedFile, Purge, Purged};
pub(crate) use self::read::{Origin, StoredRows, View};
pub(crate) use self::references::References;
pub(crate) use self::staging::Staging;
pub(crate) use self::storage::{Place, Seen, Storage, nested_tables};
pub(crate) use self::table::{DataFile, Stored};
pub(crate) use self::upload::Upload;

/// A DataFusion session that can scan Delta tables.
pub(crate) fn session() -> SessionContext {
    DeltaSessionContext::new().into()
}
