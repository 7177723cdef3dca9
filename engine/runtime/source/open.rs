//! Tells a file's format, and gives it to that format's reader.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ingestia_core::plan::Format;
use ingestia_core::text::json::is_space;
use zip::ZipArchive;

use super::bytes::{Mark, Packing, Raw, Window, as_utf8, hex, is_workbook, only_entry};
use super::file::{Origin, SourceFile};
use super::problems::{corrupt, rejection, unreadable};
use super::reader::{Opened, Request};
use super::{batches, csv, excel, held, json, limits};
use crate::{Error, Result};

/// Tells how much of an open file is read, and its hash in the end.
pub(super) enum Content {
    Bytes(Raw),
    Batches { hash: String, bytes_read: Arc<AtomicU64> },
}

impl Content {
    pub fn bytes_read(&self) -> u64 {
        match self {
            Self::Bytes(raw) => raw.count(),
            Self::Batches { bytes_read, .. } => bytes_read.load(Ordering::Relaxed),
        }
    }

    pub fn hash(self) -> Result<String> {
        match self {
            Self::Bytes(raw) => raw.finish(),
            Self::Batches { hash, .. } => Ok(hash),
        }
    }
}

pub(super) fn open(file: &SourceFile, request: &Request) -> Result<(Opened, Content)> {
    let (raw, path) = match &file.origin {
        Origin::Path(path) => (file.bytes()?, Some(path.as_path())),
        Origin::Remote(_) | Origin::Pipe(_) | Origin::Memory(_) => (file.bytes()?, None),
        Origin::Delta(table) => {
            let bytes_read = Arc::<AtomicU64>::default();
            let opened = batches::open_stream(table.read(bytes_read.clone())?, request)?;
            return Ok((opened, Content::Batches { hash: table.content_hash(), bytes_read }));
        }
        Origin::Database(extraction) => {
            let content = Content::Batches { hash: String::new(), bytes_read: Arc::default() };
            return Ok((extraction.open(request, &file.stop)?, content));
        }
        Origin::Held(rows) => {
            let content = Content::Batches { hash: String::new(), bytes_read: Arc::default() };
            return Ok((held::open(rows, request)?, content));
        }
        Origin::Stream(stream) => {
            let stream = stream.lock().take().ok_or_else(|| Error::internal("a stream was read twice"))?;
            let hash = hex(uuid::Uuid::new_v4().as_u128());
            return Ok((
                batches::open_stream(stream, request)?,
                Content::Batches { hash, bytes_read: Arc::default() },
            ));
        }
    };
    let window = Window::of_file(Box::new(raw.clone()), file.size, Mark::START);
    let name = if let Origin::Remote(remote) = &file.origin { &remote.name } else { &file.identity };
    let opened = Layer { window, path, name: name.clone(), raw: &raw, depth: 0 }.open(request)?;
    Ok((opened, Content::Bytes(raw)))
}

/// The format that a name's ending tells, under any ending of compression.
pub(super) fn format_of_name(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    let mut endings = name.rsplit('.').take(name.matches('.').count());
    Some(match endings.find(|ending| !matches!(*ending, "gz" | "gzip" | "zst" | "zstd" | "zip"))? {
        "csv" => Format::Csv,
        "tsv" | "tab" => Format::Tsv,
        "json" => Format::Json,
        "jsonl" | "ndjson" => Format::Jsonl,
        "parquet" | "parq" | "pq" => Format::Parquet,
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Format::Excel,
        _ => return None,
    })
}

/// A file's bytes, after `depth` layers of packing were taken off.
struct Layer<'a> {
    window: Window,
    /// Where these same bytes can be read at random.
    path: Option<&'a Path>,
    name: String,
    raw: &'a Raw,
    depth: usize,
}

impl Layer<'_> {
    fn open(mut self, request: &Request) -> Result<Opened> {
        let format = request.wanted.options.format.or_else(|| format_of_name(&self.name));
        let (raw, depth) = (self.raw, self.depth + 1);
        if depth > 3 {
            return Err(rejection("limit_exceeded", "the file is packed more than twice", "unpack it first"));
        }
        let (head, _) = self.window.peek(512)?;
        if let Some(packing) = Packing::of(head)? {
            let window = self.window.through(|input| packing.unpack(input, raw))?;
            return Layer { window, path: None, depth, ..self }.open(request);
        }
        match (head, format) {
            ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => {
                let archive = ZipArchive::new(self.into_file()?)
                    .map_err(|error| corrupt("a zip or workbook", error))?;
                if is_workbook(&archive) {
                    return excel::open_zipped(archive, raw, request);
                }
                let (name, content) = only_entry(archive, raw)?;
                Layer { window: Window::new(content, 0), path: None, name, raw, depth }.open(request)
            }
            ([0xD0, 0xCF, 0x11, 0xE0, ..], _) => excel::open_xls(self.into_file()?, raw, request),
            (_, Some(Format::Parquet)) | ([b'P', b'A', b'R', b'1', ..0x20, ..], _) => {
                batches::open_parquet(self.into_file()?, raw, request)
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
                if self.depth == 0 && [".gz", ".zst", ".zip"].iter().any(|end| self.name.ends_with(end)) =>
            {
                Err(corrupt("a compressed file", "it is empty"))
            }
            _ => open_text(self.window, format, request),
        }
    }

    /// What comes through a pipe or a decoder is copied to a temporary file.
    fn into_file(self) -> Result<File> {
        if let Some(path) = self.path {
            return File::open(path).map_err(unreadable);
        }
        self.window.into_temporary_file()
    }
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
    matches!((bytes.next(), bytes.next()), (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')))
}
