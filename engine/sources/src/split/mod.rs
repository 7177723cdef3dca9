//! Splits: the inputs of a scan.
//!
//! A [`SourceFile`] is a real file, or a [`BatchSource`] that is treated as one, such as a table version or a database
//! extract. [`open_split`] opens either kind, and returns a [`Content`] that tracks progress and the content hash.

mod checksum;
mod content;
mod open;
mod sheets;
mod unpack;

use std::any::Any;
use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::cloud::{Download, RemoteFile, RemoteSource};
use ingestia_table::run_log::ContentHash;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

pub use self::checksum::Checksum;
pub use self::open::{Content, open_split};
pub use self::sheets::split_by_sheet;
pub use self::unpack::is_ignored_name;
use crate::bytes::{HashingReader, Pipe, StoppableReader, Stream};
use crate::errors::unreadable;
use crate::limits;
use crate::reader::{Folder, OpenFile, ReadOptions};

/// One input of a run, with the metadata that detects whether it has changed.
#[derive(Clone)]
pub struct SourceFile {
    /// The path relative to the project's folder, or the full URL of a file outside it.
    pub identity: String,
    pub size: u64,
    /// A version marker, such as the modification time. With `size` and `inode_stamp`, it shows that a file is unchanged.
    /// Empty if the source is not repeatable.
    pub stamp: String,
    /// For a local file: the inode and its change time (ctime), which no copy can preserve.
    pub inode_stamp: Option<String>,
    /// The modification time in nanoseconds since 1970, if the store reports it.
    pub modified: Option<i64>,
    pub origin: Origin,
    /// The sheet's name, if this is one sheet of a workbook.
    pub sheet: Option<String>,
    /// The cached content hash.
    pub content: Arc<OnceLock<ContentHash>>,
    pub stop: Stop,
}

/// A source whose rows are already split into values: a database, the lake, the quarantine or an Arrow stream.
pub trait BatchSource: Any + Send + Sync {
    /// Starts to read. It is called once for each scan.
    fn open(self: Arc<Self>, read_options: &ReadOptions, stop: &Stop) -> Result<(OpenFile, Content)>;

    /// Whether reading consumes the rows, so that a run cannot be retried.
    fn is_stream(&self) -> bool {
        false
    }

    /// A hash that is known before reading, and changes whenever the rows may have.
    fn content_hash(&self) -> Option<String> {
        None
    }
}

/// Where the data of a [`SourceFile`] comes from.
#[derive(Clone)]
pub enum Origin {
    Path(PathBuf),
    Remote(Arc<RemoteOrigin>),
    /// A named pipe, or else standard input.
    Pipe(Option<PathBuf>),
    /// Bytes in memory.
    Memory(Arc<[u8]>),
    Batches(Arc<dyn BatchSource>),
}

/// A file in an object store or on the web.
pub struct RemoteOrigin {
    pub remote: RemoteFile,
    /// The object's key, or the URL's path.
    pub name: String,
    /// A download that `prefetch` has started.
    prefetched: Mutex<Option<Download>>,
}

impl SourceFile {
    pub fn new(identity: String, origin: Origin) -> Self {
        Self {
            identity,
            size: 0,
            stamp: String::new(),
            inode_stamp: None,
            modified: None,
            origin,
            sheet: None,
            content: Arc::default(),
            stop: Stop::default(),
        }
    }

