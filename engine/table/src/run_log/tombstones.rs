//! Tombstones: deleted keys and the versions that deleted them, which keep an older row from bringing a key back.
//!
//! They are stored as Parquet files beside the run records, where no vacuum deletes them. Only a digest of each key is
//! stored, because a key may be sensitive.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, RecordBatch, UInt32Array, make_comparator,
    new_empty_array,
};
use arrow::compute::{SortOptions, concat, filter, take};
use arrow::datatypes::DataType as Arrow;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::types::DataType;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parquet::arrow::{ArrowWriter, ParquetRecordBatchStreamBuilder};

use super::digest::Digest;
use super::{FOLDER, damaged};
use crate::delta::{RangeReader, Staging, TableStore, Upload};

/// At this many files, the next run that deletes keys compacts the files into one.
const MAX_FILES: usize = 16;

/// The files are read and written this many tombstones at a time.
const ROW_GROUP_ROWS: usize = 1 << 16;

/// The files that hold a table's tombstones.
#[derive(Clone)]
pub struct TombstoneFiles {
    pub paths: Vec<String>,
    /// The current type of the version column, to which the versions are cast.
    version_type: DataType,
}

impl Default for TombstoneFiles {
    fn default() -> Self {
        Self::new(&[], &DataType::BigInt)
    }
}

