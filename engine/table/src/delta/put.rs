//! Writes one log entry with a conditional put, and determines whether the write took effect.
//!
//! A put can report failure after it has succeeded, and can succeed after it has reported failure. A missing entry
//! therefore proves nothing while a request may still be in flight.

use std::time::{Duration, Instant};

use bytes::Bytes;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::cloud::InFlight;
use object_store::path::Path;
use object_store::{PutMode, PutOptions};

use super::commit::CommitResult;
use super::storage::TableStore;

/// How long a put is retried while the store gives no definite response.
const RETRY_TIME: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

/// Creates the log entry of `version`, whose `ingestiaCommit` is `id`.
///
/// After any error but [`Code::CommitInDoubt`], the entry has not been written and never will be.
pub(super) async fn put_entry(
    store: &TableStore,
    version: u64,
    id: &str,
    entry: Bytes,
) -> Result<CommitResult> {
    let path = Path::from(format!("_delta_log/{version:020}.json"));
    let in_flight = InFlight::default();
    let mut options = PutOptions::from(PutMode::Create);
    options.extensions.insert(in_flight.clone());
    let deadline = Instant::now() + RETRY_TIME;
    let mut backoff = FIRST_BACKOFF;
    loop {
        let error = match store.object_store.put_opts(&path, entry.clone().into(), options.clone()).await {
            Ok(_) => return Ok(CommitResult::Committed(version)),
            Err(error) => Error::from(error),
        };
        if let Some(result) = read_outcome(store, version, id).await? {
            return Ok(result);
        }
        if in_flight.is_empty() {
            return Err(error);
        }
        if Instant::now() > deadline {
            return Err(in_doubt(&error));
        }
        tracing::info!(table = %store.folder, version, "the commit got no final answer; sending it again");
        tokio::time::sleep(backoff).await;
        backoff = (backoff * 2).min(MAX_BACKOFF);
        // Another writer may have committed this version meanwhile, and log clean-up may have freed its name again.
        if store.version_after(version.checked_sub(1)).await.map_err(|error| in_doubt(&error))?.is_some() {
            return read_outcome(store, version, id).await?.ok_or_else(|| in_doubt(&error));
        }
    }
}

/// Checks whose commit `version` is. Returns `None` if the log has no such entry.
async fn read_outcome(store: &TableStore, version: u64, id: &str) -> Result<Option<CommitResult>> {
    let commit_info = store.commit_info(version).await.map_err(|error| in_doubt(&error))?;
    Ok(commit_info.map(|commit_info| {
        if commit_info.id.as_deref() == Some(id) {
            CommitResult::Committed(version)
        } else {
            CommitResult::Conflict
        }
    }))
}

fn in_doubt(cause: &Error) -> Error {
    let message =
        format!("cannot tell whether the commit succeeded, or still will: {}", cause.first_message());
    let help = "run the command again once the store answers; the commit takes effect at most once";
    Error::environment(Diagnostic::error(Code::CommitInDoubt, message).with_help(help))
}
