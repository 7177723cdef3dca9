//! Deleted keys and the versions that deleted them, so that an older row never brings one back.
//!
//! They are Parquet files beside the run records, out of reach of any vacuum. Only a hash of each
//! key is kept, since a key may be sensitive.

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

/// With this many files, the next run that deletes folds them into one.
const MOST_FILES: usize = 16;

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

    /// The versions come in today's type of the version column, whatever it was when they were written.
    pub async fn load(place: &TableStore, files: &[String], version_type: &DataType) -> Result<Self> {
        let (mut keys, mut versions) = (Vec::new(), vec![new_empty_array(&to_arrow(version_type))]);
        for path in files.iter().map(|file| Path::from(file.as_str())) {
            let reader = ParquetRecordBatchReaderBuilder::try_new(fetch(place, &path).await?)
                .and_then(|builder| builder.build());
            for batch in reader.map_err(|error| damaged(place, &path, &error))? {
                let batch = batch.map_err(|error| damaged(place, &path, &error))?;
                let (Some(hashes), Some(version)) =
                    (batch.column(0).as_fixed_size_binary_opt(), batch.columns().get(1))
                else {
                    return Err(damaged(place, &path, &"it holds no tombstones"));
                };
                keys.extend(hashes.value_data().as_chunks::<16>().0);
                let (version, misfits) = ingestia_common::cast::array(version, version_type)?;
                if !misfits.is_empty() {
                    let message =
                        format!("the versions of {} deleted keys do not fit {version_type}", misfits.len());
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

    /// Drops one tombstone for each of the other's. If any goes, the rest are in no file until [`Self::store`].
    pub fn without(self, other: &Self) -> Result<Self> {
        self.drop_equal(other, 1)
    }

    /// As [`Self::without`], but also drops every repeat.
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

    /// Gives the files that hold these tombstones, and writes one if there is none.
    pub async fn store(&self, place: &TableStore, staging: &Staging) -> Result<Vec<String>> {
        match self.files.is_empty() {
            true => Self::none().extend(place, staging, &self.keys, &self.versions).await,
            false => Ok(self.files.clone()),
        }
    }

    pub fn keys(&self) -> &[Digest] {
        &self.keys
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The places in `versions` of a key's deletes.
    pub fn of(&self, key: &Digest) -> &[u32] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// Whether any of these tombstones is not among them yet.
    pub fn lacks_any(&self, keys: &[Digest], versions: &ArrayRef) -> Result<bool> {
        if self.is_empty() || keys.is_empty() {
            return Ok(!keys.is_empty());
        }
        let compare = make_comparator(&self.versions, versions, SortOptions::default())?;
        let has = |(at, key)| self.of(key).iter().any(|&own| compare(own as usize, at).is_eq());
        Ok(!keys.iter().enumerate().all(has))
    }

    /// Stores more tombstones, and gives all the files that are then in force.
    pub async fn extend(
        &self,
        place: &TableStore,
        staging: &Staging,
        keys: &[Digest],
        versions: &ArrayRef,
    ) -> Result<Vec<String>> {
        if keys.is_empty() {
            return Ok(self.files.clone());
        }
        let (mut files, keys, versions) = match self.files.len() < MOST_FILES {
            true => (self.files.clone(), keys.to_vec(), versions.clone()),
            false => (Vec::new(), [&self.keys, keys].concat(), concat(&[&self.versions, versions])?),
        };
        let keys: ArrayRef = Arc::new(FixedSizeBinaryArray::try_from_iter(keys.iter())?);
        let batch = RecordBatch::try_from_iter([("key_hash", keys), ("version", versions)])?;
        let bytes = ArrowWriter::try_new(Vec::new(), batch.schema(), None)
            .and_then(|mut writer| writer.write(&batch).and_then(|()| writer.into_inner()))
            .map_err(Error::internal)?;
        let path = Path::from(format!("{FOLDER}/tombstones/{}.parquet", uuid::Uuid::new_v4().simple()));
        staging.note(place, &path);
        place.store.put(&path, bytes.into()).await?;
        files.push(path.to_string());
        Ok(files)
    }
}
