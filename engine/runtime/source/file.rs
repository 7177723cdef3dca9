//! One file of a source, or something that counts as one.

use std::fmt;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow::array::RecordBatchReader;
use ingestia_core::diagnostic::Diagnostic;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::batches::DeltaVersion;
use super::bytes::Raw;
use super::problems::{in_file, unreadable};
use crate::{Error, Result};

pub(super) type Batches = Box<dyn RecordBatchReader + Send>;

#[derive(Clone)]
pub(crate) struct SourceFile {
    /// The path from the project's folder, or the full URL when outside.
    pub identity: String,
    pub size: u64,
    /// With the size, it tells that a file is unchanged. Empty if it is not repeatable.
    pub stamp: String,
    pub(super) origin: Origin,
}

#[derive(Clone)]
pub(super) enum Origin {
    Path(PathBuf),
    Delta(Arc<DeltaVersion>),
    /// A named pipe, or else standard input.
    Pipe(Option<PathBuf>),
    /// Taken by the scan that reads it.
    Stream(Arc<Mutex<Option<Batches>>>),
}

/// A folder named `name=value`. None is NULL.
pub(super) type Folder = (String, Option<String>);

impl SourceFile {
    /// Arrow batches as one file. Its content hash is random, so it never counts as a duplicate.
    pub fn stream(identity: String, reader: Box<dyn RecordBatchReader + Send>) -> Self {
        Self {
            identity,
            size: 0,
            stamp: String::new(),
            origin: Origin::Stream(Arc::new(Mutex::new(Some(reader)))),
        }
    }

    /// Whether it can be read more than once.
    pub fn repeatable(&self) -> bool {
        matches!(self.origin, Origin::Path(_) | Origin::Delta(_))
    }

    pub(super) fn pipe(identity: String, path: Option<PathBuf>) -> Self {
        Self { identity, size: 0, stamp: String::new(), origin: Origin::Pipe(path) }
    }

    pub(super) fn local(identity: String, path: PathBuf, metadata: &Metadata) -> Self {
        Self { identity, size: metadata.len(), stamp: stamp(metadata), origin: Origin::Path(path) }
    }

    pub(super) fn delta(identity: String, folder: &Path) -> Result<Self> {
        let table = DeltaVersion::latest(folder).map_err(|error| in_file(error, &identity))?;
        Ok(Self {
            identity,
            size: table.size,
            stamp: table.stamp.clone(),
            origin: Origin::Delta(Arc::new(table)),
        })
    }

    /// Fails if the file is no longer the one that was listed.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let Origin::Path(path) = &self.origin else { return Ok(()) };
        if path.metadata().is_ok_and(|now| now.len() == self.size && stamp(&now) == self.stamp) {
            return Ok(());
        }
        let fault = Diagnostic::error("file_changed", "the file changed while it was read");
        Err(Error::environment(
            fault.in_file(&self.identity).with_help("run again once its writer has finished"),
        ))
    }

    /// The columns that its folders give. They follow the identity, so that it does not matter from
    /// which folder the file was found. Of two with one name, the inner comes first.
    pub(super) fn folders(&self) -> Vec<Folder> {
        let Origin::Path(path) = &self.origin else { return Vec::new() };
        let decode =
            |text: &str| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), String::from);
        let folders = path.iter().rev().take(self.identity.split('/').count()).skip(1);
        (folders.filter_map(|folder| folder.to_str()?.split_once('=')))
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, value)| {
                (decode(name), (!matches!(value, "" | "__HIVE_DEFAULT_PARTITION__")).then(|| decode(value)))
            })
            .collect()
    }
}

impl fmt::Debug for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceFile").field("identity", &self.identity).finish_non_exhaustive()
    }
}

/// The XXH3-128 of the file's bytes as they are stored, which is also what a scan of it gives.
pub(crate) fn content_hash(file: &SourceFile) -> Result<String> {
    match &file.origin {
        Origin::Path(path) => {
            let hash = File::open(path).map_err(unreadable).and_then(|opened| Raw::new(opened).finish());
            file.check_unchanged()?;
            hash.map_err(|error| in_file(error, &file.identity))
        }
        Origin::Delta(table) => Ok(table.content_hash()),
        Origin::Pipe(_) | Origin::Stream(_) => Err(Error::internal("a stream is hashed only as it is read")),
    }
}

fn stamp(metadata: &Metadata) -> String {
    match metadata.modified().map(|time| time.duration_since(UNIX_EPOCH)) {
        Ok(Ok(after)) => after.as_nanos().to_string(),
        Ok(Err(before)) => format!("-{}", before.duration().as_nanos()),
        Err(_) => String::new(),
    }
}
