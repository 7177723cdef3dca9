//! What a table has loaded: a chain of run records in its `_ingestia` folder.
//!
//! A run writes its record first, and its commit then carries the record's id. So a record counts
//! exactly when its rows do, and neither log clean-up nor vacuum can take it away.

mod concealment;
mod content_hash;
mod declared;
mod digest;
mod head_recovery;
mod order;
mod quarantine_step;
mod record;
mod renames;
mod restore;
mod row_probe;
mod source_format;
mod tombstones;
mod watermark;
mod wording;

use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::concealment::{Concealment, scrub};
pub use self::content_hash::{ContentHash, Unpacked};
pub use self::declared::{
    DELETE_MISSING, DictionarySummary, READ_OPTIONS, column_of, is_claim, promise, rules,
};
pub use self::digest::{Digest, digests, plainest};
pub use self::order::{LoadOrder, first_places};
pub use self::quarantine_step::{QuarantineDelete, QuarantinePosition, QuarantineStep, SharedFormatInfo};
pub use self::record::{
    DISCARD, EDITION, ERASE, LoadedFile, NOTE, REBUILD, REPLAY, REVERT, Removal, RunRecord, RunState,
    RunSummary, UpstreamMark, is_extract,
};
pub use self::renames::Renames;
pub use self::source_format::{FormatFamily, SourceFormatInfo};
pub use self::tombstones::Tombstones;
pub use self::watermark::{PendingWatermark, Watermark};
pub use self::wording::{DEFAULTS, KEEPS_MISSING, OVERWRITE_SCOPE, SOURCE, Wording, masked_names, traits};
use crate::delta::{AppTransaction, Snapshot, Staging, TableStore, nested_tables};

pub const FOLDER: &str = "_ingestia";
/// The folders in it of the values that no load may bring back, and of erasures that are under way.
pub const ERASED: &str = "erased";
pub const ERASING: &str = "erasing";
const APPLICATION: &str = "ingestia";

/// Every so many runs a record lists all batches, so that opening never reads more records than this.
const SNAPSHOT_INTERVAL: u64 = 16;

#[derive(Clone, Default)]
pub struct RunLog {
    /// The last run that landed.
    pub head: Option<RunRecord>,
    /// In load order.
    pub batches: Vec<LoadedFile>,
    /// Why only a rebuild may build on it. Only [`RunLog::salvage`] gives such a ledger.
    pub fault: Option<Error>,
}

impl RunLog {
    /// Fails if a record is damaged, or another tool has restored the table or its quarantine.
    pub async fn open(stored: Option<&Snapshot>) -> Result<Self> {
        let Some(stored) = stored else { return Ok(Self::default()) };
        let records = chain(stored, |record| record.state.complete).await?;
        restore::since(stored, &records).await?.map_or_else(|| Ok(Self::of(records)), Err)
    }

    /// As much as can be known, for a rebuild or a reader. After damage anywhere in the chain there is
    /// no head, so the next record begins a new chain; and `batches` may lack some.
    pub async fn salvage(stored: Option<&Snapshot>) -> Result<Self> {
        let Some(stored) = stored else { return Ok(Self::default()) };
        match chain(stored, |_| false).await {
            Ok(records) => Ok(Self { fault: restore::since(stored, &records).await?, ..Self::of(records) }),
            Err(error) if error.has_code(Code::DamagedRecord) => {
                let mut records: Vec<_> = every_record(&stored.place).await?.into_iter().flatten().collect();
                records.retain(|record| record.summary.version <= Some(stored.version()));
                records.sort_by_key(|record| {
                    std::cmp::Reverse((record.summary.version, record.summary.started))
                });
                Ok(Self { head: None, fault: Some(error), ..Self::of(records) })
            }
            Err(error) => Err(error),
        }
    }

    /// From records that are newest first.
    fn of(mut records: Vec<RunRecord>) -> Self {
        let complete = records.iter().position(|record| record.state.complete);
        records.truncate(complete.map_or(usize::MAX, |at| at + 1));
        let mut batches = indexmap::IndexMap::new();
        for batch in records.iter().rev().flat_map(|record| &record.state.batches) {
            batches.insert((&batch.file, batch.revision), batch.upgraded());
        }
        Self { batches: batches.into_values().collect(), head: records.into_iter().next(), fault: None }
    }

    pub fn state(&self) -> Option<&RunState> {
        self.head.as_ref().map(|head| &head.state)
    }

