//! Tombstones: deleted keys and the versions that deleted them, which keep an older row from bringing a key back.
//!
//! They are stored as Parquet files beside the run records, where no vacuum deletes them. Only a digest of each key is
//! stored, because a key may be sensitive.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, make_comparator, new_empty_array};
use arrow::compute::{SortOptions, concat, filter};
use arrow::datatypes::DataType as Arrow;
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::types::DataType;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::digest::Digest;
use super::{FOLDER, damaged, fetch};
use crate::delta::{Staging, TableStore};

/// At this many files, the next run that deletes keys compacts the files into one.
const MAX_FILES: usize = 16;

/// A table's tombstones in memory, indexed by key digest.
pub struct Tombstones {
    pub files: Vec<String>,
    keys: Vec<Digest>,
    pub versions: ArrayRef,
    by_key: HashMap<Digest, Vec<u32>, foldhash::fast::RandomState>,
}

impl Tombstones {
    pub fn none() -> Self {
        Self {
            files: Vec::new(),
            keys: Vec::new(),
            versions: new_empty_array(&Arrow::Null),
            by_key: HashMap::default(),
        }
    }

    /// Reads tombstone files. The versions are cast to the current type of the version column.
    pub async fn load(store: &TableStore, files: &[String], version_type: &DataType) -> Result<Self> {
        let mut keys = Vec::new();
        let mut versions = vec![new_empty_array(&to_arrow(version_type))];
        for path in files.iter().map(|file| Path::from(file.as_str())) {
            let reader = ParquetRecordBatchReaderBuilder::try_new(fetch(store, &path).await?)
                .and_then(|builder| builder.build());
            for batch in reader.map_err(|error| damaged(store, &path, &error))? {
                let batch = batch.map_err(|error| damaged(store, &path, &error))?;
                let (Some(hashes), Some(version)) =
                    (batch.column(0).as_fixed_size_binary_opt(), batch.columns().get(1))
                else {
                    return Err(damaged(store, &path, &"it holds no tombstones"));
                };
                keys.extend(hashes.value_data().as_chunks::<16>().0);
                let (version, cast_errors) = ingestia_common::cast::array(version, version_type)?;
                if !cast_errors.is_empty() {
                    let message = format!(
                        "the versions of {} deleted keys do not fit {version_type}",
                        cast_errors.len()
                    );
                    let help = "give the delta_column a type that holds them";
                    return Err(Error::rejected(
                        Diagnostic::error(Code::StoredRows, message).with_help(help),
                    ));
                }
                versions.push(version);
            }
        }
        let versions = concat(&versions.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Self::new(files.to_vec(), keys, versions))
    }

    fn new(files: Vec<String>, keys: Vec<Digest>, versions: ArrayRef) -> Self {
        let mut by_key = HashMap::<_, Vec<_>, _>::default();
        keys.iter().enumerate().for_each(|(at, key)| by_key.entry(*key).or_default().push(at as u32));
        Self { files, keys, versions, by_key }
    }

    /// Drops one equal tombstone for each tombstone in `other`. If any is dropped, the rest are in no file until
    /// [`Self::store`] is called.
    pub fn without(self, other: &Self) -> Result<Self> {
        self.drop_equal(other, 1)
    }

    /// As [`Self::without`], but drops all equal tombstones.
    pub fn without_all(self, other: &Self) -> Result<Self> {
        self.drop_equal(other, usize::MAX)
    }

    fn drop_equal(self, other: &Self, copies: usize) -> Result<Self> {
        if self.is_empty() || other.is_empty() {
            return Ok(self);
        }
        let compare = make_comparator(&self.versions, &other.versions, SortOptions::default())?;
        let mut stays = vec![true; self.keys.len()];
        for (theirs, key) in other.keys.iter().enumerate() {
            let own = self.of(key).iter().map(|&own| own as usize);
            let equal = own.filter(|&own| compare(own, theirs).is_eq());
            equal.filter(|&own| std::mem::replace(&mut stays[own], false)).take(copies).for_each(drop);
        }
        if !stays.contains(&false) {
            return Ok(self);
        }
        let keys = self.keys.iter().zip(&stays).filter(|(_, stays)| **stays).map(|(key, _)| *key).collect();
        Ok(Self::new(Vec::new(), keys, filter(&self.versions, &stays.into())?))
    }

    /// Returns the files that contain these tombstones, after writing one if there is none.
    pub async fn store(&self, store: &TableStore, staging: &Staging) -> Result<Vec<String>> {
        if self.files.is_empty() {
            Self::none().extend(store, staging, &self.keys, &self.versions).await
        } else {
            Ok(self.files.clone())
        }
    }

    pub fn keys(&self) -> &[Digest] {
        &self.keys
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Returns the indices in `versions` of a key's tombstones.
    pub fn of(&self, key: &Digest) -> &[u32] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// Whether any of the given tombstones is missing from this set.
    pub fn lacks_any(&self, keys: &[Digest], versions: &ArrayRef) -> Result<bool> {
        if self.is_empty() || keys.is_empty() {
            return Ok(!keys.is_empty());
        }
        let compare = make_comparator(&self.versions, versions, SortOptions::default())?;
        let has = |(at, key)| self.of(key).iter().any(|&own| compare(own as usize, at).is_eq());
        Ok(!keys.iter().enumerate().all(has))
    }

    /// Stores more tombstones, and returns all the files that are then in force.
    pub async fn extend(
        &self,
        store: &TableStore,
        staging: &Staging,
        keys: &[Digest],
        versions: &ArrayRef,
    ) -> Result<Vec<String>> {
        if keys.is_empty() {
            return Ok(self.files.clone());
        }
        let (mut files, keys, versions) = if self.files.len() < MAX_FILES {
            (self.files.clone(), keys.to_vec(), versions.clone())
        } else {
            (Vec::new(), [&self.keys, keys].concat(), concat(&[&self.versions, versions])?)
        };
        let keys: ArrayRef = Arc::new(FixedSizeBinaryArray::try_from_iter(keys.iter())?);
        let batch = RecordBatch::try_from_iter([("key_hash", keys), ("version", versions)])?;
        let bytes = ArrowWriter::try_new(Vec::new(), batch.schema(), None)
            .and_then(|mut writer| writer.write(&batch).and_then(|()| writer.into_inner()))
            .map_err(Error::internal)?;
        let path = Path::from(format!("{FOLDER}/tombstones/{}.parquet", uuid::Uuid::new_v4().simple()));
        staging.register(store, &path);
        store.object_store.put(&path, bytes.into()).await?;
        files.push(path.to_string());
        Ok(files)
    }
}
