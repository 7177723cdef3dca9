//! Reads quarantined rows as the file that they came from would be read today.
//!
//! `_row` is plain JSON, which says less than the file did. What it lacks of one value is in its
//! spelling ([`marks`]), and what it lacks of the whole file is in a [`SourceFormatInfo`].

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

/// The held rows of one file, in source order.
pub struct QuarantinedRows {
    pub form: Arc<SourceFormatInfo>,
    pub count: usize,
    pub get: Box<dyn Fn(usize) -> Result<QuarantinedRecord> + Send + Sync>,
}

pub struct QuarantinedRecord {
    /// Its `_row`.
    pub json: String,
    pub line: i64,
    /// Why the record could not be split into its fields, which reading `_row` would not show.
    pub malformed: Option<String>,
}

/// What the parts of one file share.
struct Layout {
    request: ReadOptions,
    form: Arc<SourceFormatInfo>,
    /// Today's names for the fields of a file without a header.
    renames: HashMap<String, String>,
    /// How bytes that are not UTF-8 are read, if the dictionary has come to tell.
    encoding: Option<&'static Encoding>,
}

struct QuarantineReader {
    rows: Arc<QuarantinedRows>,
    next: usize,
    layout: Arc<Layout>,
    ready: VecDeque<Decode>,
}

pub(super) fn open(rows: &Arc<QuarantinedRows>, request: &ReadOptions) -> Result<OpenFile> {
    let (wanted, form) = (&request.wanted, rows.form.clone());
    let layout = Layout {
        renames: renames(&form, wanted)?,
        encoding: wanted
            .options
            .encoding
            .as_deref()
            .and_then(encoding)
            .filter(|found| found.is_single_byte()),
        request: request.clone(),
        form,
    };
    let reader =
        QuarantineReader { rows: rows.clone(), next: 0, layout: Arc::new(layout), ready: VecDeque::new() };
    Ok(OpenFile { form: SourceFormatInfo::clone(&rows.form), ..OpenFile::new(reader, Vec::new()) })
}

impl BatchSource for QuarantinedRows {
    fn open(self: Arc<Self>, request: &ReadOptions, _: &Stop) -> Result<(OpenFile, Content)> {
        Ok((open(&self, request)?, Content::unhashed()))
    }
}

impl Reader for QuarantineReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        if self.ready.is_empty() && self.next < self.rows.count {
            let (records, layout) = (self.records()?, self.layout.clone());
            match column_types(&layout.form) {
                Some(types) => self.ready.extend(typed::parts(records, &types, &layout.request)?),
                None => self.ready.push_back(Box::new(move || layout.decode(records))),
            }
        }
        Ok(self.ready.pop_front())
    }
}

impl QuarantineReader {
    /// Enough for one part.
    fn records(&mut self) -> Result<Vec<QuarantinedRecord>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while self.next < self.rows.count && bytes < self.layout.request.part_size {
            let record = (self.rows.get)(self.next)?;
            (bytes, self.next) = (bytes + record.json.len(), self.next + 1);
            records.push(record);
        }
        Ok(records)
    }
}

impl Layout {
    /// The records are read as JSON, whose cells then get back the kinds that the file gave them.
    fn decode(&self, records: Vec<QuarantinedRecord>) -> Result<Rows> {
        let texts = records.iter().map(|record| match record.malformed {
            Some(_) => b"null".to_vec(),
            None if self.renames.is_empty() => reader::unmark(&record.json, self.encoding),
            None => {
                let renamed = Members::of(&record.json).renamed(&self.renames);
                reader::unmark(&renamed.to_string(), self.encoding)
            }
        });
        let mut rows = formats::read_held(texts, self.form.family, &self.request)?;
        for (row, reason) in &mut rows.malformed {
            if let Some(held) = &records[*row as usize].malformed {
                *reason = held.as_str().into();
            }
        }
        // In JSON an absent key is NULL, and by position so is an absent field.
        if self.form.family == FormatFamily::Json || !self.form.positions.is_empty() {
            rows.seen = None;
        }
        Ok(as_held(rows, records))
    }
}

/// The rows at their first lines, and with their `_row` to the letter should they be held again.
fn as_held(rows: Rows, records: Vec<QuarantinedRecord>) -> Rows {
    Rows { lines: records.iter().map(|record| record.line).collect(), sent: Arc::new(records), ..rows }
}

impl SourceRecords for Vec<QuarantinedRecord> {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        Members::of(&self[row].json).0
    }

    fn whole(&self, row: usize) -> Option<&str> {
        Some(&self[row].json)
    }
}

/// For the rows of a run that kept no form, as far as the file's name and the dictionary tell.
pub fn guess_form(identity: &str, source: &Source) -> SourceFormatInfo {
    SourceFormatInfo::of(match expected_format(identity, source) {
        _ if source.is_tabular() || source.format == Some(Format::Delta) => FormatFamily::Typed,
        format => format.map_or(FormatFamily::Json, |format| format.family()),
    })
}
