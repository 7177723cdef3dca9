//! One version of a stored table.

use std::collections::HashSet;
use std::time::Duration;

use arrow::array::AsArray;
use chrono::{DateTime, Utc};
use deltalake::kernel::{Add, LogicalFileView, Remove, StorageType};
use deltalake::table::config::TablePropertiesExt;
use deltalake::table::state::DeltaTableState;
use deltalake::{DeltaTable, DeltaTableError};
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_core::types::DataType;
use object_store::ObjectMeta;
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use super::metadata::{Field, TableMetadata};
use super::protocol;
use super::read::SnapshotReader;
use super::storage::{Seen, TableStore, Versions};

#[derive(Clone)]
pub struct Snapshot {
    pub place: TableStore,
    pub(super) state: DeltaTableState,
}

impl Snapshot {
    /// The newest version unless another is pinned, or None if the folder holds no table.
    pub async fn open(place: &TableStore) -> Result<Option<Self>> {
        match &place.storage.versions {
            Versions::Pinned(tables) if let Some(seen) = tables.get(&place.folder) => {
                Self::as_seen(place, seen).await
            }
            Versions::Noted(noted) => {
                let stored = Self::latest(place).await?;
                noted.lock().insert(place.folder.clone(), stored.as_ref().map(Self::seen));
                Ok(stored)
            }
            _ => Self::latest(place).await,
        }
    }

    pub fn seen(&self) -> (String, u64) {
        (self.id().to_owned(), self.version())
    }

    async fn as_seen(place: &TableStore, seen: &Seen) -> Result<Option<Self>> {
        let Some((id, version)) = seen else { return Ok(None) };
        Self::at(place, *version).await?.filter(|stored| stored.id() == id).map(Some).ok_or_else(|| {
            Error::not_shared(format!("version {version} of the table is not at {}", place.folder))
        })
    }

    /// None for the first version, and once log clean-up has taken the one before.
    pub async fn previous(&self) -> Result<Option<Self>> {
        let Some(version) = self.version().checked_sub(1) else { return Ok(None) };
        Self::at(&self.place, version).await
    }

    /// None if the log does not give that version.
    pub async fn at(place: &TableStore, version: u64) -> Result<Option<Self>> {
        let mut table = DeltaTable::new(place.log.clone());
        if let Some(fault) = table.load_version(version).await.err().and_then(|error| place.fault_in(&error))
        {
            return Err(fault);
        }
        let stored = table.state.map(|state| Self { place: place.clone(), state });
        Ok(stored.filter(|stored| stored.version() == version))
    }

    async fn latest(place: &TableStore) -> Result<Option<Self>> {
        let mut table = DeltaTable::new(place.log.clone());
        match table.load().await {
            Ok(()) => Ok(table.state.map(|state| Self { place: place.clone(), state })),
            Err(DeltaTableError::NotATable(_)) => Ok(None),
            Err(error) => Err(protocol::unreadable(place, &error)),
        }
    }

    pub fn version(&self) -> u64 {
        self.state.version()
    }

    pub fn id(&self) -> &str {
        self.state.metadata().id()
    }

    /// Fails, naming the feature, if the table has one that we could not honour in a write.
    pub fn definition(&self) -> Result<TableMetadata> {
        protocol::check_writable(self)?;
        TableMetadata::of(self)
    }

    /// For a table that is only read.
    pub fn described(&self) -> Result<TableMetadata> {
        TableMetadata::of(self)
    }

    /// Its columns, also if it has a type that no run could write.
    pub fn readable_fields(&self) -> Result<Vec<Field>> {
        super::metadata::readable_fields(self)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.state.schema().field(name).is_some()
    }

    /// The live data files, in order of path.
    pub fn files(&self) -> Result<Vec<DataFile>> {
        let mut files: Vec<_> = self
            .state
            .snapshot()
            .try_log_data()?
            .iter()
            .map(|file| DataFile::new(&file, &self.place))
            .collect();
        files.sort_by(|a, b| a.add.path.cmp(&b.add.path));
        Ok(files)
    }

    /// About how many rows it has, as far as the log tells.
    pub fn rows(&self) -> Result<usize> {
        Ok(self.state.snapshot().try_log_data()?.iter().filter_map(|file| file.num_records()).sum())
    }

    /// The number that an application last committed to this table.
    pub async fn marker(&self, application: &str) -> Result<Option<i64>> {
        Ok(self.state.transaction_version(self.place.log.as_ref(), application).await?)
    }

    /// How long a removed file must stay for readers of earlier versions.
    pub fn retention(&self) -> Duration {
        self.state.table_config().deleted_file_retention_duration()
    }