    /// Writes the record that follows the head, and gives the marker that makes it count.
    pub async fn append(
        &self,
        place: &TableStore,
        staging: &Staging,
        summary: RunSummary,
        mut state: RunState,
    ) -> Result<(RunRecord, AppTransaction)> {
        let id =
            (uuid::Uuid::new_v4().as_u64_pair().1 ^ uuid::Uuid::new_v4().as_u64_pair().0) as i64 & i64::MAX;
        let sequence = self.head.as_ref().map_or(1, |head| head.sequence + 1);
        // A rebuild brings its own whole list.
        if !state.complete && sequence % SNAPSHOT_INTERVAL == 1 {
            state.complete = true;
            state.batches.splice(..0, self.batches.iter().cloned());
        }
        let chain = self.head.as_ref().map_or_else(|| name(id), |head| head.chain.clone());
        let parent = self.head.as_ref().map(|head| head.id.clone());
        let record = RunRecord { id: name(id), parent, chain, sequence, summary, state };
        let path = record_path(&record.id);
        staging.note(place, &path);
        write(place, &path, &record).await?;
        Ok((record, AppTransaction { application: APPLICATION.to_owned(), number: id }))
    }
}

/// None only if the folder is free for a new table: it holds no more than a first run that did not land.
/// Anything else there would be loaded over, and later taken for litter by vacuum.
pub async fn open_table(place: &TableStore) -> Result<Option<Snapshot>> {
    if let Some(stored) = Snapshot::open(place).await? {
        return Ok(Some(stored));
    }
    // Whoever pinned it has looked at the folder, which the run may be writing to by now.
    if place.is_pinned() {
        return Ok(None);
    }
    let objects = place.objects().await?;
    let nested: Vec<_> = nested_tables(&objects).collect();
    for path in objects.iter().map(|object| &object.location) {
        let is_taken = match path.filename() {
            _ if nested.iter().any(|table| path.prefix_matches(table)) => false,
            _ if path.as_ref().starts_with(&format!("{FOLDER}/tombstones/")) => false,
            Some(name) if name.ends_with(".parquet") => !crate::writer::is_ours(name),
            // A racing run may have removed its record since the listing.
            Some(name) if name.strip_suffix(".json").is_some_and(|id| record_path(id) == *path) => {
                match read::<RunRecord>(place, path).await {
                    Err(error) if error.has_code(Code::DamagedRecord) => false,
                    record => record?.sequence > 1,
                }
            }
            _ => false,
        };
        if is_taken {
            let message = format!("{} has no _delta_log, but holds {path}", place.folder);
            let help = "restore the _delta_log of the table that was there, or move the folder away to start a new table";
            // The table may also have been created just now.
            return Snapshot::open(place).await?.map(Some).ok_or_else(|| {
                Error::environment(Diagnostic::error(Code::FolderInUse, message).with_help(help))
            });
        }
    }
    Ok(None)
}

/// A rejected run is kept for `history`, outside the chain.
pub async fn note_rejection(place: &TableStore, summary: &RunSummary) -> Result<()> {
    let path = Path::from(format!("{FOLDER}/rejected/{}.json", summary.run_id));
    write(place, &path, summary).await
}

/// Stores again each record, landed or not, that `edit` has changed. Gives the faults of the damaged ones.
pub async fn rewrite(place: &TableStore, edit: impl Fn(&mut RunSummary) -> bool) -> Result<Vec<Error>> {
    let mut damaged = Vec::new();
    for path in stored_in(place, "runs").await? {
        match read_listed::<RunRecord>(place, &path).await? {
            Some(Ok(mut record)) => {
                if edit(&mut record.summary) {
                    write(place, &path, &record).await?;
                }
            }
            other => damaged.extend(other.and_then(Result::err)),
        }
    }
    for path in stored_in(place, "rejected").await? {
        match read_listed(place, &path).await? {
            Some(Ok(mut summary)) => {
                if edit(&mut summary) {
                    write(place, &path, &summary).await?;
                }
            }
            other => damaged.extend(other.and_then(Result::err)),
        }
    }
    Ok(damaged)
}

/// The ids of the rejected runs, oldest first.
pub async fn rejected_ids(place: &TableStore) -> Result<Vec<String>> {
    let paths = stored_in(place, "rejected").await?;
    Ok(paths.iter().filter_map(|path| Some(path.filename()?.strip_suffix(".json")?.to_owned())).collect())
}

