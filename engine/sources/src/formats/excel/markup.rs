//! Reads sheet metadata that calamine does not expose, directly from the XML.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::ops::RangeInclusive;

use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A row and a column, counted from 0.
pub(super) type Position = (u32, u32);

pub(super) struct Area {
    pub rows: RangeInclusive<u32>,
    pub columns: RangeInclusive<u32>,
}

/// The metadata that affects a sheet's values.
#[derive(Default)]
pub(super) struct Markup {
    pub merged: Vec<Area>,
    /// The totals rows of the sheet's Excel tables.
    pub totals: Vec<Area>,
    /// The exact digits of integers that a float would misprint: long ones, and those that their format pads with
    /// zeros.
    pub digits: HashMap<Position, String>,
    /// Whether the writing program calculated no formulas, and saved 0 for each.
    pub is_uncalculated: bool,
}

enum Item<'a> {
    Start(&'a BytesStart<'a>),
    Text(&'a str),
}

/// Visits the elements of one XML part of the archive. A missing part has no elements.
fn visit(archive: &mut ZipArchive<File>, part: &str, mut visit: impl FnMut(Item)) -> Result<()> {
    let Some(name) =
        archive.file_names().flatten().find(|name| name.eq_ignore_ascii_case(part)).map(String::from)
    else {
        return Ok(());
    };
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(archive.by_name(&name)?));
    let mut buffer = Vec::new();
    reader.config_mut().check_end_names = false;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) | Event::Empty(tag) => visit(Item::Start(&tag)),
            Event::Text(text) => visit(Item::Text(&text)),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

fn elements(
    archive: &mut ZipArchive<File>,
    part: &str,
    mut each: impl FnMut(&str, &BytesStart),
) -> Result<()> {
    visit(archive, part, |item| {
        if let Item::Start(tag) = item {
            each(tag.local_name().as_ref(), tag);
        }
    })
}

fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let found = tag
        .attributes()
        .with_checks(false)
        .flatten()
        .find(|found| found.key.local_name().as_ref() == name)?;
    Some(quick_xml::escape::unescape(&found.value).ok()?.into_owned())
}

fn number(tag: &BytesStart, name: &str) -> Option<u32> {
    attribute(tag, name)?.parse().ok()
}

/// Returns the path, id and relationship type of each part that `part` refers to.
fn related(archive: &mut ZipArchive<File>, part: &str) -> Result<Vec<[String; 3]>> {
    let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
    let mut found = Vec::new();
    let base = url::Url::parse(&format!("file:///{part}"))?;
    elements(archive, format!("{folder}/_rels/{name}.rels").trim_start_matches('/'), |_, tag| {
        let target = attribute(tag, "Target")
            .and_then(|target| Some(base.join(&target).ok()?.path().get(1..)?.to_owned()));
        if let [Some(path), Some(id), Some(kind)] = [target, attribute(tag, "Id"), attribute(tag, "Type")] {
            found.push([path, id, kind]);
        }
    })?;
    Ok(found)
}

impl Markup {
    /// `has_long_numbers` means that the sheet has a number beyond the range of integers that a float represents
    /// exactly.
    pub fn of_xlsx(
        archive: &mut ZipArchive<File>,
        sheet: &str,
        has_long_numbers: bool,
        may_merge: bool,
    ) -> Result<Self> {
        let of_kind = |parts: &[[String; 3]], ending: &str| {
            Vec::from_iter(
                parts.iter().filter(|[.., kind]| kind.ends_with(ending)).map(|[path, ..]| path.clone()),
            )
        };
        let book = of_kind(&related(archive, "")?, "/officeDocument")
            .pop()
            .unwrap_or_else(|| "xl/workbook.xml".to_owned());
        let mut markup = Self::default();
        let mut own_id = None;
        elements(archive, &book, |name, tag| match name {
            "sheet" if attribute(tag, "name").as_deref() == Some(sheet) => own_id = attribute(tag, "id"),
            "calcPr" => {
                markup.is_uncalculated =
                    matches!(attribute(tag, "fullCalcOnLoad").as_deref(), Some("1" | "true"))
            }
            _ => {}
        })?;
        let parts = related(archive, &book)?;
        let Some([part, ..]) = parts.iter().find(|[_, id, _]| Some(id) == own_id.as_ref()) else {
            return Ok(markup);
        };
        for table in of_kind(&related(archive, part)?, "/table") {
            elements(archive, &table, |name, tag| {
                let count = number(tag, "totalsRowCount").filter(|count| name == "table" && *count > 0);
                markup.totals.extend(count.zip(area(tag)).map(|(count, Area { rows, columns })| Area {
                    rows: rows.end().saturating_sub(count - 1)..=*rows.end(),
                    columns,
                }));
            })?;
        }
        let widths = of_kind(&parts, "/styles")
            .pop()
            .map(|styles| padded_widths(archive, &styles))
            .transpose()?
            .unwrap_or_default();
        let reads_cells = has_long_numbers || widths.iter().any(|&width| width > 1);
        if reads_cells || may_merge {
            markup.read_sheet(archive, part, reads_cells.then_some(&widths))?;
        }
        Ok(markup)
    }

