//! Does work again when another writer has committed first.

use std::time::Duration;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::location::Location;

use super::storage::TableStore;

const MOST_RETRIES: u32 = 24;

/// Calls `attempt` until it gives a value. None means that its commit met a conflict. Random waits spread the racers out.
pub async fn retry_conflicts<T>(
    table: &Location,
    mut attempt: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    for retry in 0..=MOST_RETRIES {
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

/// Whether work on `version` may have failed only because another writer came first. A vacuum
/// commits before it takes the files that a run has staged.
pub async fn is_overtaken(place: &TableStore, version: Option<u64>, error: &Error) -> bool {
    (error.has_code(Code::Storage) || error.has_code(Code::UnreadableTable))
        && place.version_after(version).await.is_ok_and(|later| later.is_some())
}

pub fn lost_race(table: &Location) -> Error {
    let message = format!("other writers kept changing the table at {table}");
    Error::environment(Diagnostic::error(Code::LostRace, message).with_help("nothing was written; run again"))
}
