//! The run log: a chain of run records in a table's `_ingestia` folder, which says what the table has loaded.
//!
//! A run writes its [`RunRecord`] first, and its Delta commit then carries the record's id in a `txn` action. A record
//! therefore counts as committed exactly when its rows do, and neither log clean-up nor vacuum can remove it.
//!
//! [`RunLog::open`] follows the chain back from that id, and collects each [`LoadedFile`]. [`RunLog::append`] writes
//! the next record. The serialized field names are part of the on-disk format, which `docs/reference/storage.md`
//! describes.

mod content_hash;
mod declared;
mod digest;
mod head_recovery;
mod order;
mod quarantine_step;
mod record;
mod redaction;
mod renames;
mod restore;
mod row_probe;
mod source_format;
mod spans;
mod tombstones;
mod watermark;
mod wording;

use std::sync::Arc;

use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::envelope::DecodeError;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::content_hash::{ContentHash, Unpacked};
pub use self::declared::{
    DELETE_MISSING, DictionarySummary, READ_OPTIONS, column_of, declared_constraint, is_unique_constraint,
    rules,
};
pub use self::digest::{Digest, canonical_text, digests};
pub use self::order::{LoadOrder, original_positions};
pub use self::quarantine_step::{QuarantineDelete, QuarantinePosition, QuarantineStep, SharedFormatInfo};
pub use self::record::{
    DISCARD, ERASE, EXTRACT_PREFIX, LoadedFile, NOTE, REBUILD, REPLAY, REVERT, Removal, RunRecord, RunState,
    RunSummary, UpstreamMark, is_extract,
};
pub use self::redaction::{Concealment, scrub};
pub use self::renames::Renames;
pub use self::source_format::{FormatFamily, SourceFormatInfo};
pub use self::tombstones::{TombstoneFiles, Tombstones};
pub use self::watermark::{PendingWatermark, Watermark};
pub use self::wording::{
    DEFAULTS, KEEPS_MISSING, OVERWRITE_SCOPE, SOURCE, Wording, column_settings, masked_names,
};
use crate::delta::{AppTransaction, Snapshot, Staging, TableStore, nested_tables};

pub const FOLDER: &str = "_ingestia";
/// The subfolders of [`FOLDER`] for the erased values that no load may bring back, and for unfinished erasures.
pub const ERASED: &str = "erased";
pub const ERASING: &str = "erasing";
const APPLICATION: &str = "ingestia";

/// A table's load history, as of one snapshot.
#[derive(Clone, Default)]
pub struct RunLog {
    /// The record of the last committed run.
    pub head: Option<RunRecord>,
    /// Every revision of every loaded file, in load order.
    pub loaded_files: Vec<LoadedFile>,
    /// The records that `loaded_files` was read from, newest first.
    records: Arc<[RunRecord]>,
    /// The reason why only a rebuild may continue this log. Only [`RunLog::salvage`] sets it.
    pub error: Option<Error>,
}

impl RunLog {
    /// Fails if a record is damaged, or another tool has restored the table or its quarantine.
    pub async fn open(snapshot: Option<&Snapshot>) -> Result<Self> {
        let Some(snapshot) = snapshot else { return Ok(Self::default()) };
        let recent =
            chain(snapshot, |record| record.state.complete || record.state.earlier.is_some()).await?;
        restore::since(snapshot, &recent).await?.map_or(Ok(()), Err)?;
        Ok(Self::of(spans::follow(&snapshot.store, recent).await?))
    }

