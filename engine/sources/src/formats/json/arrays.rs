//! Reads JSON records that are arrays. As in delimited text, the first record is the header, unless columns bind by
//! position.

use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::text::{Kind, json};

use super::RawRecords;
use crate::reader::{Header, ReadOptions, TopRow, fit, json_text};

/// Reads the header. None unless the file's first record is an array of scalars.
pub(super) fn header(first: &RawRecords, read_options: &ReadOptions) -> Result<Option<Header>> {
    let by_position = read_options.projection.options.header == Some(false);
    let row = first
        .plain_items(0)
        .filter(|(row, kinds)| !row.cells.is_empty() && (by_position || !kinds.contains(&Kind::Json)));
    let Some((row, kinds)) = row else { return Ok(None) };
    let rows = [row];
    let mut header = fit(read_options, &rows).map(|fit| Header::new(read_options, &rows, fit)).transpose()?;
    if let Some(top) = header.as_mut().and_then(|header| header.top.as_mut()) {
        top.is_record |= kinds.iter().any(|kind| !matches!(kind, Kind::Text | Kind::Escaped));
    }
    Ok(header)
}

impl RawRecords {
    /// Returns a record's items as text, with their kinds. None unless the record exists and is an array.
    fn plain_items(&self, row: usize) -> Option<(TopRow, Vec<Kind>)> {
        let line = self.records.get(row)?.1;
        let mut cells = Vec::new();
        let mut kinds = Vec::new();
        let read = json::items(self.record(row), |item| {
            cells.push(item.show().unwrap_or_default().into_owned());
            kinds.push(item.kind);
        });
        read.ok().map(|_| (TopRow { line, cells }, kinds))
    }

    /// Rewrites each array that has one item for each header name as an object. Repeated headers are dropped.
    pub(super) fn named(self, header: &Header, read_options: &ReadOptions) -> Result<Self> {
        let names = Vec::from_iter(header.names.iter().map(|name| json_text(Some(name))));
        let mut text = String::new();
        let mut records = Vec::new();
        let mut recoverable_until = 0;
        for (row, (span, line)) in self.records.iter().enumerate() {
            let start = text.len();
            let mut members = Vec::new();
            let read = json::items(self.record(row), |item| {
                members.push(match item.kind {
                    Kind::Null => "null".to_owned(),
                    Kind::Text | Kind::Escaped => format!("\"{}\"", item.text),
                    _ => item.text.to_owned(),
                });
            });
            if members.iter().take(2).any(|item| header.may_be_name(item.trim_matches('"')))
                && let Some((items, _)) = self.plain_items(row)
                && header.is_repeated_by(read_options, &items)?
            {
                continue;
            }
            if read.is_ok() && members.len() == names.len() {
                let members = names.iter().zip(members).map(|(name, value)| format!("{name}:{value}"));
                text += &format!("{{{}}}", Vec::from_iter(members).join(","));
            } else {
                text += self.record(row);
            }
            records.push((start..text.len(), *line));
            recoverable_until =
                if span.end <= self.recoverable_until { text.len() } else { recoverable_until };
        }
        Ok(Self { text: Arc::new(self.text.rearranged(text)), records, recoverable_until })
    }
}
