//! Reads JSON and JSON Lines.
//!
//! The reader finds record boundaries in order, by line or with `document`. `decode` then parses and casts each part on
//! any thread.

mod arrays;
mod decode;
mod document;
mod keys;

use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::plan::Format;
use ingestia_core::text::Text;
use ingestia_core::text::csv::Cut;
use ingestia_core::text::json::{self, is_space};
use ingestia_table::run_log::{FormatFamily, SourceFormatInfo};

use self::document::Document;
use super::text::open_text;
use super::{FileBytes, FileFormat};
use crate::bytes::{Piece, Stream, Window};
use crate::limits;
use crate::reader::{Decode, Header, OpenFile, ReadOptions, Reader, Rows};

/// JSON documents and JSON Lines.
pub(super) struct Json {
    format: Format,
    extensions: &'static [&'static str],
}

impl Json {
    pub const DOCUMENTS: Self = Self { format: Format::Json, extensions: &["json"] };
    pub const LINES: Self = Self { format: Format::Jsonl, extensions: &["jsonl", "ndjson"] };
}

impl FileFormat for Json {
    fn declared_as(&self) -> Option<Format> {
        Some(self.format)
    }

    fn extensions(&self) -> &'static [&'static str] {
        self.extensions
    }

    fn family(&self) -> FormatFamily {
        FormatFamily::Json
    }

    fn is_splittable(&self, _is_on_disk: bool) -> bool {
        true
    }

    fn open(&self, file: FileBytes<'_>, read_options: &ReadOptions) -> Result<OpenFile> {
        open_text(file.window, read_options, |window| {
            open(window, self.format == Format::Jsonl, read_options)
        })
    }
}

/// The state that all parts of one file share.
struct Layout {
    read_options: ReadOptions,
    /// Set if the records are arrays.
    header: Option<Header>,
    /// For quarantined rows, the format family of the original file, whose cell kinds are restored.
    original_family: Option<FormatFamily>,
}

/// Records that have been delimited but not yet parsed.
struct RawRecords {
    text: Arc<Text>,
    /// The span of each record in `text`, and its line.
    records: Vec<(Range<usize>, u64)>,
    /// The offset of the last line ending. An invalid record before it fails only its own row, and a later one rejects
    /// the file.
    recoverable_until: usize,
}

enum Records {
    Lines { window: Window, ending: u8 },
    Document(Document<BufReader<Stream>>),
}

struct JsonReader {
    records: Records,
    layout: Arc<Layout>,
}

pub(super) fn open(mut window: Window, named_lines: bool, read_options: &ReadOptions) -> Result<OpenFile> {
    let path = read_options.projection.options.records.as_deref();
    let (head, is_all) = window.peek(limits::HEAD)?;
    if is_all && head.iter().all(|byte| is_space(*byte)) {
        return Ok(OpenFile::empty());
    }
    let ending = if !head.contains(&b'\n') && head.contains(&b'\r') { b'\r' } else { b'\n' };
    let by_lines = path.is_none() && has_lines(head, ending, named_lines);
    let first = if by_lines {
        lines(Piece { bytes: head[..first_line_end(head, ending)].to_vec(), line: 1 }, ending)
    } else {
        Document::new(head, path).records(1).ok().flatten().unwrap_or_default().into_raw_records()
    };
    let mut header = arrays::header(&first, read_options)?;
    let skips_first = header.as_ref().is_some_and(|header| header.rows_above > 0);
    let records = if by_lines {
        let cut = Cut {
            bytes: first_line_end(head, ending),
            lines: first.records.first().map_or(0, |(_, line)| *line),
        };
        window.skip(if skips_first { cut } else { Cut::default() });
        Records::Lines { window, ending }
    } else {
        let mut document = Document::new(BufReader::with_capacity(64 << 10, window.into_stream()), path);
        document.records(usize::from(skips_first))?;
        Records::Document(document)
    };
    let top = header.as_mut().and_then(|header| header.top.take());
    let layout = Arc::new(Layout { read_options: read_options.clone(), header, original_family: None });
    Ok(OpenFile {
        format_info: SourceFormatInfo::of(FormatFamily::Json),
        top,
        ..OpenFile::new(JsonReader { records, layout }, Vec::new())
    })
}

