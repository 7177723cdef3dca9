//! Turns JSON records into typed rows.

use std::ops::Range;
use std::sync::Arc;

use ingestia_common::cast::Reasons;
use ingestia_common::error::Result;
use ingestia_core::text::json::{self, Extent, MAX_DEPTH};
use ingestia_core::text::{Cell, Kind};
use ingestia_table::run_log::FormatFamily;

use super::document::invalid_json;
use super::keys::{Keys, RecordError};
use super::{Layout, RawRecords};
use crate::errors::{at_line, too_large};
use crate::reader::{self, Columns, Members, Rows, SourceRecords, tiles};

pub(super) fn rows(raw: RawRecords, layout: &Layout) -> Result<Rows> {
    let raw = if let Some(header) = &layout.header { raw.named(header, &layout.read_options)? } else { raw };
    decode(raw, layout, false)
}

/// Concatenated objects on one line are rare, so they are looked for only after a line fails to parse. `is_split` is
/// set on that second pass.
fn decode(raw: RawRecords, layout: &Layout, is_split: bool) -> Result<Rows> {
    let projection = &*layout.read_options.projection;
    let count = raw.records.len();
    let width = projection.inputs.len();
    let mut keys = Keys::new(&layout.read_options);
    let mut columns = Columns::new(
        projection,
        &raw.text,
        count,
        layout.original_family != Some(FormatFamily::Text),
        |_| true,
    );
    let mut malformed = Reasons::new();
    let mut seen = vec![false; width];
    let mut cells = Vec::new();
    for tile in tiles(count) {
        cells.resize(tile.len() * width, Cell::NULL);
        for (at, row) in tile.clone().enumerate() {
            match keys.read(raw.record(row), &mut cells[at * width..][..width]) {
                Ok(()) => keys.note_seen(&mut seen),
                Err(RecordError::Broken(_)) if !is_split => {
                    return decode(raw.split_concatenated(), layout, true);
                }
                Err(error) => malformed.push((row as u32, raw.explain_error(row, error, layout)?.into())),
            }
        }
        columns.extend(tile.len(), |input, column| {
            column.iter_mut().zip(cells.chunks_exact(width)).for_each(|(cell, row)| *cell = row[input]);
            raw.text.check(column);
            if let Some(family) = layout.original_family {
                column.iter_mut().for_each(|cell| *cell = reader::restore(family, *cell));
            }
        });
    }
    let values = columns.finish(|row, input| {
        keys.read(raw.record(row), &mut cells[..width]).ok()?;
        raw.text.checked(cells[input]).show().map(String::from)
    })?;
    Ok(Rows {
        lines: raw.records.iter().map(|(_, line)| *line as i64).collect(),
        seen: (malformed.len() < count).then_some(seen),
        extra: keys.extra(),
        values,
        malformed,
        source_records: Arc::new(raw),
    })
}

impl RawRecords {
    pub(super) fn record(&self, row: usize) -> &str {
        &self.text.as_str()[self.records[row].0.clone()]
    }

    /// Splits each line that holds only objects into one record for each object.
    fn split_concatenated(&self) -> Self {
        let text = self.text.as_str();
        let objects = |mut rest: Range<usize>| {
            let mut objects = Vec::new();
            while let Some(start) = text[rest.clone()].bytes().position(|byte| !json::is_space(byte)) {
                let start = rest.start + start;
                let end = start + Extent::default().feed(&text.as_bytes()[start..rest.end])?;
                json::members(text.get(start..end)?, |_, _| {}).ok()?;
                objects.push(start..end);
                rest.start = end;
            }
            Some(objects)
        };
        let records = self.records.iter().flat_map(|(span, line)| {
            objects(span.clone())
                .unwrap_or_else(|| Vec::from_iter([span.clone()]))
                .into_iter()
                .map(|span| (span, *line))
        });
        Self {
            text: self.text.clone(),
            records: records.collect(),
            recoverable_until: self.recoverable_until,
        }
    }

    /// Returns why the row is malformed, or the error that rejects the whole file.
    fn explain_error(&self, row: usize, error: RecordError, layout: &Layout) -> Result<String> {
        let (span, line) = &self.records[row];
        match error {
            RecordError::DuplicateKeys => Ok("has two keys that fit one declared column".to_owned()),
            RecordError::NotAnObject if let Some(header) = &layout.header => {
                Ok(format!("is not an array of {} items, as the first is", header.names.len()))
            }
            RecordError::NotAnObject => Ok("is not a JSON object".to_owned()),
            RecordError::Broken(syntax_error) if syntax_error.too_deep => {
                let message = format!("a record nests deeper than the limit of {MAX_DEPTH} levels");
                Err(at_line(too_large(message, "flatten it, or send the deep part as a string"), *line))
            }
            RecordError::Broken(syntax_error) if span.end <= self.recoverable_until => {
                Ok(format!("is not valid JSON from byte {} on", syntax_error.at + 1))
            }
            RecordError::Broken(syntax_error) => {
                let before = &self.record(row).as_bytes()[..syntax_error.at];
                Err(invalid_json(line + memchr::memchr_iter(b'\n', before).count() as u64))
            }
        }
    }
}

impl SourceRecords for RawRecords {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        let mut members = Vec::new();
        let read = json::members(self.record(row), |key, value| {
            let value = reader::of_json(value, self.text.checked(value).kind == Kind::Garbled);
            members.push((json::key(self.text.checked(key)).into_owned(), value));
        });
        if read.is_err() {
            let line = self.text.checked(Cell::new(Kind::Text, self.record(row).trim_end_matches('\r')));
            return vec![(Members::LINE.to_owned(), reader::of_text(line))];
        }
        members
    }
}