    /// Opens as much of the log as can be read, for a rebuild or a reader.
    ///
    /// If any record in the chain is damaged, there is no head, so the next record begins a new chain. `loaded_files`
    /// may then be incomplete.
    pub async fn salvage(snapshot: Option<&Snapshot>) -> Result<Self> {
        let Some(snapshot) = snapshot else { return Ok(Self::default()) };
        match chain(snapshot, |_| false).await {
            Ok(records) => Ok(Self { error: restore::since(snapshot, &records).await?, ..Self::of(records) }),
            Err(error) if error.has_code(Code::DamagedRecord) => {
                let mut records: Vec<_> = all_records(&snapshot.store).await?.into_iter().flatten().collect();
                records.retain(|record| record.summary.version <= Some(snapshot.version()));
                records.sort_by_key(|record| {
                    std::cmp::Reverse((record.summary.version, record.summary.started))
                });
                Ok(Self { head: None, records: Arc::default(), error: Some(error), ..Self::of(records) })
            }
            Err(error) => Err(error),
        }
    }

    /// Builds the log from records that are sorted newest first.
    fn of(mut records: Vec<RunRecord>) -> Self {
        let complete = records.iter().position(|record| record.state.complete);
        records.truncate(complete.map_or(usize::MAX, |at| at + 1));
        Self {
            loaded_files: spans::loaded_files(&records),
            head: records.first().cloned(),
            records: records.into(),
            error: None,
        }
    }

    pub fn state(&self) -> Option<&RunState> {
        self.head.as_ref().map(|head| &head.state)
    }

    /// Writes the record that follows the head. Returns the record, and the `txn` action that the commit must carry.
    pub async fn append(
        &self,
        store: &TableStore,
        staging: &Staging,
        summary: RunSummary,
        mut state: RunState,
    ) -> Result<(RunRecord, AppTransaction)> {
        let id =
            (uuid::Uuid::new_v4().as_u64_pair().1 ^ uuid::Uuid::new_v4().as_u64_pair().0) as i64 & i64::MAX;
        let sequence = self.head.as_ref().map_or(1, |head| head.sequence + 1);
        // A rebuild supplies its own complete list.
        if !state.complete {
            state.earlier = spans::before(sequence, &self.records);
            state.complete = spans::is_due(sequence) && state.earlier.is_none();
            state.loaded_files.splice(..0, self.loaded_files.iter().filter(|_| state.complete).cloned());
        }
        let chain = self.head.as_ref().map_or_else(|| name(id), |head| head.chain.clone());
        let parent = self.head.as_ref().map(|head| head.id.clone());
        let record = RunRecord { id: name(id), parent, chain, sequence, summary, state };
        let path = record_path(&record.id);
        staging.register(store, &path);
        write(store, &path, &record).await?;
        Ok((record, AppTransaction { application: APPLICATION.to_owned(), number: id }))
    }
}

/// Opens a table. Returns `None` only if the folder is free for a new table, which means that it holds no more than the
/// files of a first run that did not commit.
///
/// Anything else in the folder would be loaded over, and vacuum would later delete it as unreferenced.
pub async fn open_table(store: &TableStore) -> Result<Option<Snapshot>> {
    if let Some(snapshot) = Snapshot::open(store).await? {
        return Ok(Some(snapshot));
    }
    // The process that pinned the table has checked the folder, and the run may be writing there by now.
    if store.is_pinned() {
        return Ok(None);
    }
    let objects = store.objects().await?;
    let nested: Vec<_> = nested_tables(&objects).collect();
    for path in objects.iter().map(|object| &object.location) {
        let is_taken = match path.filename() {
            _ if nested.iter().any(|table| path.prefix_matches(table)) => false,
            _ if path.as_ref().starts_with(&format!("{FOLDER}/tombstones/")) => false,
            Some(name) if name.ends_with(".parquet") => !crate::writer::is_ours(name),
            // A racing run may have removed its record since the listing.
            Some(name) if name.strip_suffix(".json").is_some_and(|id| record_path(id) == *path) => {
                match read::<RunRecord>(store, path).await {
                    Err(error) if error.has_code(Code::DamagedRecord) => false,
                    record => record?.sequence > 1,
                }
            }
            _ => false,
        };
        if is_taken {
            let message = format!("{} has no _delta_log, but holds {path}", store.folder);
            let help = "restore the _delta_log of the table that was there, or move the folder away to start a new table";
            // The table may also have been created just now.
            return Snapshot::open(store).await?.map(Some).ok_or_else(|| {
                Error::environment(Diagnostic::error(Code::FolderInUse, message).with_help(help))
            });
        }
    }
    Ok(None)
}

