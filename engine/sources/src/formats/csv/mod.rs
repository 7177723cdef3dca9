//! Reads delimited text.
//!
//! `sniff` detects the dialect and the header. The reader then cuts the file at record boundaries, in order, and `decode`
//! parses and casts each piece on any thread.

mod decode;
mod malformed;
mod sniff;

use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::plan::Format;
use ingestia_core::text::csv::{Cut, Dialect, cut, cut_before_last, last_record};
use ingestia_table::run_log::FormatFamily;

use super::text::open_text;
use super::{FileBytes, FileFormat};
use crate::bytes::Window;
use crate::limits;
use crate::reader::{self, Decode, Header, LastRecord, OpenFile, ReadOptions, Reader, text_format_info};

/// CSV and TSV, which differ only in the delimiter that is tried first.
pub(super) struct DelimitedText {
    format: Format,
    extensions: &'static [&'static str],
}

impl DelimitedText {
    pub const COMMAS: Self = Self { format: Format::Csv, extensions: &["csv"] };
    pub const TABS: Self = Self { format: Format::Tsv, extensions: &["tsv", "tab"] };
}

impl FileFormat for DelimitedText {
    fn declared_as(&self) -> Option<Format> {
        Some(self.format)
    }

    fn extensions(&self) -> &'static [&'static str] {
        self.extensions
    }

    fn family(&self) -> FormatFamily {
        FormatFamily::Text
    }

    fn is_splittable(&self, _is_on_disk: bool) -> bool {
        true
    }

    fn open(&self, file: FileBytes<'_>, read_options: &ReadOptions) -> Result<OpenFile> {
        open_text(file.window, read_options, |window| open(window, self.format == Format::Tsv, read_options))
    }
}

/// The dialect and header that all parts of a file share.
struct Layout {
    read_options: ReadOptions,
    dialect: Dialect,
    header: Header,
    /// Whether every row has a trailing delimiter, and so an empty field after the header's last.
    ends_in_delimiter: bool,
}

struct CsvReader {
    window: Window,
    layout: Arc<Layout>,
}

pub(super) fn open(mut window: Window, tabs_first: bool, read_options: &ReadOptions) -> Result<OpenFile> {
    let Some((dialect, mut header)) = sniff::read(&mut window, tabs_first, read_options)? else {
        return Ok(OpenFile::empty());
    };
    let extra = std::mem::take(&mut header.extra);
    let warnings = Vec::from_iter(header.warning.take());
    let top = header.top.take();
    let format_info = text_format_info(FormatFamily::Text, &header, read_options);
    let ends_in_delimiter = sniff::ends_in_delimiter(&mut window, &dialect, &header, read_options)?;
    let layout = Arc::new(Layout { read_options: read_options.clone(), dialect, header, ends_in_delimiter });
    Ok(OpenFile { warnings, format_info, top, ..OpenFile::new(CsvReader { window, layout }, extra) })
}

impl Reader for CsvReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        let Layout { read_options, dialect, .. } = &*self.layout;
        let footer = reader::footer_length(&read_options.projection.options);
        let piece = self.window.piece(read_options.part_size, |bytes, is_all| match (footer, is_all) {
            (0, true) => Some(Cut { bytes: bytes.len(), lines: 0 }),
            (0, false) => cut(bytes, dialect),
            // The last records seen may be the footer, so they stay in the buffer until more follow.
            _ => cut_before_last(bytes, dialect, footer, is_all),
        })?;
        if piece.is_none() && footer > 0 {
            decode::check_footer(&mut self.window, &self.layout)?;
        }
        let layout = self.layout.clone();
        let is_last = self.window.peek(1)?.1;
        Ok(piece.map(|piece| Box::new(move || decode::rows(piece, is_last, layout)) as Decode))
    }

    fn last_record(&mut self) -> Result<Option<LastRecord>> {
        let line = self.window.line();
        let last = last_record(self.window.peek(limits::RECORD)?.0, &self.layout.dialect);
        Ok(last.map(|(record, below)| (String::from_utf8_lossy(record).into_owned(), line + below)))
    }

    fn window(&mut self) -> Option<&mut Window> {
        Some(&mut self.window)
    }
}
