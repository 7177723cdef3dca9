//! Opens a split: decompresses a file for its format, or asks a `BatchSource` for its rows.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use ingestia_table::run_log::ContentHash;
use parking_lot::Mutex;
use zip::ZipArchive;

use super::checksum::Checksum;
use super::content::finish_hash;
use super::unpack::{Compression, is_workbook, only_entry};
use super::{Origin, SourceFile};
use crate::bytes::{HashingReader, RecordBoundary, Stream, Window};
use crate::errors::{corrupt, rejection};
use crate::formats::excel::Excel;
use crate::formats::{self, FileBytes, FileFormat, MAGIC_BYTES};
use crate::reader::{OpenFile, ReadOptions};

/// Tracks how much of an open file has been read, and yields its content hash at the end.
pub enum Content {
    Bytes {
        stored: HashingReader,
        unpacked: Option<HashingReader>,
    },
    Batches {
        hash: String,
        bytes_read: Arc<AtomicU64>,
    },
    /// One sheet of a workbook, which has a hash of its own.
    Sheet(Box<SourceFile>),
    /// Rows of the lake, which have a checksum in place of a hash.
    Rows(Option<Arc<Mutex<Checksum>>>),
}

impl Content {
    /// For rows that have no hash, and whose progress is not known.
    pub fn unhashed() -> Self {
        Self::Batches { hash: String::new(), bytes_read: Arc::default() }
    }

    pub fn bytes_read(&self) -> u64 {
        match self {
            Self::Bytes { stored, .. } => stored.count(),
            Self::Batches { bytes_read, .. } => bytes_read.load(Ordering::Relaxed),
            Self::Sheet(file) => file.size,
            Self::Rows(_) => 0,
        }
    }

    pub fn hash(self) -> Result<ContentHash> {
        match self {
            Self::Bytes { stored, unpacked } => finish_hash(&stored, unpacked.as_ref()),
            Self::Sheet(file) => file.content_hash().cloned(),
            Self::Batches { hash, .. } => Ok(ContentHash::plain(hash)),
            Self::Rows(checksum) => Ok(ContentHash::plain(
                checksum.map(|checksum| checksum.lock().to_string()).unwrap_or_default(),
            )),
        }
    }
}

pub fn open_split(file: &SourceFile, read_options: &ReadOptions) -> Result<(OpenFile, Content)> {
    match &file.origin {
        Origin::Path(_) | Origin::Remote(_) | Origin::Pipe(_) | Origin::Memory(_) => {
            let payload = unpack(file)?;
            let content =
                if file.sheet.is_some() { Content::Sheet(Box::new(file.clone())) } else { payload.content() };
            Ok((payload.open(read_options)?, content))
        }
        Origin::Batches(source) => source.clone().open(read_options, &file.stop),
    }
}

/// A file's content, with all compression removed.
pub(super) struct Payload<'a> {
    body: Body<'a>,
    name: String,
    stored: HashingReader,
    /// None if the file is not compressed.
    unpacked: Option<HashingReader>,
}

enum Body<'a> {
    /// A stream, and the path at which the same bytes are available for random access, if any.
    Bytes(Window, Option<&'a Path>),
    /// A zip that is itself the file format, and not just compression.
    Workbook(ZipArchive<File>),
}

/// Opens the file as a workbook. None if it is not one.
pub(super) fn workbook(file: &SourceFile) -> Result<Option<formats::excel::Book>> {
    let Payload { body, stored, .. } = unpack(file)?;
    match body {
        Body::Workbook(archive) => formats::excel::open_zipped(archive, &stored).map(Some),
        Body::Bytes(mut window, path) => {
            let is_old = Excel.has_magic(window.peek(MAGIC_BYTES)?.0);
            is_old.then(|| formats::excel::open_xls(window.into_file(path)?, &stored)).transpose()
        }
    }
}

fn is_zip(head: &[u8]) -> bool {
    matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

pub(super) fn is_packed(file: &SourceFile) -> Result<bool> {
    let mut window = Window::new(Box::new(file.bytes()?), file.size);
    let (head, _) = window.peek(MAGIC_BYTES)?;
    Ok(is_zip(head) || !matches!(Compression::of(head), Ok(None)))
}

pub(super) fn unpack(file: &SourceFile) -> Result<Payload<'_>> {
    let stored = file.bytes()?;
    let mut unpacked = None;
    let mut window = Window::of_file(Box::new(stored.clone()), file.size, RecordBoundary::START);
    let mut path = if let Origin::Path(path) = &file.origin { Some(path.as_path()) } else { None };
    let mut name =
        if let Origin::Remote(remote) = &file.origin { &remote.name } else { &file.identity }.clone();
    for _ in 0..3 {
        let mut hashed =
            |input: Stream| Box::new(unpacked.insert(HashingReader::new(input)).clone()) as Stream;
        let (head, _) = window.peek(MAGIC_BYTES)?;
        if let Some(compression) = Compression::of(head)? {
            window = window.through(|input| compression.unpack(input, &stored).map(&mut hashed))?;
        } else if is_zip(head) {
            let archive = ZipArchive::new(window.into_file(path)?)
                .map_err(|error| corrupt("a zip or workbook", error))?;
            if is_workbook(&archive) {
                return Ok(Payload { body: Body::Workbook(archive), name, stored, unpacked });
            }
            let (entry, content) = only_entry(archive, &stored)?;
            (name, window) = (entry, Window::new(hashed(content), 0));
        } else {
            return Ok(Payload { body: Body::Bytes(window, path), name, stored, unpacked });
        }
        path = None;
    }
    Err(rejection(Code::LimitExceeded, "the file is packed more than twice", "unpack it first"))
}

impl Payload<'_> {
    fn content(&self) -> Content {
        Content::Bytes { stored: self.stored.clone(), unpacked: self.unpacked.clone() }
    }

    pub fn content_hash(&self) -> Result<ContentHash> {
        self.content().hash()
    }

    fn open(self, read_options: &ReadOptions) -> Result<OpenFile> {
        let (mut window, path) = match self.body {
            Body::Workbook(archive) => {
                return crate::formats::excel::open(
                    crate::formats::excel::open_zipped(archive, &self.stored)?,
                    read_options,
                );
            }
            Body::Bytes(window, path) => (window, path),
        };
        let is_named_packed = self
            .name
            .rsplit_once('.')
            .is_some_and(|(_, extension)| formats::COMPRESSION_EXTENSIONS.contains(&extension));
        if is_named_packed && self.unpacked.is_none() && window.peek(1)?.0.is_empty() {
            return Err(corrupt("a compressed file", "it is empty"));
        }
        crate::formats::open(FileBytes { window, path, name: &self.name, stored: &self.stored }, read_options)
    }
}
