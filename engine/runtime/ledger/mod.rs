//! What a table has loaded: a chain of run records in its `_ingestia` folder.
//!
//! A run writes its record first, and its commit then carries the record's id. So a record counts
//! exactly when its rows do, and neither log clean-up nor vacuum can take it away.

mod record;
mod tombstones;

use futures::TryStreamExt;
use ingestia_core::diagnostic::Diagnostic;
use object_store::ObjectStoreExt;
use object_store::path::Path;

pub(crate) use self::record::{Batch, QuarantineStep, Record, State, Sweep, Told};
pub(crate) use self::tombstones::{Digest, Tombstones, digests};
use crate::error::{Error, Result};
use crate::lake::{Marker, Place, Staging, Stored, nested_tables};

pub(crate) const FOLDER: &str = "_ingestia";
const APPLICATION: &str = "ingestia";

/// Every so many runs a record lists all batches, so that opening never reads more records than this.
const SNAPSHOT_INTERVAL: u64 = 16;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The last run that landed.
    pub head: Option<Record>,
    /// In load order.
    pub batches: Vec<Batch>,
}

impl Ledger {
    pub async fn open(stored: Option<&Stored>) -> Result<Self> {
        let Some(stored) = stored else { return Ok(Self::default()) };
        let records = chain(stored, |record| record.state.complete).await?;
        let mut batches = indexmap::IndexMap::new();
        for batch in records.iter().rev().flat_map(|record| &record.state.batches) {
            batches.insert((&batch.file, batch.revision), batch.clone());
        }
        Ok(Self { batches: batches.into_values().collect(), head: records.into_iter().next() })
    }

    pub fn state(&self) -> Option<&State> {
        self.head.as_ref().map(|head| &head.state)
    }

    /// Writes the record that follows the head, and gives the marker that makes it count.
    pub async fn append(
        &self,
        place: &Place,
        staging: &Staging,
        told: Told,
        mut state: State,
    ) -> Result<(Record, Marker)> {
        let id =
            (uuid::Uuid::new_v4().as_u64_pair().1 ^ uuid::Uuid::new_v4().as_u64_pair().0) as i64 & i64::MAX;
        let sequence = self.head.as_ref().map_or(1, |head| head.sequence + 1);
        state.complete = sequence % SNAPSHOT_INTERVAL == 1;
        if state.complete {
            state.batches.splice(..0, self.batches.iter().cloned());
        }
        let chain = self.head.as_ref().map_or_else(|| name(id), |head| head.chain.clone());
        let parent = self.head.as_ref().map(|head| head.id.clone());
        let record = Record { id: name(id), parent, chain, sequence, told, state };
        let path = record_path(&record.id);
        staging.note(place, &path);
        place.store.put(&path, record::encode(&record)?.into()).await?;
        Ok((record, Marker { application: APPLICATION.to_owned(), number: id }))
    }
}

/// None only if the folder is free for a new table: it holds no more than a first run that did not land.
/// Anything else there would be loaded over, and later taken for litter by vacuum.
pub(crate) async fn open_table(place: &Place) -> Result<Option<Stored>> {
    if let Some(stored) = Stored::open(place).await? {
        return Ok(Some(stored));
    }
    let objects = place.objects().await?;
    let nested: Vec<_> = nested_tables(&objects).collect();
    for path in objects.iter().map(|object| &object.location) {
        let is_taken = match path.filename() {
            _ if nested.iter().any(|table| path.prefix_matches(table)) => false,
            _ if path.as_ref().starts_with(&format!("{FOLDER}/tombstones/")) => false,
            Some(name) if name.ends_with(".parquet") => !crate::write::is_ours(name),
            // A racing run may have removed its record since the listing.
            Some(name) if name.strip_suffix(".json").is_some_and(|id| record_path(id) == *path) => {
                read::<Record>(place, path).await.is_ok_and(|record| record.sequence > 1)
            }
            _ => false,
        };
        if is_taken {
            let message = format!("{} has no _delta_log, but holds {path}", place.folder.display());
            let help = "restore the _delta_log of the table that was there, or move the folder away to start a new table";
            // The table may also have been created just now.
            return Stored::open(place).await?.map(Some).ok_or_else(|| {
                Error::environment(Diagnostic::error("folder_in_use", message).with_help(help))
            });
        }
    }
    Ok(None)
}

/// A rejected run is kept for `history`, outside the chain.
pub(crate) async fn note_rejection(place: &Place, told: &Told) -> Result<()> {
    let path = Path::from(format!("{FOLDER}/rejected/{}.json", told.run_id));
    place.store.put(&path, record::encode(told)?.into()).await?;
    Ok(())
}

pub(crate) async fn rejections(place: &Place) -> Result<Vec<Told>> {
    let objects: Vec<_> =
        place.store.list(Some(&Path::from(format!("{FOLDER}/rejected")))).try_collect().await?;
    let mut runs = Vec::new();
    for object in objects.iter().filter(|object| object.location.extension() == Some("json")) {
        runs.push(read(place, &object.location).await?);
    }
    Ok(runs)
}

/// The records that landed, newest first, down to the first for which `enough` holds.
pub(crate) async fn chain(stored: &Stored, enough: impl Fn(&Record) -> bool) -> Result<Vec<Record>> {
    let mut next = stored.marker(APPLICATION).await?.map(name);
    let mut records: Vec<Record> = Vec::new();
    while let Some(id) = next {
        let path = record_path(&id);
        let record: Record = read(&stored.place, &path).await?;
        if record.id != id || records.last().is_some_and(|child| child.sequence != record.sequence + 1) {
            return Err(damaged(&stored.place, &path, &"it does not follow from the record after it"));
        }
        next = record.parent.clone().filter(|_| !enough(&record));
        records.push(record);
    }
    Ok(records)
}

pub(crate) fn record_path(id: &str) -> Path {
    Path::from(format!("{FOLDER}/runs/{id}.json"))
}

fn name(id: i64) -> String {
    format!("{id:016x}")
}

async fn read<T: serde::de::DeserializeOwned>(place: &Place, path: &Path) -> Result<T> {
    let bytes = fetch(place, path).await?;
    record::decode(&bytes).map_err(|fault| match fault {
        record::Unreadable::Damaged(cause) => damaged(place, path, &cause),
        record::Unreadable::Newer(version) => {
            let message =
                format!("this run record has format version {version}, which a newer Ingestia wrote");
            let file = place.folder.join(path.as_ref()).display().to_string();
            Error::environment(
                Diagnostic::error("newer_format", message).in_file(file).with_help("upgrade Ingestia"),
            )
        }
    })
}

async fn fetch(place: &Place, path: &Path) -> Result<bytes::Bytes> {
    match place.store.get(path).await {
        Err(object_store::Error::NotFound { .. }) => Err(damaged(place, path, &"it is missing")),
        found => Ok(found?.bytes().await?),
    }
}

/// Never taken for "nothing loaded", which would load every file again.
fn damaged(place: &Place, path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::environment(
        Diagnostic::error(
            "damaged_record",
            format!("the record of what this table has loaded is damaged: {cause}"),
        )
        .in_file(place.folder.join(path.as_ref()).display().to_string())
        .with_help(format!(
            "restore the table's {FOLDER} folder from a backup; it must be copied along with the table"
        )),
    )
}
