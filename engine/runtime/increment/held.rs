//! The rows of a database that went to quarantine, so that reading them again does not hold them twice.
//!
//! Files beside the run records list 16 bytes of hash for each, since a key may be sensitive.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};

use crate::error::Result;
use crate::job::Job;
use crate::keys::{KeySet, Known};
use crate::lake::{Place, Staging};
use crate::ledger::{Digest, FOLDER, damaged, digests, fetch};
use crate::source::Chunk;

/// With this many files, the next run that holds a row folds them into one.
const MOST_FILES: usize = 16;

pub(super) struct Held {
    files: Vec<String>,
    earlier: Known,
    new: Mutex<Vec<u8>>,
}

impl Held {
    pub async fn load(place: &Place, files: &[String], bytes: usize) -> Result<Self> {
        let mut earlier = KeySet::new(bytes);
        for path in files.iter().map(|file| Path::from(file.as_str())) {
            let bytes = fetch(place, &path).await?;
            let (hashes @ [_, ..], []) = bytes.as_chunks::<16>() else {
                return Err(damaged(place, &path, &"it is cut short"));
            };
            hashes.iter().try_for_each(|hash| earlier.insert(hash))?;
        }
        Ok(Self { files: files.to_vec(), earlier: earlier.finish()?, new: Mutex::default() })
    }

    pub fn among(&self, job: &Job, version: usize, chunk: &Chunk) -> Result<BooleanBuffer> {
        if self.files.is_empty() {
            return Ok(BooleanBuffer::new_unset(chunk.len()));
        }
        let (mut finder, columns) = (self.earlier.finder(), [&job.key[..], &[version]].concat());
        let mut hash = hasher(chunk, &columns);
        (0..chunk.len()).map(|row| finder.finds(&hash(row)?)).collect()
    }

    pub fn add(
        &self,
        job: &Job,
        version: usize,
        chunk: &Chunk,
        rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let columns = [&job.key[..], &[version]].concat();
        let hashes = rows.map(hasher(chunk, &columns)).collect::<Result<Vec<_>>>()?;
        self.new.lock().extend(hashes.as_flattened());
        Ok(())
    }

    /// Gives all the files that are then in force.
    pub async fn store(&self, place: &Place, staging: &Staging) -> Result<Vec<String>> {
        let (mut files, mut bytes) = (self.files.clone(), std::mem::take(&mut *self.new.lock()));
        if bytes.is_empty() {
            return Ok(files);
        }
        if files.len() >= MOST_FILES {
            for file in std::mem::take(&mut files) {
                bytes.extend(fetch(place, &Path::from(file)).await?);
            }
        }
        let path = Path::from(format!("{FOLDER}/held/{}.keys", uuid::Uuid::new_v4().simple()));
        staging.note(place, &path);
        place.store.put(&path, bytes.into()).await?;
        files.push(path.to_string());
        Ok(files)
    }
}

/// `columns` are the key's and then the version. A row whose key cannot be read is known by all that it holds.
fn hasher<'a>(chunk: &'a Chunk, columns: &'a [usize]) -> impl FnMut(usize) -> Result<Digest> + 'a {
    let (key, version) = columns.split_at(columns.len() - 1);
    let (mut with_version, mut without) = (digests(&chunk.columns, columns), digests(&chunk.columns, key));
    move |row| {
        let has = |columns: &[usize]| columns.iter().all(|&at| chunk.columns[at].is_valid(row));
        match (has(key), has(version)) {
            (true, true) => with_version(row),
            (true, false) => without(row),
            (false, _) => {
                let hash = Sha256::digest(chunk.original.json(row));
                Ok(std::array::from_fn(|at| hash[at]))
            }
        }
    }
}
