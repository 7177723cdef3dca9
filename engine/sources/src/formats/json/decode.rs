//! Turns JSON records into typed rows.

use std::ops::Range;
use std::sync::Arc;

use ingestia_common::cast::Reasons;
use ingestia_common::error::Result;
use ingestia_core::text::json::{self, Extent, MAX_DEPTH};
use ingestia_core::text::{Cell, Kind};
use ingestia_table::run_log::FormatFamily;

use super::document::broken;
use super::keys::{Flaw, Keys};
use super::{Found, Layout};
use crate::problems::{at_line, too_large};
use crate::reader::{self, Columns, Members, Rows, SourceRecords, tiles};

pub(super) fn rows(found: Found, layout: &Layout) -> Result<Rows> {
    let found = if let Some(header) = &layout.header { found.named(header, &layout.request)? } else { found };
    decode(found, layout, false)
}

/// Concatenated objects on one line are rare, so they are looked for only after a line fails to parse. `is_split` is
/// set on that second pass.
fn decode(found: Found, layout: &Layout, is_unglued: bool) -> Result<Rows> {
    let (wanted, count) = (&*layout.request.wanted, found.records.len());
    let width = wanted.inputs.len();
    let mut keys = Keys::new(&layout.request);
    let mut columns =
        Columns::new(wanted, &found.text, count, layout.held_from != Some(FormatFamily::Text), |_| true);
    let (mut malformed, mut seen, mut cells) = (Reasons::new(), vec![false; width], Vec::new());
    for tile in tiles(count) {
        cells.resize(tile.len() * width, Cell::NULL);
        for (at, row) in tile.clone().enumerate() {
            match keys.read(found.record(row), &mut cells[at * width..][..width]) {
                Ok(()) => keys.note_seen(&mut seen),
                Err(Flaw::Broken(_)) if !is_unglued => return decode(found.unglued(), layout, true),
                Err(flaw) => malformed.push((row as u32, found.judge(row, flaw, layout)?.into())),
            }
        }
        columns.extend(tile.len(), |input, column| {
            column.iter_mut().zip(cells.chunks_exact(width)).for_each(|(cell, row)| *cell = row[input]);
            found.text.check(column);
            if let Some(family) = layout.held_from {
                column.iter_mut().for_each(|cell| *cell = reader::restore(family, *cell));
            }
        });
    }
    let values = columns.finish(|row, input| {
        keys.read(found.record(row), &mut cells[..width]).ok()?;
        found.text.checked(cells[input]).show().map(String::from)
    })?;
    Ok(Rows {
        lines: found.records.iter().map(|(_, line)| *line as i64).collect(),
        seen: (malformed.len() < count).then_some(seen),
        extra: keys.extra(),
        values,
        malformed,
        sent: Arc::new(found),
    })
}

impl Found {
    pub(super) fn record(&self, row: usize) -> &str {
        &self.text.as_str()[self.records[row].0.clone()]
    }

    /// Splits each line that holds only objects into one record for each object.
    fn unglued(&self) -> Self {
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
        Self { text: self.text.clone(), records: records.collect(), sound_until: self.sound_until }
    }

    /// Returns why the row is malformed, or the error that rejects the whole file.
    fn judge(&self, row: usize, flaw: Flaw, layout: &Layout) -> Result<String> {
        let (span, line) = &self.records[row];
        match flaw {
            Flaw::Twins => Ok("has two keys that fit one declared column".to_owned()),
            Flaw::NoObject if let Some(header) = &layout.header => {
                Ok(format!("is not an array of {} items, as the first is", header.names.len()))
            }
            Flaw::NoObject => Ok("is not a JSON object".to_owned()),
            Flaw::Broken(fault) if fault.too_deep => {
                let message = format!("a record nests deeper than the limit of {MAX_DEPTH} levels");
                Err(at_line(too_large(message, "flatten it, or send the deep part as a string"), *line))
            }
            Flaw::Broken(fault) if span.end <= self.sound_until => {
                Ok(format!("is not valid JSON from byte {} on", fault.at + 1))
            }
            Flaw::Broken(fault) => {
                let before = &self.record(row).as_bytes()[..fault.at];
                Err(broken(line + memchr::memchr_iter(b'\n', before).count() as u64))
            }
        }
    }
}

impl SourceRecords for Found {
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