    /// The data files and deletion vectors of this version, as the log names them.
    pub fn paths_in_use(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for file in self.files()? {
            match &file.add.deletion_vector {
                Some(vector) if vector.storage_type == StorageType::AbsolutePath => {
                    paths
                        .push(percent_decode_str(&vector.path_or_inline_dv).decode_utf8_lossy().into_owned());
                }
                _ => paths.extend(file.deletion_vector_path(&self.place)?.map(String::from)),
            }
            paths.push(file.add.path);
        }
        Ok(paths)
    }

    /// The data files that this version knows to have left the table.
    pub async fn removed(&self) -> Result<Vec<Path>> {
        Ok(self.removals().await?.iter().map(|(logged, _)| self.place.path_of(logged)).collect())
    }

    /// Each as the log names it, and when it left in milliseconds.
    pub(super) async fn removals(&self) -> Result<Vec<(String, Option<i64>)>> {
        let removed = self.state.all_tombstones(self.place.log.as_ref());
        Ok(removed.map_ok(|file| (file.path().into_owned(), file.deletion_timestamp())).try_collect().await?)
    }

    /// The data files that left the table at or after a time, as the log names them.
    pub async fn removed_since(&self, time: DateTime<Utc>) -> Result<Vec<String>> {
        let is_recent = |when: Option<i64>| when.is_none_or(|when| when >= time.timestamp_millis());
        let mut paths: Vec<_> = self
            .removals()
            .await?
            .into_iter()
            .filter(|(_, when)| is_recent(*when))
            .map(|(path, _)| path)
            .collect();
        // Checkpoints forget removals older than the table's own retention, but the log's entries have them.
        let is_longer =
            (Utc::now() - time).to_std().is_ok_and(|age| age > self.retention() + Duration::from_secs(60));
        for version in (0..=self.version()).rev().take_while(|_| is_longer) {
            let Some(entry) = self.place.log.read_commit_entry(version).await? else { break };
            for action in
                serde_json::Deserializer::from_slice(&entry).into_iter::<Value>().map_while(Result::ok)
            {
                if let Ok(file) = Remove::deserialize(&action["remove"])
                    && is_recent(file.deletion_timestamp)
                {
                    paths.push(file.path);
                }
            }
        }
        Ok(paths)
    }

    /// The different values of a text column. None is NULL.
    pub async fn distinct_texts(&self, column: &str) -> Result<HashSet<Option<String>>> {
        let view = SnapshotReader::plain(self.clone(), &[Field::new(column, DataType::String)])?;
        let mut found = HashSet::new();
        for file in 0..view.files.len() {
            let mut batches = view.read(file, vec![0]);
            while let Some(rows) = batches.try_next().await? {
                let mut texts: Vec<_> = rows.columns[0].as_string_view().iter().collect();
                texts.dedup();
                found.extend(texts.into_iter().map(|text| text.map(str::to_owned)));
            }
        }
        Ok(found)
    }

    pub(super) fn table(&self) -> DeltaTable {
        let mut table = DeltaTable::new(self.place.log.clone());
        table.state = Some(self.state.clone());
        table
    }
}

/// A Parquet file of a table.
#[derive(Debug, Clone)]
pub struct DataFile {
    pub path: Path,
    pub add: Add,
    /// Its rows, deleted ones included, if the log tells.
    pub(super) records: Option<u64>,
}

impl DataFile {
    fn new(view: &LogicalFileView, place: &TableStore) -> Self {
        #[expect(deprecated, reason = "the only public way to a file's whole entry")]
        let add = view.add_action();
        Self { path: place.path_of(&add.path), records: view.num_records().map(|rows| rows as u64), add }
    }

    /// A file that is written but not yet committed.
    pub fn staged(place: &TableStore, add: &Add) -> Self {
        Self { path: place.path_of(&add.path), add: add.clone(), records: None }
    }

    /// Any Parquet file in the table's folder, with all the rows that it physically has.
    pub fn listed(object: &ObjectMeta) -> Self {
        let add = Add { path: object.location.to_string(), size: object.size as i64, ..Add::default() };
        Self { path: object.location.clone(), add, records: None }
    }

    pub fn size(&self) -> u64 {
        self.add.size.max(0) as u64
    }

    /// Its partition's values, in the order of the table's partition columns.
    pub fn partition(&self, columns: &[String]) -> Vec<Option<String>> {
        columns.iter().map(|name| self.partition_value(name).map(str::to_owned)).collect()
    }

    /// Delta reads an empty partition value as NULL.
    pub fn partition_value(&self, column: &str) -> Option<&str> {
        self.add.partition_values.get(column)?.as_deref().filter(|value| !value.is_empty())
    }

    pub(super) fn removal(&self, data_change: bool, now_millis: i64) -> Remove {
        Remove {
            path: self.add.path.clone(),
            data_change,
            deletion_timestamp: Some(now_millis),
            extended_file_metadata: Some(true),
            partition_values: Some(self.add.partition_values.clone()),
            size: Some(self.add.size),
            deletion_vector: self.add.deletion_vector.clone(),
            ..Remove::default()
        }
    }
}
