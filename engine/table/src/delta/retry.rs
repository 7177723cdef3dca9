//! Retries an operation whose commit conflicted with another writer's.

use std::time::Duration;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::location::Location;

use super::storage::TableStore;

const MAX_RETRIES: u32 = 24;

/// Calls `attempt` until it returns a value. `None` means that its commit met a conflict. Random waits keep the
/// competing writers apart.
pub async fn retry_conflicts<T>(
    table: &Location,
    mut attempt: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    for retry in 0..=MAX_RETRIES {
        if retry > 0 {
            tracing::info!(%table, "another writer came first; trying again");
            let millis = uuid::Uuid::new_v4().as_u64_pair().1 % (20 << retry.min(7));
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
        if let Some(done) = attempt().await? {
            return Ok(done);
        }
    }
    Err(lost_race(table))
}

/// Whether `error`, from work on `version`, may be due only to a concurrent commit. For example, a vacuum commits and
/// then deletes the files that a run has staged.
pub async fn is_overtaken(store: &TableStore, version: Option<u64>, error: &Error) -> bool {
    (error.has_code(Code::Storage) || error.has_code(Code::UnreadableTable))
        && store.version_after(version).await.is_ok_and(|later| later.is_some())
}

pub fn lost_race(table: &Location) -> Error {
    let message = format!("other writers kept changing the table at {table}");
    Error::environment(Diagnostic::error(Code::LostRace, message).with_help("nothing was written; run again"))
}
