//! Records that are arrays. As in delimited text, the first names the items, unless they bind by position.

use std::sync::Arc;

use ingestia_core::text::{Kind, json};

use super::Found;
use crate::Result;
use crate::source::header::{Header, TopRow, fit};
use crate::source::reader::Request;

/// None unless the file's first record is an array of plain values.
pub(super) fn header(first: &Found, request: &Request) -> Result<Option<Header>> {
    let Some(&(_, line)) = first.records.first() else { return Ok(None) };
    let (mut cells, mut is_nested) = (Vec::new(), false);
    let read = json::items(first.record(0), |item| {
        cells.push(item.show().unwrap_or_default().into_owned());
        is_nested |= item.kind == Kind::Json;
    });
    if read.is_err() || cells.is_empty() || (is_nested && request.wanted.options.header != Some(false)) {
        return Ok(None);
    }
    let rows = [TopRow { line, cells }];
    fit(request, &rows).map(|fit| Header::new(request, &rows, fit)).transpose()
}

impl Found {
    /// Makes an object of each array that has one item for each of these names, which are JSON strings.
    pub(super) fn named(self, names: &[String]) -> Self {
        let (mut text, mut records, mut sound_until) = (String::new(), Vec::new(), 0);
        for (row, (span, line)) in self.records.iter().enumerate() {
            let (start, mut members) = (text.len(), Vec::new());
            let read = json::items(self.record(row), |item| {
                members.push(match item.kind {
                    Kind::Null => "null".to_owned(),
                    Kind::Text | Kind::Escaped => format!("\"{}\"", item.text),
                    _ => item.text.to_owned(),
                });
            });
            if read.is_ok() && members.len() == names.len() {
                let members = names.iter().zip(members).map(|(name, value)| format!("{name}:{value}"));
                text += &format!("{{{}}}", Vec::from_iter(members).join(","));
            } else {
                text += self.record(row);
            }
            records.push((start..text.len(), *line));
            sound_until = if span.end <= self.sound_until { text.len() } else { sound_until };
        }
        Self { text: Arc::new(self.text.rearranged(text)), records, sound_until }
    }
}
