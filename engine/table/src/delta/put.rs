//! Creates one log entry, and finds out whether it landed.
//!
//! A put can report failure after it landed, and can land after it reported failure. So an absent entry
//! proves nothing while a request may still be under way.

use std::time::{Duration, Instant};

use bytes::Bytes;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::cloud::InFlight;
use object_store::path::Path;
use object_store::{PutMode, PutOptions};

use super::commit::CommitResult;
use super::storage::TableStore;

/// For how long an entry is sent again while the store gives no final answer.
const RETRY_TIME: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

/// `id` is the entry's `ingestiaCommit`. After any error but [`Code::CommitInDoubt`], the entry will never land.
pub(super) async fn put_entry(
    place: &TableStore,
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
        let error = match place.store.put_opts(&path, entry.clone().into(), options.clone()).await {
            Ok(_) => return Ok(CommitResult::Committed(version)),
            Err(error) => Error::from(error),
        };
        if let Some(result) = read_outcome(place, version, id).await? {
            return Ok(result);
        }
        if in_flight.is_empty() {
            return Err(error);
        }
        if Instant::now() > deadline {
            return Err(in_doubt(&error));
        }
        tracing::info!(table = %place.folder, version, "the commit got no final answer; sending it again");
        tokio::time::sleep(backoff).await;
        backoff = (backoff * 2).min(LONGEST_BACKOFF);
        // Log clean-up can free the name of a version that was taken meanwhile.
        if place.version_after(version.checked_sub(1)).await.map_err(|error| in_doubt(&error))?.is_some() {
            return read_outcome(place, version, id).await?.ok_or_else(|| in_doubt(&error));
        }
    }
}

/// None if the log has no such entry.
async fn read_outcome(place: &TableStore, version: u64, id: &str) -> Result<Option<CommitResult>> {
    let heading = place.heading(version).await.map_err(|error| in_doubt(&error))?;
    Ok(heading.map(|heading| {
        if heading.id.as_deref() == Some(id) {
            CommitResult::Committed(version)
        } else {
            CommitResult::Conflict
        }
    }))
}

fn in_doubt(cause: &Error) -> Error {
    let message = format!("cannot tell whether the commit landed, or still will: {}", cause.first_message());
    let help = "run the command again once the store answers; the commit lands at most once";
    Error::environment(Diagnostic::error(Code::CommitInDoubt, message).with_help(help))
}