    /// Reads the merged ranges. If `widths`, the padded width of each style, is given, it also reads the digits of
    /// numeric cells.
    fn read_sheet(
        &mut self,
        archive: &mut ZipArchive<File>,
        part: &str,
        widths: Option<&[usize]>,
    ) -> Result<()> {
        let mut next = (0, 0);
        let mut cell = None;
        let mut rows = 0_u32;
        let mut is_value = false;
        visit(archive, part, |item| match (item, widths) {
            (Item::Start(tag), _) if tag.local_name().as_ref() == "mergeCell" => {
                self.merged.extend(area(tag))
            }
            (_, None) => {}
            (Item::Start(tag), Some(widths)) => {
                is_value = tag.local_name().as_ref() == "v";
                match tag.local_name().as_ref() {
                    "row" => {
                        rows = number(tag, "r").unwrap_or(rows.saturating_add(1));
                        next = (rows.saturating_sub(1), 0);
                    }
                    "c" => {
                        let at = attribute(tag, "r").and_then(|name| position(&name)).unwrap_or(next);
                        let width = number(tag, "s")
                            .and_then(|style| widths.get(style as usize))
                            .map_or(0, |width| *width);
                        cell = attribute(tag, "t").is_none_or(|kind| kind == "n").then_some((at, width));
                        next = (at.0, at.1.saturating_add(1));
                    }
                    _ => {}
                }
            }
            (Item::Text(text), _) => {
                if let Some((at, width)) = cell.take_if(|_| is_value) {
                    self.note_digits(at, text.trim(), width);
                }
            }
        })
    }

    pub fn of_ods(archive: &mut ZipArchive<File>, sheet: &str) -> Result<Self> {
        let mut markup = Self::default();
        let mut is_own = false;
        let mut value = None;
        let mut row = 0;
        let mut next_row = 0_u32;
        let mut column = 0_u32;
        visit(archive, "content.xml", |item| match item {
            Item::Start(tag) => match tag.local_name().as_ref() {
                "table" => (is_own, next_row) = (attribute(tag, "name").as_deref() == Some(sheet), 0),
                "table-row" => {
                    (row, column) = (next_row, 0);
                    next_row = row.saturating_add(number(tag, "number-rows-repeated").unwrap_or(1));
                }
                "table-cell" | "covered-table-cell" if is_own => {
                    let [height, width, repeats] =
                        ["number-rows-spanned", "number-columns-spanned", "number-columns-repeated"]
                            .map(|name| number(tag, name).unwrap_or(1).max(1));
                    let rows = row..=row.saturating_add(height - 1);
                    let columns = column..=column.saturating_add(width - 1);
                    markup.merged.extend((height > 1 || width > 1).then_some(Area { rows, columns }));
                    value = attribute(tag, "value").map(|stored| (column, repeats, stored));
                    column = column.saturating_add(repeats);
                }
                _ => {}
            },
            // The text of a numeric cell is its formatted value.
            Item::Text(shown) if !shown.trim().is_empty() => {
                let Some((first, repeats, stored)) = value.take() else { return };
                let width = if shown.starts_with('0') && shown.trim_start_matches('0') == stored {
                    shown.len()
                } else {
                    0
                };
                for at in (row..next_row)
                    .flat_map(|row| (first..first.saturating_add(repeats)).map(move |column| (row, column)))
                {
                    markup.note_digits(at, &stored, width);
                }
            }
            Item::Text(_) => {}
        })?;
        Ok(markup)
    }

    fn note_digits(&mut self, at: Position, stored: &str, width: usize) {
        let digits = stored.strip_prefix('-').unwrap_or(stored);
        let is_whole = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        if is_whole && digits.len() > 15 {
            self.digits.insert(at, stored.to_owned());
        } else if is_whole && digits == stored && digits.len() < width {
            self.digits.insert(at, format!("{digits:0>width$}"));
        }
    }
}

/// Returns, for each cell style, the width to which it pads an integer with zeros.
fn padded_widths(archive: &mut ZipArchive<File>, styles: &str) -> Result<Vec<usize>> {
    let mut formats = HashMap::new();
    let mut widths = Vec::new();
    let mut is_of_cells = false;
    elements(archive, styles, |name, tag| match name {
        "numFmt" if widths.is_empty() => {
            formats.extend(number(tag, "numFmtId").zip(attribute(tag, "formatCode")))
        }
        "cellXfs" | "cellStyleXfs" => is_of_cells = name == "cellXfs",
        "xf" if is_of_cells => {
            widths.push(number(tag, "numFmtId").and_then(|id| formats.get(&id)).map_or(0, |code| zeros(code)))
        }
        _ => {}
    })?;
    Ok(widths)
}

/// Counts the zeros of a format such as `00000` or `000-00-0000`. A format with decimals or a percent sign is for
/// amounts, and counts as 0.
fn zeros(code: &str) -> usize {
    let code = code.split(';').next().unwrap_or(code);
    let outside = String::from_iter(code.split(['"', '[', ']']).step_by(2));
    let is_code = outside.chars().all(|c| "0-\\ _()/".contains(c));
    if is_code { outside.matches('0').count().min(64) } else { 0 }
}

fn area(tag: &BytesStart) -> Option<Area> {
    let reference = attribute(tag, "ref")?;
    let (first, last) = reference.split_once(':')?;
    let first = position(first)?;
    let last = position(last)?;
    Some(Area { rows: first.0..=last.0, columns: first.1..=last.1 })
}

/// Parses a cell reference such as `B12`.
fn position(name: &str) -> Option<Position> {
    let (letters, row) =
        name.split_at(name.find(|c: char| !c.is_ascii_alphabetic()).filter(|at| (1..=3).contains(at))?);
    let column =
        letters.bytes().fold(0, |column, letter| column * 26 + u32::from(letter.to_ascii_uppercase() - b'@'));
    Some((row.parse::<u32>().ok()?.checked_sub(1)?, column - 1))
}
