//! Reads quarantined rows as the file that they came from would be read today.
//!
//! `_row` is plain JSON, which says less than the file did. What it lacks of one value is in its
//! spelling ([`marks`]), and what it lacks of the whole file is in a [`Form`].

mod form;
pub(crate) mod marks;
mod members;
mod saved;
mod typed;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use encoding_rs::Encoding;
use ingestia_core::text::encoding;

pub(crate) use self::form::{Family, Form, Needs};
pub(crate) use self::members::Members;
pub(crate) use self::saved::read_saved;
use super::json;
use super::reader::{Decode, Opened, Reader, Request, Rows, Sent};
use crate::Result;

/// The held rows of one file, in source order.
pub(crate) struct HeldRows {
    pub form: Arc<Form>,
    pub count: usize,
    pub get: Box<dyn Fn(usize) -> Result<HeldRecord> + Send + Sync>,
}

pub(crate) struct HeldRecord {
    /// Its `_row`.
    pub json: String,
    pub line: i64,
    /// Why the record could not be split into its fields, which reading `_row` would not show.
    pub malformed: Option<String>,
}

/// What the parts of one file share.
struct Layout {
    request: Request,
    form: Arc<Form>,
    /// Today's names for the fields of a file without a header.
    renames: HashMap<String, String>,
    /// How bytes that are not UTF-8 are read, if the dictionary has come to tell.
    encoding: Option<&'static Encoding>,
}

struct HeldReader {
    rows: Arc<HeldRows>,
    next: usize,
    layout: Arc<Layout>,
    ready: VecDeque<Decode>,
}

pub(super) fn open(rows: &Arc<HeldRows>, request: &Request) -> Result<Opened> {
    let (wanted, form) = (&request.wanted, rows.form.clone());
    let layout = Layout {
        renames: form.renames(wanted)?,
        encoding: wanted
            .options
            .encoding
            .as_deref()
            .and_then(encoding)
            .filter(|found| found.is_single_byte()),
        request: request.clone(),
        form,
    };
    let reader = HeldReader { rows: rows.clone(), next: 0, layout: Arc::new(layout), ready: VecDeque::new() };
    Ok(Opened { form: Form::clone(&rows.form), ..Opened::new(reader, Vec::new()) })
}

impl Reader for HeldReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        if self.ready.is_empty() && self.next < self.rows.count {
            let (records, layout) = (self.records()?, self.layout.clone());
            match layout.form.types() {
                Some(types) => self.ready.extend(typed::parts(records, &types, &layout.request)?),
                None => self.ready.push_back(Box::new(move || layout.decode(records))),
            }
        }
        Ok(self.ready.pop_front())
    }
}

impl HeldReader {
    /// Enough for one part.
    fn records(&mut self) -> Result<Vec<HeldRecord>> {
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
    fn decode(&self, records: Vec<HeldRecord>) -> Result<Rows> {
        let texts = records.iter().map(|record| match record.malformed {
            Some(_) => b"null".to_vec(),
            None if self.renames.is_empty() => marks::unmark(&record.json, self.encoding),
            None => {
                let renamed = Members::of(&record.json).renamed(&self.renames);
                marks::unmark(&renamed.to_string(), self.encoding)
            }
        });
        let mut rows = json::read_held(texts, self.form.family, &self.request)?;
        for (row, reason) in &mut rows.malformed {
            if let Some(held) = &records[*row as usize].malformed {
                *reason = held.as_str().into();
            }
        }
        // In JSON an absent key is NULL, and by position so is an absent field.
        if self.form.family == Family::Json || !self.form.positions.is_empty() {
            rows.seen = None;
        }
        Ok(as_held(rows, records))
    }
}

/// The rows at their first lines, and with their `_row` to the letter should they be held again.
fn as_held(rows: Rows, records: Vec<HeldRecord>) -> Rows {
    Rows { lines: records.iter().map(|record| record.line).collect(), sent: Arc::new(records), ..rows }
}

impl Sent for Vec<HeldRecord> {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        Members::of(&self[row].json).0
    }

    fn whole(&self, row: usize) -> Option<&str> {
        Some(&self[row].json)
    }
}
