//! One file of a source, or something that counts as one.

use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use arrow::array::RecordBatchReader;
use ingestia_core::diagnostic::Diagnostic;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::batches::{DeltaVersion, LakeRows};
use super::bytes::{Pipe, Raw, Stoppable, Stream};
use super::held::HeldRows;
use super::problems::{in_file, unreadable};
use super::{ContentHash, Extraction, limits};
use crate::cloud::{Download, Home, Remote};
use crate::location::Location;
use crate::{Error, Result, Stop};

pub(super) type Batches = Box<dyn RecordBatchReader + Send>;

#[derive(Clone)]
pub(crate) struct SourceFile {
    /// The path from the project's folder, or the full URL when outside.
    pub identity: String,
    pub size: u64,
    /// With the size and the seal, it tells that a file is unchanged. Empty if it is not repeatable.
    pub stamp: String,
    /// On a disk: the inode and the time of its last change, which no copy can preserve.
    pub seal: Option<String>,
    /// In nanoseconds since 1970, where the store tells.
    pub modified: Option<i64>,
    pub(super) origin: Origin,
    /// If it is one sheet of a workbook.
    pub(super) sheet: Option<String>,
    pub(super) content: Arc<OnceLock<ContentHash>>,
    pub(super) stop: Stop,
}

#[derive(Clone)]
pub(super) enum Origin {
    Path(PathBuf),
    Remote(Arc<RemoteFile>),
    Delta(Arc<DeltaVersion>),
    Database(Arc<Extraction>),
    Lake(Arc<LakeRows>),
    /// A named pipe, or else standard input.
    Pipe(Option<PathBuf>),
    /// Rows of a file that wait in quarantine.
    Held(Arc<HeldRows>),
    /// Bytes that the program holds.
    Memory(Arc<[u8]>),
    /// Taken by the scan that reads it.
    Stream(Arc<Mutex<Option<Batches>>>),
}

pub(super) struct RemoteFile {
    pub remote: Remote,
    /// Its key, or its URL's path.
    pub name: String,
    /// Begun before its turn.
    early: Mutex<Option<Download>>,
}

/// A folder named `name=value`. None is NULL.
pub(super) type Folder = (String, Option<String>);

impl SourceFile {
    pub(super) fn new(identity: String, origin: Origin) -> Self {
        Self {
            identity,
            size: 0,
            stamp: String::new(),
            seal: None,
            modified: None,
            origin,
            sheet: None,
            content: Arc::default(),
            stop: Stop::default(),
        }
    }