/// Returns the offset just past the first line that is not blank.
fn first_line_end(head: &[u8], ending: u8) -> usize {
    let start = head.len() - head.trim_ascii_start().len();
    memchr::memchr(ending, &head[start..]).map_or(head.len(), |end| start + end + 1)
}

/// Reads quarantined rows.
pub fn read_quarantined(
    records: impl Iterator<Item = Vec<u8>>,
    family: FormatFamily,
    read_options: &ReadOptions,
) -> Result<Rows> {
    // This byte cannot occur in JSON. A newline would not do, since a record may span lines.
    const ENDING: u8 = 0;
    let bytes: Vec<_> = records.flat_map(|record| record.into_iter().chain([ENDING])).collect();
    let layout = Layout { read_options: read_options.clone(), header: None, original_family: Some(family) };
    decode::rows(lines(Piece { bytes, line: 1 }, ENDING), &layout)
}

/// Detects JSON Lines from the content, because files often have the extension of one form and hold the other.
fn has_lines(head: &[u8], ending: u8, named_lines: bool) -> bool {
    let head = head.trim_ascii_start();
    let mut lines = head.split(|byte| *byte == ending).map(<[u8]>::trim_ascii);
    let first = lines.next().unwrap_or_default();
    let is_object = |line| str::from_utf8(line).is_ok_and(|line| json::members(line, |_, _| {}).is_ok());
    match head.first() {
        Some(b'[') => {
            named_lines && !matches!(head[1..].trim_ascii_start().first(), Some(b'{' | b'[' | b']'))
        }
        // Concatenated objects can make a line of any length.
        _ if named_lines => {
            first != b"{" && (is_object(first) || lines.next().is_some() || head.len() < limits::HEAD / 2)
        }
        _ => is_object(first) || (first.ends_with(b"}") && lines.next().is_some_and(is_object)),
    }
}

impl Reader for JsonReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        let layout = self.layout.clone();
        let size = self.layout.read_options.part_size;
        Ok(match &mut self.records {
            Records::Lines { window, ending } => {
                let ending = *ending;
                let piece = window.piece(size, |bytes, is_all| {
                    let end = if is_all { bytes.len() } else { memchr::memrchr(ending, bytes)? + 1 };
                    Some(Cut { bytes: end, lines: memchr::memchr_iter(ending, bytes).count() as u64 })
                })?;
                piece.map(|piece| Box::new(move || decode::rows(lines(piece, ending), &layout)) as Decode)
            }
            Records::Document(document) => {
                let copied = document.records(size)?;
                copied.map(|copied| {
                    Box::new(move || decode::rows(copied.into_raw_records(), &layout)) as Decode
                })
            }
        })
    }

    fn window(&mut self) -> Option<&mut Window> {
        if let Records::Lines { window, .. } = &mut self.records { Some(window) } else { None }
    }
}

/// Makes a record of each line that is not blank.
fn lines(piece: Piece, ending: u8) -> RawRecords {
    let text = Text::new(piece.bytes);
    let bytes = text.as_str().as_bytes();
    let mut records = Vec::new();
    let mut start = 0;
    for (end, line) in memchr::memchr_iter(ending, bytes).chain([bytes.len()]).zip(piece.line..) {
        if !bytes[start..end].iter().all(|byte| is_space(*byte)) {
            records.push((start..end, line));
        }
        start = end + 1;
    }
    let recoverable_until = memchr::memrchr(ending, bytes).unwrap_or(0);
    RawRecords { text: Arc::new(text), records, recoverable_until }
}

/// Whether the text starts like JSON. A CSV header such as `[id],[name]` does not.
pub(super) fn looks_like_json(head: &[u8]) -> bool {
    let mut bytes = head.iter().filter(|byte| !is_space(**byte));
    matches!(
        (bytes.next(), bytes.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b'[' | b']'))
    )
}