impl TombstoneFiles {
    pub fn new(paths: &[String], version_type: &DataType) -> Self {
        Self { paths: paths.to_vec(), version_type: version_type.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Reads the tombstones of the keys that `is_wanted` accepts.
    pub async fn read(&self, store: &TableStore, is_wanted: impl Fn(&Digest) -> bool) -> Result<Tombstones> {
        if self.is_empty() {
            return Ok(Tombstones::none());
        }
        let mut keys = Vec::new();
        let mut versions = vec![new_empty_array(&to_arrow(&self.version_type))];
        let mut batches = self.batches(store);
        while let Some((own_keys, own_versions)) = batches.try_next().await? {
            let wanted = BooleanArray::from(Vec::from_iter(own_keys.iter().map(&is_wanted)));
            keys.extend(wanted.values().set_indices().map(|at| own_keys[at]));
            versions.push(filter(&own_versions, &wanted)?);
        }
        let versions = concat(&Vec::from_iter(versions.iter().map(AsRef::as_ref)))?;
        let mut order = Vec::from_iter(0..keys.len() as u32);
        order.sort_unstable_by_key(|&at| u128::from_be_bytes(keys[at as usize]));
        keys.sort_unstable_by_key(|key| u128::from_be_bytes(*key));
        Ok(Tombstones {
            files: self.paths.clone(),
            keys,
            versions: take(&versions, &UInt32Array::from(order), None)?,
        })
    }

    fn batches<'a>(&'a self, store: &'a TableStore) -> BoxStream<'a, Result<(Vec<Digest>, ArrayRef)>> {
        Box::pin(async_stream::try_stream! {
            for path in self.paths.iter().map(|path| Path::from(path.as_str())) {
                let size = match store.object_store.head(&path).await {
                    Err(error @ object_store::Error::NotFound { .. }) => Err(damaged(store, &path, &error))?,
                    found => found?.size,
                };
                let fault = |error| store.storage_error_in(&error).unwrap_or_else(|| damaged(store, &path, &error));
                let bytes = RangeReader { store: store.object_store.clone(), path: path.clone(), size };
                let builder = ParquetRecordBatchStreamBuilder::new(bytes).await.map_err(fault)?;
                for await batch in builder.with_batch_size(ROW_GROUP_ROWS).build().map_err(fault)? {
                    let batch = batch.map_err(fault)?;
                    let columns = batch.column(0).as_fixed_size_binary_opt().zip(batch.columns().get(1));
                    let (keys, versions) = columns.ok_or_else(|| damaged(store, &path, &"it holds no tombstones"))?;
                    yield (keys.value_data().as_chunks().0.to_vec(), self.cast(versions)?);
                }
            }
        })
    }

    fn cast(&self, versions: &ArrayRef) -> Result<ArrayRef> {
        let (versions, cast_errors) = ingestia_common::cast::array(versions, &self.version_type)?;
        if cast_errors.is_empty() {
            return Ok(versions);
        }
        let message = format!("the versions of some deleted keys do not fit {}", self.version_type);
        let help = "give the delta_column a type that holds them";
        Err(Error::rejected(Diagnostic::error(Code::StoredRows, message).with_help(help)))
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
            return Ok(self.paths.clone());
        }
        let batch = |keys: &[Digest], versions: ArrayRef| {
            let keys: ArrayRef = Arc::new(FixedSizeBinaryArray::try_from_iter(keys.iter())?);
            RecordBatch::try_from_iter_with_nullable([("key_hash", keys, false), ("version", versions, true)])
        };
        let new = batch(keys, versions.clone())?;
        let path = Path::from(format!("{FOLDER}/tombstones/{}.parquet", uuid::Uuid::new_v4().simple()));
        staging.register(store, &path);
        let mut upload = Upload::begin(store, &path).await?;
        let mut writer = ArrowWriter::try_new(Vec::new(), new.schema(), None).map_err(Error::internal)?;
        let compacts = self.paths.len() >= MAX_FILES;
        let mut earlier = self.batches(store);
        while compacts && let Some((keys, versions)) = earlier.try_next().await? {
            writer.write(&batch(&keys, versions)?).and_then(|()| writer.flush()).map_err(Error::internal)?;
            upload.write(vec![std::mem::take(writer.inner_mut()).into()]).await?;
        }
        for start in (0..keys.len()).step_by(ROW_GROUP_ROWS) {
            let rows = new.slice(start, ROW_GROUP_ROWS.min(keys.len() - start));
            writer.write(&rows).and_then(|()| writer.flush()).map_err(Error::internal)?;
        }
        upload.write(vec![writer.into_inner().map_err(Error::internal)?.into()]).await?;
        upload.finish().await?;
        Ok(self.paths.iter().filter(|_| !compacts).cloned().chain([path.to_string()]).collect())
    }
}

/// Tombstones in memory, sorted by key digest.
pub struct Tombstones {
    /// The files that they were read from. Empty once any tombstone is dropped.
    files: Vec<String>,
    keys: Vec<Digest>,
    pub versions: ArrayRef,
}

impl Tombstones {
    pub fn none() -> Self {
        Self { files: Vec::new(), keys: Vec::new(), versions: new_empty_array(&Arrow::Null) }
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
            let equal = self.of(key).filter(|&own| compare(own, theirs).is_eq());
            equal.filter(|&own| std::mem::replace(&mut stays[own], false)).take(copies).for_each(drop);
        }
        if !stays.contains(&false) {
            return Ok(self);
        }
        let keys = self.keys.iter().zip(&stays).filter(|(_, stays)| **stays).map(|(key, _)| *key).collect();
        Ok(Self { files: Vec::new(), keys, versions: filter(&self.versions, &stays.into())? })
    }

    /// Returns the files that contain these tombstones, after writing one if there is none.
    pub async fn store(&self, store: &TableStore, staging: &Staging) -> Result<Vec<String>> {
        if self.files.is_empty() {
            TombstoneFiles::default().extend(store, staging, &self.keys, &self.versions).await
        } else {
            Ok(self.files.clone())
        }
    }

    /// The key of each of `versions`.
    pub fn keys(&self) -> &[Digest] {
        &self.keys
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Returns the indices in `versions` of a key's tombstones.
    pub fn of(&self, key: &Digest) -> Range<usize> {
        let start = self.keys.partition_point(|own| u128::from_be_bytes(*own) < u128::from_be_bytes(*key));
        start..start + self.keys[start..].iter().take_while(|own| *own == key).count()
    }

    /// Whether any of the given tombstones is missing from this set.
    pub fn lacks_any(&self, keys: &[Digest], versions: &ArrayRef) -> Result<bool> {
        if self.is_empty() || keys.is_empty() {
            return Ok(!keys.is_empty());
        }
        let compare = make_comparator(&self.versions, versions, SortOptions::default())?;
        let has = |(at, key)| self.of(key).any(|own| compare(own, at).is_eq());
        Ok(!keys.iter().enumerate().all(has))
    }
}