    /// Reading it fails once a stop is asked for.
    pub fn until(self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self }
    }

    /// Arrow batches as one file. Its content hash is random, so it never counts as a duplicate.
    pub fn stream(identity: String, reader: Box<dyn RecordBatchReader + Send>) -> Self {
        Self::new(identity, Origin::Stream(Arc::new(Mutex::new(Some(reader)))))
    }

    /// These bytes as one file, which is read like a pipe's.
    pub fn in_memory(identity: String, bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, ..Self::new(identity, Origin::Memory(bytes.into())) }
    }

    pub fn in_lake(identity: String, rows: LakeRows) -> Self {
        Self::new(identity, Origin::Lake(Arc::new(rows)))
    }

    pub fn held(identity: String, rows: HeldRows) -> Self {
        Self::new(identity, Origin::Held(Arc::new(rows)))
    }

    pub(super) fn of_sheet(&self, sheet: String) -> Self {
        Self {
            identity: format!("{}#{sheet}", self.identity),
            sheet: Some(sheet),
            content: Arc::default(),
            ..self.clone()
        }
    }

    /// If it is one sheet: the identity of its workbook.
    pub fn workbook(&self) -> Option<&str> {
        self.identity.strip_suffix(self.sheet.as_deref()?)?.strip_suffix('#')
    }

    /// If it is rows from the quarantine: whether their file had all these columns.
    pub fn was_held_with(&self, names: &[String]) -> bool {
        matches!(&self.origin, Origin::Held(rows) if names.iter().all(|name| rows.form.has_type(name)))
    }

    /// Whether it is a stored file, as opposed to a table or a stream.
    pub(super) fn has_bytes(&self) -> bool {
        matches!(self.origin, Origin::Path(_) | Origin::Remote(_))
    }

    /// Whether reading it uses it up.
    pub fn is_stream(&self) -> bool {
        matches!(self.origin, Origin::Pipe(_) | Origin::Stream(_))
    }

    /// Whether it is stored, and so can be hashed before it is read.
    pub fn repeatable(&self) -> bool {
        matches!(self.origin, Origin::Path(_) | Origin::Remote(_) | Origin::Delta(_))
    }

    pub(super) fn pipe(identity: String, path: Option<PathBuf>) -> Self {
        Self::new(identity, Origin::Pipe(path))
    }

    pub(super) fn local(identity: String, path: PathBuf, metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            stamp: stamp(metadata),
            seal: seal(metadata),
            modified: stamp(metadata).parse().ok(),
            ..Self::new(identity, Origin::Path(path))
        }
    }

    pub(super) fn remote(identity: String, name: &str, remote: Remote) -> Self {
        let (size, stamp) = (remote.size, remote.stamp.clone());
        let modified = match &remote.home {
            Home::Object(_, meta) => meta.last_modified.timestamp_nanos_opt(),
            Home::Web(_) => None,
        };
        let file = RemoteFile { remote, name: name.to_owned(), early: Mutex::default() };
        Self { size, stamp, modified, ..Self::new(identity, Origin::Remote(Arc::new(file))) }
    }

    pub fn database(extraction: Extraction) -> Self {
        Self::new(extraction.identity(), Origin::Database(Arc::new(extraction)))
    }

    /// Where it is, if it is a Delta table.
    pub fn delta_folder(&self) -> Option<&Location> {
        if let Origin::Delta(table) = &self.origin { Some(&table.folder) } else { None }
    }

    pub fn extraction(&self) -> Option<&Arc<Extraction>> {
        if let Origin::Database(extraction) = &self.origin { Some(extraction) } else { None }
    }

    /// Starts to fetch a small remote file, whose wait would otherwise be longer than its reading.
    pub(super) fn prefetch(&self) {
        if let Origin::Remote(file) = &self.origin
            && (1..=limits::PART as u64).contains(&self.size)
            && let none @ None = &mut *file.early.lock()
        {
            *none = file.remote.download(0, &self.stop).ok();
        }
    }

    pub(super) fn delta(identity: String, folder: &Location, version: Option<u64>) -> Result<Self> {
        let table = DeltaVersion::open(folder, version).map_err(|error| in_file(error, &identity))?;
        Ok(Self {
            size: table.size,
            stamp: table.stamp.clone(),
            ..Self::new(identity, Origin::Delta(Arc::new(table)))
        })
    }

    /// The bytes of a file or pipe, from their start.
    pub(super) fn bytes(&self) -> Result<Raw> {
        let stop = self.stop.clone();
        let opened = match self.origin.clone() {
            Origin::Path(path) => File::open(path).map(|file| Raw::new(Stoppable(file, stop))),
            Origin::Remote(file) => {
                Ok(Raw::new(file.early.lock().take().map_or_else(|| file.remote.download(0, &stop), Ok)?))
            }
            Origin::Pipe(path) => Pipe::open(move || open_pipe(path), stop).map(Raw::new),
            Origin::Memory(bytes) => Ok(Raw::new(std::io::Cursor::new(bytes))),
            Origin::Delta(_)
            | Origin::Database(_)
            | Origin::Lake(_)
            | Origin::Stream(_)
            | Origin::Held(_) => {
                return Err(Error::internal("batches have no bytes"));
            }
        };
        opened.map_err(unreadable)
    }

    /// The bytes of a file from an offset on, which are not hashed.
    pub(super) fn bytes_from(&self, offset: u64) -> Result<Stream> {
        match &self.origin {
            Origin::Path(path) => {
                let mut file = File::open(path).map_err(unreadable)?;
                file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
                Ok(Box::new(Stoppable(file, self.stop.clone())))
            }
            Origin::Remote(file) => Ok(Box::new(file.remote.download(offset, &self.stop)?)),
            _ => Err(Error::internal("only a file can be read from its middle")),
        }
    }

    /// Whether it is as it was listed. Another machine's seal says nothing here, and is not sent.
    pub(super) fn is(&self, now: &Metadata) -> bool {
        now.len() == self.size && stamp(now) == self.stamp && (self.seal.is_none() || seal(now) == self.seal)
    }

    /// Fails if the file is no longer the one that was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        let Origin::Path(path) = &self.origin else { return Ok(()) };
        let (message, help) = match path.metadata() {
            Ok(now) if self.is(&now) => return Ok(()),
            Ok(_) => ("the file changed while it was read", "run again once its writer has finished"),
            Err(_) => ("the file was moved or deleted while it was read", "run again"),
        };
        Err(Error::environment(
            Diagnostic::error("file_changed", message).in_file(&self.identity).with_help(help),
        ))
    }

    pub(super) fn folders(&self) -> Vec<Folder> {
        match &self.origin {
            Origin::Path(_) | Origin::Remote(_) => folders_of(&self.identity),
            _ => Vec::new(),
        }
    }
}

/// The columns that a file's folders give. They follow the identity, so that it does not matter from which
/// folder the file was found, or where it has moved. Of two with one name, the inner comes first.
pub(crate) fn folders_of(identity: &str) -> Vec<Folder> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), String::from);
    let path = match identity.split_once("://") {
        Some(("file", path)) => percent_decode_str(path).decode_utf8_lossy(),
        Some(("http" | "https", url)) => url.split('?').next().unwrap_or(url).into(),
        _ => identity.into(),
    };
    (path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('=')))
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, value)| {
            (decode(name), (!matches!(value, "" | "__HIVE_DEFAULT_PARTITION__")).then(|| decode(value)))
        })
        .collect()
}

impl fmt::Debug for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceFile").field("identity", &self.identity).finish_non_exhaustive()
    }
}

fn open_pipe(path: Option<PathBuf>) -> io::Result<Stream> {
    Ok(match path {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin()),
    })
}

#[cfg(unix)]
fn seal(metadata: &Metadata) -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    Some(format!("{} {}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

#[cfg(not(unix))]
fn seal(_: &Metadata) -> Option<String> {
    None
}

fn stamp(metadata: &Metadata) -> String {
    match metadata.modified().map(|time| time.duration_since(UNIX_EPOCH)) {
        Ok(Ok(after)) => after.as_nanos().to_string(),
        Ok(Err(before)) => format!("-{}", before.duration().as_nanos()),
        Err(_) => String::new(),
    }
}
