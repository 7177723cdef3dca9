//! Tells a file's format, and gives it to that format's reader.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ingestia_core::plan::Format;
use ingestia_core::text::json::is_space;
use parking_lot::Mutex;
use zip::ZipArchive;

use super::bytes::{Mark, Packing, Raw, Stream, Window, as_utf8, hex, is_workbook, only_entry};
use super::file::{Origin, SourceFile};
use super::problems::{corrupt, rejection, unreadable};
use super::reader::{Opened, Request};
use super::{Checksum, ContentHash, batches, csv, excel, held, json, limits};
use crate::{Error, Result};

/// Tells how much of an open file is read, and its hash in the end.
pub(super) enum Content {
    Bytes {
        stored: Raw,
        unpacked: Option<Raw>,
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
            Self::Bytes { stored, unpacked } => ContentHash::finish(&stored, unpacked.as_ref()),
            Self::Sheet(file) => file.content_hash().cloned(),
            Self::Batches { hash, .. } => Ok(ContentHash::plain(hash)),
            Self::Rows(checksum) => Ok(ContentHash::plain(
                checksum.map(|checksum| checksum.lock().to_string()).unwrap_or_default(),
            )),
        }
    }
}

pub(super) fn open(file: &SourceFile, request: &Request) -> Result<(Opened, Content)> {
    match &file.origin {
        Origin::Path(_) | Origin::Remote(_) | Origin::Pipe(_) | Origin::Memory(_) => {
            let payload = unpack(file)?;
            let content =
                if file.sheet.is_some() { Content::Sheet(Box::new(file.clone())) } else { payload.content() };
            Ok((payload.open(request)?, content))
        }
        Origin::Delta(table) => {
            let bytes_read = Arc::<AtomicU64>::default();
            let opened = batches::open_stream(table.read(bytes_read.clone())?, request)?;
            Ok((opened, Content::Batches { hash: table.content_hash(), bytes_read }))
        }
        Origin::Lake(rows) => {
            let (rows, checksum) = rows.read(&file.stop)?;
            Ok((batches::open_stream(rows, request)?, Content::Rows(checksum)))
        }
        Origin::Database(extraction) => {
            let content = Content::Batches { hash: String::new(), bytes_read: Arc::default() };
            Ok((extraction.open(request, &file.stop)?, content))
        }
        Origin::Held(rows) => {
            let content = Content::Batches { hash: String::new(), bytes_read: Arc::default() };
            Ok((held::open(rows, request)?, content))
        }
        Origin::Stream(stream) => {
            let stream = stream.lock().take().ok_or_else(|| Error::internal("a stream was read twice"))?;
            let hash = hex(uuid::Uuid::new_v4().as_u128());
            Ok((
                batches::open_stream(stream, request)?,
                Content::Batches { hash, bytes_read: Arc::default() },
            ))
        }
    }
}

pub(crate) const PACKED_ENDINGS: [&str; 5] = ["gz", "gzip", "zst", "zstd", "zip"];

/// The format that a name's ending tells, under any ending of compression.
pub(super) fn format_of_name(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    let mut endings = name.rsplit('.').take(name.matches('.').count());
    Some(match endings.find(|ending| !PACKED_ENDINGS.contains(ending))? {
        "csv" => Format::Csv,
        "tsv" | "tab" => Format::Tsv,
        "json" => Format::Json,
        "jsonl" | "ndjson" => Format::Jsonl,
        "parquet" | "parq" | "pq" => Format::Parquet,
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Format::Excel,
        _ => return None,
    })
}

/// A file's bytes, with all packing taken off.
pub(super) struct Payload<'a> {
    body: Body<'a>,
    name: String,
    stored: Raw,
    /// None if the file is not packed.
    unpacked: Option<Raw>,
}

enum Body<'a> {
    /// With the path at which these same bytes can be read at random.
    Bytes(Window, Option<&'a Path>),
    /// A zip that is a format, and no packing.
    Workbook(ZipArchive<File>),
}

/// How an old workbook starts.
const XLS: &[u8] = &[0xD0, 0xCF, 0x11, 0xE0];

/// None if the file is no workbook.
pub(super) fn workbook(file: &SourceFile) -> Result<Option<excel::Book>> {
    let Payload { body, stored, .. } = unpack(file)?;
    match body {
        Body::Workbook(archive) => excel::open_zipped(archive, &stored).map(Some),
        Body::Bytes(mut window, path) => {
            let is_old = window.peek(XLS.len())?.0 == XLS;
            is_old.then(|| excel::open_xls(into_file(window, path)?, &stored)).transpose()
        }
    }
}

