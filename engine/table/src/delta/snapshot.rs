//! A snapshot of a Delta table, and its data files.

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
use super::storage::{TableStore, TableVersion, Versions};

/// The state of a Delta table at one version.
#[derive(Clone)]
pub struct Snapshot {
    pub store: TableStore,
    pub(super) state: DeltaTableState,
}

impl Snapshot {
    /// Opens the latest version, or the pinned version if there is one. Returns `None` if the folder holds no table.
    pub async fn open(store: &TableStore) -> Result<Option<Self>> {
        match &store.storage.versions {
            Versions::Pinned(tables) if let Some(pinned) = tables.get(&store.folder) => {
                Self::open_pinned(store, pinned).await
            }
            Versions::Recorded(recorded) => {
                let snapshot = Self::latest(store).await?;
                recorded.lock().insert(store.folder.clone(), snapshot.as_ref().map(Self::id_and_version));
                Ok(snapshot)
            }
            _ => Self::latest(store).await,
        }
    }

    pub fn id_and_version(&self) -> (String, u64) {
        (self.id().to_owned(), self.version())
    }

    async fn open_pinned(store: &TableStore, pinned: &TableVersion) -> Result<Option<Self>> {
        let Some((id, version)) = pinned else { return Ok(None) };
        Self::at(store, *version).await?.filter(|snapshot| snapshot.id() == id).map(Some).ok_or_else(|| {
            Error::not_shared(format!("version {version} of the table is not at {}", store.folder))
        })
    }

    /// Opens the previous version. Returns `None` at version 0, or if log clean-up has deleted the previous version.
    pub async fn previous(&self) -> Result<Option<Self>> {
        let Some(version) = self.version().checked_sub(1) else { return Ok(None) };
        Self::at(&self.store, version).await
    }

    /// Opens the given version. Returns `None` if the log cannot provide it.
    pub async fn at(store: &TableStore, version: u64) -> Result<Option<Self>> {
        let mut table = DeltaTable::new(store.log.clone());
        if let Some(storage_error) =
            table.load_version(version).await.err().and_then(|error| store.storage_error_in(&error))
        {
            return Err(storage_error);
        }
        let snapshot = table.state.map(|state| Self { store: store.clone(), state });
        Ok(snapshot.filter(|snapshot| snapshot.version() == version))
    }

    async fn latest(store: &TableStore) -> Result<Option<Self>> {
        if store.is_known_absent() {
            return Ok(None);
        }
        let mut table = DeltaTable::new(store.log.clone());
        let loaded = match &store.cache {
            Some(cache) => {
                cache.with_listing(table.load()).await.unwrap_or_else(|error| Some(Err(error.into())))
            }
            None => Some(table.load().await),
        };
        store.note_absent(loaded.is_none());
        let Some(loaded) = loaded else { return Ok(None) };
        match loaded {
            Ok(()) => Ok(table.state.map(|state| Self { store: store.clone(), state })),
            Err(DeltaTableError::NotATable(_)) => Ok(None),
            Err(error) => Err(protocol::unreadable(store, &error)),
        }
    }

    pub fn version(&self) -> u64 {
        self.state.version()
    }

    pub fn id(&self) -> &str {
        self.state.metadata().id()
    }

    /// Returns the metadata for a writer. Fails, naming the feature, if the table has one that Ingestia cannot write.
    pub fn writable_metadata(&self) -> Result<TableMetadata> {
        protocol::check_writable(self)?;
        TableMetadata::of(self)
    }

    /// Returns the metadata without checking that the table is writable.
    pub fn metadata(&self) -> Result<TableMetadata> {
        TableMetadata::of(self)
    }