    /// Makes reads of the file fail once a stop is requested.
    pub fn until(self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self }
    }

    /// Wraps bytes as a file, which is read like a pipe.
    pub fn in_memory(identity: String, bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, ..Self::new(identity, Origin::Memory(bytes.into())) }
    }

    /// Wraps a batch source as a file.
    pub fn of_batches(identity: String, source: impl BatchSource) -> Self {
        Self::new(identity, Origin::Batches(Arc::new(source)))
    }

    /// Returns the batch source, if there is one and it has the type `T`.
    pub fn batch_source<T: BatchSource>(&self) -> Option<Arc<T>> {
        let Origin::Batches(source) = &self.origin else { return None };
        (source.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    pub fn of_sheet(&self, sheet: String) -> Self {
        Self {
            identity: format!("{}#{sheet}", self.identity),
            sheet: Some(sheet),
            content: Arc::default(),
            ..self.clone()
        }
    }

    /// Returns the workbook's identity, if this is one sheet.
    pub fn workbook(&self) -> Option<&str> {
        self.identity.strip_suffix(self.sheet.as_deref()?)?.strip_suffix('#')
    }

    /// Whether it is a stored file, as opposed to a table or a stream.
    pub fn has_bytes(&self) -> bool {
        matches!(self.origin, Origin::Path(_) | Origin::Remote(_))
    }

    /// Whether reading consumes the source.
    pub fn is_stream(&self) -> bool {
        match &self.origin {
            Origin::Batches(source) => source.is_stream(),
            origin => matches!(origin, Origin::Pipe(_)),
        }
    }

    /// Whether the source is stored, and so can be hashed before it is read.
    pub fn repeatable(&self) -> bool {
        match &self.origin {
            Origin::Batches(source) => source.content_hash().is_some(),
            _ => self.has_bytes(),
        }
    }

    pub fn pipe(identity: String, path: Option<PathBuf>) -> Self {
        Self::new(identity, Origin::Pipe(path))
    }

    pub fn local(identity: String, path: PathBuf, metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            stamp: stamp(metadata),
            inode_stamp: inode_stamp(metadata),
            modified: stamp(metadata).parse().ok(),
            ..Self::new(identity, Origin::Path(path))
        }
    }

    pub fn remote(identity: String, name: &str, remote: RemoteFile) -> Self {
        let size = remote.size;
        let stamp = remote.stamp.clone();
        let modified = match &remote.source {
            RemoteSource::Object(_, meta) => meta.last_modified.timestamp_nanos_opt(),
            RemoteSource::Web(_) => None,
        };
        let file = RemoteOrigin { remote, name: name.to_owned(), prefetched: Mutex::default() };
        Self { size, stamp, modified, ..Self::new(identity, Origin::Remote(Arc::new(file))) }
    }

    /// Starts to download a small remote file early, since its latency would exceed the time to read it.
    pub fn prefetch(&self) {
        if let Origin::Remote(file) = &self.origin
            && (1..=limits::PART as u64).contains(&self.size)
            && let none @ None = &mut *file.prefetched.lock()
        {
            *none = file.remote.download(0, &self.stop).ok();
        }
    }

    /// Opens a file or pipe at its start.
    pub fn bytes(&self) -> Result<HashingReader> {
        let stop = self.stop.clone();
        let reader = match self.origin.clone() {
            Origin::Path(path) => {
                File::open(path).map(|file| HashingReader::new(StoppableReader(file, stop)))
            }
            Origin::Remote(file) => Ok(HashingReader::new(
                file.prefetched.lock().take().map_or_else(|| file.remote.download(0, &stop), Ok)?,
            )),
            Origin::Pipe(path) => Pipe::open(move || open_pipe(path), stop).map(HashingReader::new),
            Origin::Memory(bytes) => Ok(HashingReader::new(std::io::Cursor::new(bytes))),
            Origin::Batches(_) => {
                return Err(Error::internal("batches have no bytes"));
            }
        };
        reader.map_err(unreadable)
    }

    /// Opens a file at `offset`. These bytes are not hashed.
    pub fn bytes_from(&self, offset: u64) -> Result<Stream> {
        match &self.origin {
            Origin::Path(path) => {
                let mut file = File::open(path).map_err(unreadable)?;
                file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
                Ok(Box::new(StoppableReader(file, self.stop.clone())))
            }
            Origin::Remote(file) => Ok(Box::new(file.remote.download(offset, &self.stop)?)),
            _ => Err(Error::internal("only a file can be read from its middle")),
        }
    }

    /// Whether the file is unchanged since it was listed. A seal is meaningless on another machine, so it is not sent
    /// there.
    pub fn is(&self, now: &Metadata) -> bool {
        now.len() == self.size
            && stamp(now) == self.stamp
            && (self.inode_stamp.is_none() || inode_stamp(now) == self.inode_stamp)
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
            Diagnostic::error(Code::FileChanged, message).in_file(&self.identity).with_help(help),
        ))
    }

    pub fn folders(&self) -> Vec<Folder> {
        match &self.origin {
            Origin::Path(_) | Origin::Remote(_) => folders_of(&self.identity),
            _ => Vec::new(),
        }
    }
}

/// Parses the Hive-style partition values in a file's path. They come from the identity, so it does not matter from
/// which folder the file was found, or where it has moved. If a name repeats, the inner folder comes first.
pub fn folders_of(identity: &str) -> Vec<Folder> {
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
fn inode_stamp(metadata: &Metadata) -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    Some(format!("{} {}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

#[cfg(not(unix))]
fn inode_stamp(_: &Metadata) -> Option<String> {
    None
}

fn stamp(metadata: &Metadata) -> String {
    match metadata.modified().map(|time| time.duration_since(UNIX_EPOCH)) {
        Ok(Ok(after)) => after.as_nanos().to_string(),
        Ok(Err(before)) => format!("-{}", before.duration().as_nanos()),
        Err(_) => String::new(),
    }
}