/// Stores the summary of a rejected run for `history`, outside the chain.
pub async fn record_rejection(store: &TableStore, summary: &RunSummary) -> Result<()> {
    let path = Path::from(format!("{FOLDER}/rejected/{}.json", summary.run_id));
    write(store, &path, summary).await
}

/// Applies `edit` to every stored run summary, committed or not, and rewrites those for which it returns true. Returns
/// the errors of the damaged records.
pub async fn rewrite(store: &TableStore, edit: impl Fn(&mut RunSummary) -> bool) -> Result<Vec<Error>> {
    let mut damaged = Vec::new();
    for path in list_folder(store, "runs").await? {
        match read_listed::<RunRecord>(store, &path).await? {
            Some(Ok(mut record)) => {
                if edit(&mut record.summary) {
                    write(store, &path, &record).await?;
                }
            }
            other => damaged.extend(other.and_then(Result::err)),
        }
    }
    for path in list_folder(store, "rejected").await? {
        match read_listed(store, &path).await? {
            Some(Ok(mut summary)) => {
                if edit(&mut summary) {
                    write(store, &path, &summary).await?;
                }
            }
            other => damaged.extend(other.and_then(Result::err)),
        }
    }
    Ok(damaged)
}

/// The ids of the rejected runs, oldest first.
pub async fn rejected_ids(store: &TableStore) -> Result<Vec<String>> {
    let paths = list_folder(store, "rejected").await?;
    Ok(paths.iter().filter_map(|path| Some(path.filename()?.strip_suffix(".json")?.to_owned())).collect())
}

pub async fn rejection(store: &TableStore, run_id: &str) -> Result<RunSummary> {
    read(store, &Path::from(format!("{FOLDER}/rejected/{run_id}.json"))).await
}

/// Returns the record id in the table's `txn` action, without reading the record.
async fn last_record(snapshot: &Snapshot) -> Result<Option<String>> {
    Ok(snapshot.transaction_version(APPLICATION).await?.map(name))
}

/// Returns the committed records, newest first, down to the first for which `enough` is true.
pub async fn chain(snapshot: &Snapshot, enough: impl Fn(&RunRecord) -> bool) -> Result<Vec<RunRecord>> {
    let mut next = match last_record(snapshot).await? {
        Some(id) => Some(id),
        None => head_recovery::head(snapshot).await?,
    };
    let mut records: Vec<RunRecord> = Vec::new();
    while let Some(id) = next {
        let path = record_path(&id);
        let record: RunRecord = read(&snapshot.store, &path).await?;
        if record.id != id || records.last().is_some_and(|child| child.sequence != record.sequence + 1) {
            return Err(damaged(&snapshot.store, &path, &"it does not follow from the record after it"));
        }
        next = record.parent.clone().filter(|_| !enough(&record));
        records.push(record);
    }
    Ok(records)
}

/// As [`chain`], but returns no records instead of failing if a table has Ingestia's rows and no readable run log. A
/// quarantine table or a clone is such a table.
pub async fn readable_chain(
    snapshot: &Snapshot,
    enough: impl Fn(&RunRecord) -> bool,
) -> Result<Vec<RunRecord>> {
    match chain(snapshot, enough).await {
        Err(error) if error.has_code(Code::DamagedRecord) => Ok(Vec::new()),
        runs => runs,
    }
}

/// Reads the parent of `record`. Returns `None` for the first record of a chain.
pub async fn parent(store: &TableStore, record: &RunRecord) -> Result<Option<RunRecord>> {
    let Some(id) = &record.parent else { return Ok(None) };
    read(store, &record_path(id)).await.map(Some)
}