pub async fn rejection(place: &TableStore, run_id: &str) -> Result<RunSummary> {
    read(place, &Path::from(format!("{FOLDER}/rejected/{run_id}.json"))).await
}

/// The id of the record that the table's log names, without reading it.
async fn last_record(stored: &Snapshot) -> Result<Option<String>> {
    Ok(stored.marker(APPLICATION).await?.map(name))
}

/// The records that landed, newest first, down to the first for which `enough` holds.
pub async fn chain(stored: &Snapshot, enough: impl Fn(&RunRecord) -> bool) -> Result<Vec<RunRecord>> {
    let mut next = match last_record(stored).await? {
        Some(id) => Some(id),
        None => head_recovery::head(stored).await?,
    };
    let mut records: Vec<RunRecord> = Vec::new();
    while let Some(id) = next {
        let path = record_path(&id);
        let record: RunRecord = read(&stored.place, &path).await?;
        if record.id != id || records.last().is_some_and(|child| child.sequence != record.sequence + 1) {
            return Err(damaged(&stored.place, &path, &"it does not follow from the record after it"));
        }
        next = record.parent.clone().filter(|_| !enough(&record));
        records.push(record);
    }
    Ok(records)
}

/// As [`chain`], but empty for a table that has Ingestia's rows and no records, as a quarantine or a clone has.
pub async fn readable_chain(
    stored: &Snapshot,
    enough: impl Fn(&RunRecord) -> bool,
) -> Result<Vec<RunRecord>> {
    match chain(stored, enough).await {
        Err(error) if error.has_code(Code::DamagedRecord) => Ok(Vec::new()),
        runs => runs,
    }
}

/// The record before this one, unless it begins its chain.
pub async fn parent(place: &TableStore, record: &RunRecord) -> Result<Option<RunRecord>> {
    let Some(id) = &record.parent else { return Ok(None) };
    read(place, &record_path(id)).await.map(Some)
}

/// Every record in the folder, landed or not, or why it is damaged.
async fn every_record(place: &TableStore) -> Result<Vec<Result<RunRecord>>> {
    let mut records = Vec::new();
    for path in stored_in(place, "runs").await? {
        records.extend(read_listed(place, &path).await?);
    }
    Ok(records)
}

/// A listed file's content, or why it is damaged. None if another writer has removed it since the listing.
pub async fn read_listed<T: DeserializeOwned>(place: &TableStore, path: &Path) -> Result<Option<Result<T>>> {
    match read(place, path).await {
        Err(error) if !error.has_code(Code::DamagedRecord) => Err(error),
        Err(_) if !place.has(path).await? => Ok(None),
        found => Ok(Some(found)),
    }
}

/// With a format version and a checksum, as [`read_listed`] expects.
pub async fn write(place: &TableStore, path: &Path, content: &impl Serialize) -> Result<()> {
    place.store.put(path, record::encode(content)?.into()).await?;
    Ok(())
}

/// The JSON files in one folder below [`FOLDER`].
pub async fn stored_in(place: &TableStore, folder: &str) -> Result<Vec<Path>> {
    let objects = place.store.list(Some(&Path::from(format!("{FOLDER}/{folder}"))));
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

async fn read<T: DeserializeOwned>(place: &TableStore, path: &Path) -> Result<T> {
    let bytes = fetch(place, path).await?;
    record::decode(&bytes).map_err(|fault| match fault {
        record::Unreadable::Damaged(cause) => damaged(place, path, &cause),
        record::Unreadable::Newer(version) => {
            let message =
                format!("this run record has format version {version}, which a newer Ingestia wrote");
            let file = place.folder.join([path.as_ref()]).to_string();
            Error::environment(
                Diagnostic::error(Code::NewerFormat, message).in_file(file).with_help("upgrade Ingestia"),
            )
        }
    })
}

pub async fn fetch(place: &TableStore, path: &Path) -> Result<bytes::Bytes> {
    match place.store.get(path).await {
        Err(object_store::Error::NotFound { .. }) => Err(damaged(place, path, &"it is missing")),
        found => Ok(found?.bytes().await?),
    }
}

/// Never taken for "nothing loaded", which would load every file again.
pub fn damaged(place: &TableStore, path: &Path, cause: &dyn std::fmt::Display) -> Error {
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
    let fault = Diagnostic::error(Code::DamagedRecord, format!("the record of {what} is damaged: {cause}"));
    Error::environment(fault.in_file(place.folder.join([path.as_ref()]).to_string()).with_help(help))
}
