//! Reads quarantined rows as if their original file were read under the current dictionary.
//!
//! `_row` is plain JSON, which holds less information than the file did. What is missing for a single value is encoded
//! in its escapes (see `reader::row_json`). What is missing for the whole file is in a [`SourceFormatInfo`].

mod saved;
mod typed;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use encoding_rs::Encoding;
use ingestia_common::cancel::Stop;
use ingestia_common::error::Result;
use ingestia_core::plan::{Format, Source};
use ingestia_core::text::encoding;
use ingestia_table::run_log::{FormatFamily, SourceFormatInfo};

pub use self::saved::read_saved;
use crate::formats::{self, expected_format};
use crate::reader::{
    self, Decode, Members, OpenFile, ReadOptions, Reader, Rows, SourceRecords, column_types, renames,
};
use crate::split::{BatchSource, Content};

/// The quarantined rows of one file, in source order.
pub struct QuarantinedRows {
    pub format_info: Arc<SourceFormatInfo>,
    pub count: usize,
    pub get: Box<dyn Fn(usize) -> Result<QuarantinedRecord> + Send + Sync>,
}

/// One quarantined row, as a replay reads it.
pub struct QuarantinedRecord {
    /// The value of `_row`.
    pub json: String,
    pub line: i64,
    /// Why the record could not be split into fields. Reading `_row` would not reproduce that error.
    pub malformed: Option<String>,
}

/// The state that all parts of one file share.
struct Layout {
    read_options: ReadOptions,
    format_info: Arc<SourceFormatInfo>,
    /// Maps old field names to current ones, for a file without a header.
    renames: HashMap<String, String>,
    /// The single-byte encoding for bytes that are not UTF-8, if the dictionary now declares one.
    encoding: Option<&'static Encoding>,
}

struct QuarantineReader {
    rows: Arc<QuarantinedRows>,
    next: usize,
    layout: Arc<Layout>,
    ready: VecDeque<Decode>,
}

pub(super) fn open(rows: &Arc<QuarantinedRows>, read_options: &ReadOptions) -> Result<OpenFile> {
    let projection = &read_options.projection;
    let format_info = rows.format_info.clone();
    let layout = Layout {
        renames: renames(&format_info, projection)?,
        encoding: projection
            .options
            .encoding
            .as_deref()
            .and_then(encoding)
            .filter(|found| found.is_single_byte()),
        read_options: read_options.clone(),
        format_info,
    };
    let reader =
        QuarantineReader { rows: rows.clone(), next: 0, layout: Arc::new(layout), ready: VecDeque::new() };
    Ok(OpenFile {
        format_info: SourceFormatInfo::clone(&rows.format_info),
        ..OpenFile::new(reader, Vec::new())
    })
}

impl BatchSource for QuarantinedRows {
    fn open(self: Arc<Self>, read_options: &ReadOptions, _: &Stop) -> Result<(OpenFile, Content)> {
        Ok((open(&self, read_options)?, Content::unhashed()))
    }
}

impl Reader for QuarantineReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        if self.ready.is_empty() && self.next < self.rows.count {
            let records = self.records()?;
            let layout = self.layout.clone();
            match column_types(&layout.format_info) {
                Some(types) => self.ready.extend(typed::parts(records, &types, &layout.read_options)?),
                None => self.ready.push_back(Box::new(move || layout.decode(records))),
            }
        }
        Ok(self.ready.pop_front())
    }
}

impl QuarantineReader {
    /// Fetches enough records for one part.
    fn records(&mut self) -> Result<Vec<QuarantinedRecord>> {
        let mut records = Vec::new();
        let mut bytes = 0;
        while self.next < self.rows.count && bytes < self.layout.read_options.part_size {
            let record = (self.rows.get)(self.next)?;
            (bytes, self.next) = (bytes + record.json.len(), self.next + 1);
            records.push(record);
        }
        Ok(records)
    }
}

impl Layout {
    /// Parses the records as JSON, and restores the kinds that the cells had in the original file.
    fn decode(&self, records: Vec<QuarantinedRecord>) -> Result<Rows> {
        let texts = records.iter().map(|record| match record.malformed {
            Some(_) => b"null".to_vec(),
            None if self.renames.is_empty() => reader::unmark(&record.json, self.encoding),
            None => {
                let renamed = Members::of(&record.json).renamed(&self.renames);
                reader::unmark(&renamed.to_string(), self.encoding)
            }
        });
        let mut rows = formats::read_quarantined(texts, self.format_info.family, &self.read_options)?;
        for (row, reason) in &mut rows.malformed {
            if let Some(stored_reason) = &records[*row as usize].malformed {
                *reason = stored_reason.as_str().into();
            }
        }
        // An absent JSON key is NULL, and so is an absent field when columns bind by position.
        if self.format_info.family == FormatFamily::Json || !self.format_info.positions.is_empty() {
            rows.seen = None;
        }
        Ok(with_original_rows(rows, records))
    }
}

/// Gives the rows their original line numbers, and keeps `_row` verbatim in case they are quarantined again.
fn with_original_rows(rows: Rows, records: Vec<QuarantinedRecord>) -> Rows {
    Rows {
        lines: records.iter().map(|record| record.line).collect(),
        source_records: Arc::new(records),
        ..rows
    }
}

impl SourceRecords for Vec<QuarantinedRecord> {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        Members::of(&self[row].json).0
    }

    fn whole(&self, row: usize) -> Option<&str> {
        Some(&self[row].json)
    }
}

/// Infers the format info from the file's name and the dictionary, for rows of a run that did not store it.
pub fn guess_format_info(identity: &str, source: &Source) -> SourceFormatInfo {
    SourceFormatInfo::of(match expected_format(identity, source) {
        _ if source.is_tabular() || source.format == Some(Format::Delta) => FormatFamily::Typed,
        format => format.map_or(FormatFamily::Json, |format| format.family()),
    })
}