    /// Returns the columns for a reader, even if one has a type that no run could write.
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
            .map(|file| DataFile::new(&file, &self.store))
            .collect();
        files.sort_by(|a, b| a.add.path.cmp(&b.add.path));
        Ok(files)
    }

    /// Estimates the row count from the statistics in the log.
    pub fn rows(&self) -> Result<usize> {
        Ok(self.state.snapshot().try_log_data()?.iter().filter_map(|file| file.num_records()).sum())
    }

    /// Returns the version in an application's last `txn` action.
    pub async fn transaction_version(&self, application: &str) -> Result<Option<i64>> {
        Ok(self.state.transaction_version(self.store.log.as_ref(), application).await?)
    }

    /// How long a removed file must stay for readers of earlier versions.
    pub fn retention(&self) -> Duration {
        self.state.table_config().deleted_file_retention_duration()
    }

    /// Returns the logged paths of this version's data files and deletion vectors.
    pub fn paths_in_use(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for file in self.files()? {
            paths.extend(file.logged_vector(&self.store)?);
            paths.push(file.add.path);
        }
        Ok(paths)
    }

    /// Returns the data files for which this version still has a remove action.
    pub async fn removed(&self) -> Result<Vec<Path>> {
        Ok(self.removals().await?.iter().map(|(logged, _)| self.store.path_of(logged)).collect())
    }

    /// Returns the logged path of each removed file, with its deletion timestamp in milliseconds.
    pub(super) async fn removals(&self) -> Result<Vec<(String, Option<i64>)>> {
        let removed = self.state.all_tombstones(self.store.log.as_ref());
        Ok(removed.map_ok(|file| (file.path().into_owned(), file.deletion_timestamp())).try_collect().await?)
    }

    /// Returns the logged paths of the data files that were removed at or after `time`.
    pub async fn removed_since(&self, time: DateTime<Utc>) -> Result<Vec<String>> {
        let is_recent = |when: Option<i64>| when.is_none_or(|when| when >= time.timestamp_millis());
        let mut paths: Vec<_> = self
            .removals()
            .await?
            .into_iter()
            .filter(|(_, when)| is_recent(*when))
            .map(|(path, _)| path)
            .collect();
        // Checkpoints drop the remove actions that are older than the table's retention, but log entries keep them.
        let is_longer =
            (Utc::now() - time).to_std().is_ok_and(|age| age > self.retention() + Duration::from_secs(60));
        for version in (0..=self.version()).rev().take_while(|_| is_longer) {
            let Some(entry) = self.store.log.read_commit_entry(version).await? else { break };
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

    /// Returns the deletion vector files that a commit replaced at or after `time`. Returns `None` if the log does not go
    /// back that far. Only log entries name them: checkpoints may not.
    pub async fn vectors_removed_since(&self, time: DateTime<Utc>) -> Result<Option<Vec<String>>> {
        let mut paths = Vec::new();
        for version in (0..=self.version()).rev() {
            let Some(entry) = self.store.log.read_commit_entry(version).await? else { return Ok(None) };
            let mut is_earlier = false;
            for action in
                serde_json::Deserializer::from_slice(&entry).into_iter::<Value>().map_while(Result::ok)
            {
                is_earlier |=
                    action["commitInfo"]["timestamp"].as_i64().is_some_and(|at| at < time.timestamp_millis());
                if let Ok(file) = Remove::deserialize(&action["remove"])
                    && file.deletion_timestamp.is_none_or(|at| at >= time.timestamp_millis())
                {
                    let add = Add { deletion_vector: file.deletion_vector, ..Add::default() };
                    paths.extend(DataFile::staged(&self.store, &add).logged_vector(&self.store)?);
                }
            }
            if is_earlier {
                break;
            }
        }
        Ok(Some(paths))
    }

    /// Returns the distinct values of a string column. `None` is NULL.
    pub async fn distinct_texts(&self, column: &str) -> Result<HashSet<Option<String>>> {
        let reader = SnapshotReader::plain(self.clone(), &[Field::new(column, DataType::String)])?;
        let mut found = HashSet::new();
        for file in 0..reader.files.len() {
            let mut batches = reader.read(file, vec![0]);
            while let Some(rows) = batches.try_next().await? {
                let mut texts: Vec<_> = rows.columns[0].as_string_view().iter().collect();
                texts.dedup();
                found.extend(texts.into_iter().map(|text| text.map(str::to_owned)));
            }
        }
        Ok(found)
    }

    pub(super) fn table(&self) -> DeltaTable {
        let mut table = DeltaTable::new(self.store.log.clone());
        table.state = Some(self.state.clone());
        table
    }
}

/// A Parquet file of a table.
#[derive(Debug, Clone)]
pub struct DataFile {
    pub path: Path,
    pub add: Add,
    /// The physical row count, including deleted rows, if the log records it.
    pub records: Option<u64>,
}

impl DataFile {
    fn new(view: &LogicalFileView, store: &TableStore) -> Self {
        #[expect(deprecated, reason = "the only public way to a file's whole entry")]
        let add = view.add_action();
        Self { path: store.path_of(&add.path), records: view.num_records().map(|rows| rows as u64), add }
    }

    /// A file that is written but not yet committed.
    pub fn staged(store: &TableStore, add: &Add) -> Self {
        Self { path: store.path_of(&add.path), add: add.clone(), records: None }
    }

    /// Wraps any Parquet file in the table's folder. It has no deletion vector, so all its physical rows are read.
    pub fn listed(object: &ObjectMeta) -> Self {
        let add = Add { path: object.location.to_string(), size: object.size as i64, ..Add::default() };
        Self { path: object.location.clone(), add, records: None }
    }

    pub fn size(&self) -> u64 {
        self.add.size.max(0) as u64
    }

    /// Returns the file's partition values, in the order of `columns`.
    pub fn partition(&self, columns: &[String]) -> Vec<Option<String>> {
        columns.iter().map(|name| self.partition_value(name).map(str::to_owned)).collect()
    }

    /// Delta reads an empty partition value as NULL.
    pub fn partition_value(&self, column: &str) -> Option<&str> {
        self.add.partition_values.get(column)?.as_deref().filter(|value| !value.is_empty())
    }

    /// Returns the logged path of the file's deletion vector, unless that is inline.
    fn logged_vector(&self, store: &TableStore) -> Result<Option<String>> {
        Ok(match &self.add.deletion_vector {
            Some(vector) if vector.storage_type == StorageType::AbsolutePath => {
                Some(percent_decode_str(&vector.path_or_inline_dv).decode_utf8_lossy().into_owned())
            }
            _ => self.deletion_vector_path(store)?.map(String::from),
        })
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