/// Reads every record in the folder, committed or not. A damaged record yields an inner error.
async fn all_records(store: &TableStore) -> Result<Vec<Result<RunRecord>>> {
    let mut records = Vec::new();
    for path in list_folder(store, "runs").await? {
        records.extend(read_listed(store, &path).await?);
    }
    Ok(records)
}

/// Reads a file from a listing. A damaged file yields an inner error. Returns `None` if another writer has deleted the
/// file since the listing.
pub async fn read_listed<T: DeserializeOwned>(store: &TableStore, path: &Path) -> Result<Option<Result<T>>> {
    match read(store, path).await {
        Err(error) if !error.has_code(Code::DamagedRecord) => Err(error),
        Err(_) if !store.has(path).await? => Ok(None),
        found => Ok(Some(found)),
    }
}

/// Writes `content` in an envelope with a format version and a checksum, as [`read_listed`] expects.
pub async fn write(store: &TableStore, path: &Path, content: &impl Serialize) -> Result<()> {
    store.object_store.put(path, record::ENVELOPE.encode(content).map_err(Error::internal)?.into()).await?;
    Ok(())
}

/// Lists the JSON files in one subfolder of [`FOLDER`].
pub async fn list_folder(store: &TableStore, folder: &str) -> Result<Vec<Path>> {
    let objects = store.object_store.list(Some(&Path::from(format!("{FOLDER}/{folder}"))));
    let mut paths: Vec<_> = objects.map_ok(|object| object.location).try_collect().await?;
    paths.retain(|path| path.extension() == Some("json"));
    Ok(paths)
}

pub fn record_path(id: &str) -> Path {
    Path::from(format!("{FOLDER}/runs/{id}.json"))
}

fn name(id: i64) -> String {
    format!("{id:016x}")
}

async fn read<T: DeserializeOwned>(store: &TableStore, path: &Path) -> Result<T> {
    let bytes = fetch(store, path).await?;
    record::ENVELOPE.decode(&bytes).map_err(|error| match error {
        DecodeError::Syntax(cause) | DecodeError::Content(cause) => damaged(store, path, &cause),
        DecodeError::OtherKind => damaged(store, path, &"it lacks `format_version` or `record`"),
        DecodeError::Checksum => damaged(store, path, &"its checksum is wrong"),
        DecodeError::NewerVersion(version) => {
            let message =
                format!("this run record has format version {version}, which a newer Ingestia wrote");
            let file = store.folder.join([path.as_ref()]).to_string();
            Error::environment(
                Diagnostic::error(Code::NewerFormat, message).in_file(file).with_help("upgrade Ingestia"),
            )
        }
    })
}

pub async fn fetch(store: &TableStore, path: &Path) -> Result<bytes::Bytes> {
    match store.object_store.get(path).await {
        Err(object_store::Error::NotFound { .. }) => Err(damaged(store, path, &"it is missing")),
        found => Ok(found?.bytes().await?),
    }
}

/// Builds the error for a damaged file of the run log. Damage must never be treated as "nothing loaded", which would
/// load every source file again.
pub fn damaged(store: &TableStore, path: &Path, cause: &dyn std::fmt::Display) -> Error {
    let folder = path.as_ref().split('/').nth(1);
    let (what, help) = match folder {
        Some("rejected") => ("a rejected run", "delete that file; no load depends on it".to_owned()),
        Some(ERASED | ERASING) => (
            "erased values",
            "restore that file from a backup, or delete it and run each `erase` again".to_owned(),
        ),
        _ => (
            "what this table has loaded",
            format!(
                "restore the table's {FOLDER} folder from a backup, or run `apply --rebuild` on the table to \
                 load its source anew"
            ),
        ),
    };
    let diagnostic =
        Diagnostic::error(Code::DamagedRecord, format!("the record of {what} is damaged: {cause}"));
    Error::environment(diagnostic.in_file(store.folder.join([path.as_ref()]).to_string()).with_help(help))
}