fn is_zip(head: &[u8]) -> bool {
    matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

pub(super) fn is_packed(file: &SourceFile) -> Result<bool> {
    let mut window = Window::new(Box::new(file.bytes()?), file.size);
    let (head, _) = window.peek(512)?;
    Ok(is_zip(head) || !matches!(Packing::of(head), Ok(None)))
}

pub(super) fn unpack(file: &SourceFile) -> Result<Payload<'_>> {
    let (stored, mut unpacked) = (file.bytes()?, None);
    let mut window = Window::of_file(Box::new(stored.clone()), file.size, Mark::START);
    let mut path = if let Origin::Path(path) = &file.origin { Some(path.as_path()) } else { None };
    let mut name =
        if let Origin::Remote(remote) = &file.origin { &remote.name } else { &file.identity }.clone();
    for _ in 0..3 {
        let mut hashed = |input: Stream| Box::new(unpacked.insert(Raw::new(input)).clone()) as Stream;
        let (head, _) = window.peek(512)?;
        if let Some(packing) = Packing::of(head)? {
            window = window.through(|input| packing.unpack(input, &stored).map(&mut hashed))?;
        } else if is_zip(head) {
            let archive = ZipArchive::new(into_file(window, path)?)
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
    Err(rejection("limit_exceeded", "the file is packed more than twice", "unpack it first"))
}

impl Payload<'_> {
    fn content(&self) -> Content {
        Content::Bytes { stored: self.stored.clone(), unpacked: self.unpacked.clone() }
    }

    pub fn content_hash(&self) -> Result<ContentHash> {
        self.content().hash()
    }

    fn open(self, request: &Request) -> Result<Opened> {
        let (raw, format) =
            (&self.stored, request.wanted.options.format.or_else(|| format_of_name(&self.name)));
        let (mut window, path) = match self.body {
            Body::Workbook(archive) => return excel::open(excel::open_zipped(archive, raw)?, request),
            Body::Bytes(window, path) => (window, path),
        };
        match (window.peek(512)?.0, format) {
            (head, _) if head.starts_with(XLS) => {
                excel::open(excel::open_xls(into_file(window, path)?, raw)?, request)
            }
            (_, Some(Format::Parquet)) | ([b'P', b'A', b'R', b'1', ..0x20, ..], _) => {
                batches::open_parquet(into_file(window, path)?, raw, request)
            }
            (_, Some(Format::Delta)) => Err(rejection(
                "unknown_format",
                "the file is not part of a Delta table",
                "point `source.path` at the folder that holds `_delta_log`",
            )),
            // Many programs call their tab-separated text `.xls`.
            (_, Some(Format::Excel)) if !self.name.to_ascii_lowercase().ends_with(".xls") => {
                Err(corrupt("a workbook", "it does not start as one"))
            }
            ([], _)
                if self.unpacked.is_none()
                    && [".gz", ".zst", ".zip"].iter().any(|end| self.name.ends_with(end)) =>
            {
                Err(corrupt("a compressed file", "it is empty"))
            }
            _ => open_text(window, format, request),
        }
    }
}

/// What comes through a pipe or a decoder is copied to a temporary file.
fn into_file(window: Window, path: Option<&Path>) -> Result<File> {
    path.map_or_else(|| window.into_temporary_file(), |path| File::open(path).map_err(unreadable))
}

fn open_text(window: Window, format: Option<Format>, request: &Request) -> Result<Opened> {
    let (options, mut warnings) = (&request.wanted.options, Vec::new());
    let mut window = as_utf8(window, options.encoding.as_deref(), &mut warnings)?;
    if options.format.is_none() {
        refuse_foreign(window.peek(limits::HEAD)?.0)?;
    }
    let mut opened = match format {
        Some(Format::Json | Format::Jsonl) => json::open(window, format == Some(Format::Jsonl), request)?,
        None if looks_like_json(window.peek(limits::HEAD)?.0) => json::open(window, false, request)?,
        _ => csv::open(window, format == Some(Format::Tsv), request)?,
    };
    opened.warnings.extend(warnings);
    Ok(opened)
}

/// Names what is often sent in place of a table, such as the error page of a failed download.
fn refuse_foreign(head: &[u8]) -> Result<()> {
    const SIGNATURES: [(&[u8], &str); 8] = [
        (b"<!doctype html", "HTML"),
        (b"<html", "HTML"),
        (b"<?xml", "XML"),
        (b"%pdf-", "PDF"),
        (b"sqlite format 3\0", "a SQLite database"),
        (b"obj\x01", "Avro"),
        (b"arrow1\0", "Arrow IPC"),
        (b"\x89png", "an image"),
    ];
    let head = head.trim_ascii_start();
    let starts_with =
        |start: &[u8]| head.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    let Some((_, what)) = SIGNATURES.iter().find(|(start, _)| starts_with(start)) else { return Ok(()) };
    let help = "save it as CSV, JSON, Parquet or xlsx, or leave it out with `source.exclude`";
    Err(rejection("unknown_format", format!("the file is {what}, which cannot be read"), help))
}

/// Unlike a header such as `[id],[name]`.
fn looks_like_json(head: &[u8]) -> bool {
    let mut bytes = head.iter().filter(|byte| !is_space(**byte));
    matches!(
        (bytes.next(), bytes.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b'[' | b']'))
    )
}
