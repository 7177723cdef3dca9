//! Estimates the expanded size of an OpenDocument workbook, where one cell or row can be repeated a million times.

use std::io::BufRead;

use quick_xml::events::{BytesStart, Event};

/// The minimum number of bytes that calamine allocates for a cell, filled or not.
const CELL: u64 = 32;

/// Returns the size of all sheets in bytes with their repeats expanded, each up to its last filled row and column.
pub(super) fn expanded_size(content: impl BufRead) -> quick_xml::Result<u64> {
    let mut reader = quick_xml::Reader::from_reader(content);
    let mut buffer = Vec::new();
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().check_end_names = false;
    let mut total = 0_u64;
    let mut sheet = Extent::default();
    loop {
        buffer.clear();
        let before = reader.buffer_position();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) => match tag.name().0 {
                "table:table" => total = total.saturating_add(std::mem::take(&mut sheet).weight()),
                "table:table-row" => sheet.start_row(&tag),
                "table:table-cell" | "table:covered-table-cell" => sheet.start_cell(&tag, before),
                _ => {}
            },
            Event::End(tag) if tag.name().0.ends_with("table-cell") => sheet.end_cell(before),
            Event::Eof => return Ok(total.saturating_add(sheet.weight())),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Extent {
    /// The last row and column that the current cell stands for.
    row: u64,
    column: u64,
    row_repeats: u64,
    /// If the current cell is filled: where it starts in the XML, and how many cells it stands for.
    filled: Option<(u64, u64)>,
    height: u64,
    width: u64,
    /// The size of the filled cells' XML, with repeats expanded.
    text: u64,
}

impl Extent {
    fn start_row(&mut self, tag: &BytesStart) {
        self.row_repeats = repeats(tag, "table:number-rows-repeated");
        (self.row, self.column) = (self.row.saturating_add(self.row_repeats), 0);
    }

    fn start_cell(&mut self, tag: &BytesStart, at: u64) {
        let repeats = repeats(tag, "table:number-columns-repeated");
        self.column = self.column.saturating_add(repeats);
        let is_value = |key: &str| key.starts_with("office:") || key == "table:formula";
        let is_filled = tag.attributes().flatten().any(|attribute| is_value(attribute.key.0));
        self.filled = is_filled.then(|| (at, repeats.saturating_mul(self.row_repeats)));
    }

    fn end_cell(&mut self, at: u64) {
        if let Some((start, count)) = self.filled.take() {
            (self.height, self.width) = (self.row, self.width.max(self.column));
            self.text = self.text.saturating_add(at.saturating_sub(start).saturating_mul(count));
        }
    }

    fn weight(&self) -> u64 {
        self.height.saturating_mul(self.width).saturating_mul(CELL).max(self.text)
    }
}

fn repeats(tag: &BytesStart, name: &str) -> u64 {
    tag.try_get_attribute(name).ok().flatten().and_then(|count| count.value.parse().ok()).unwrap_or(1)
}
