//! Reads the start of delimited text: the lines to skip, the delimiter, the line ending and the header.

use std::cmp::Reverse;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::text::csv::{
    Cut, Dialect, Record, Records, UnclosedQuote, cut, cut_after, cut_before_last, ends_in_cr,
};
use ingestia_core::text::{Kind, Text};

use super::decode::unclosed_quote;
use crate::bytes::Window;
use crate::errors::names;
use crate::limits;
use crate::reader::{self, Header, HeaderScore, ReadOptions, TopRow, ambiguous_file, fit};

/// The candidate delimiters. Those with a space are for headers such as `"a", "b"`, whose quotes would otherwise be
/// part of the names.
const DELIMITERS: [&str; 9] = [",", ";", "\t", "|", "\u{1}", "\u{1f}", "~", ", ", "; "];

/// A candidate dialect, with the first rows as it parses them.
struct DialectCandidate {
    dialect: Dialect,
    rows: Vec<TopRow>,
    fit: Option<HeaderScore>,
    unclosed_at: Option<u64>,
}

/// Detects the dialect and the header, and leaves the window at the first data record. None if the file has no rows at
/// all.
pub(super) fn read(
    window: &mut Window,
    tabs_first: bool,
    read_options: &ReadOptions,
) -> Result<Option<(Dialect, Header)>> {
    let options = &read_options.projection.options;
    let announced = announced_delimiter(window.peek(limits::HEAD)?.0);
    skip_lines(window, options.skip_rows.max(announced.is_some().into()))?;
    let mut delimiters = match options.delimiter.as_deref().or(announced.as_deref()) {
        Some(delimiter) => vec![delimiter],
        None => DELIMITERS.to_vec(),
    };
    // The order decides only for a file of one column, where a comma may be part of a number.
    let marks = [options.decimal, options.thousands];
    delimiters.sort_by_key(|&delimiter| {
        (!(tabs_first && delimiter == "\t"), delimiter == "," && marks.contains(&Some(',')))
    });
    let head = window.peek(limits::HEAD)?.0;
    let dialects: Vec<_> =
        delimiters.into_iter().map(|delimiter| dialect(delimiter, head, read_options)).collect();

    let DialectCandidate { dialect, rows, fit, unclosed_at } = best_dialect(window, &dialects, read_options)?;
    let fit = match (fit, unclosed_at) {
        (Some(fit), None) => fit,
        (Some(fit), Some(_)) if fit.complete => fit,
        (_, Some(line)) => return Err(unclosed_quote(line)),
        (None, None) => return Ok(None),
    };
    let mut header = Header::new(read_options, &rows, fit)?;
    if options.delimiter.is_none() && header.warning.is_none() {
        header.warning = spaced(&header.names, &dialect.delimiter);
    }
    if header.rows_above > 0 {
        let end = window
            .search(limits::HEAD, |bytes, is_all| end_of(bytes, is_all, &dialect, header.rows_above))?;
        window.skip(end.unwrap_or_default());
    }
    Ok(Some((dialect, header)))
}

fn best_dialect(
    window: &mut Window,
    dialects: &[Dialect],
    read_options: &ReadOptions,
) -> Result<DialectCandidate> {
    let first = &dialects[0];
    let first_end = window.search(limits::HEAD, |bytes, is_all| end_of(bytes, is_all, first, 1))?;
    let line = window.line();
    let (head, is_all) = window.peek(limits::HEAD + first_end.unwrap_or_default().bytes)?;
    let candidates_of = |count| {
        dialects
            .iter()
            .map(move |dialect| DialectCandidate::new(head, is_all, line, dialect, count, read_options))
    };
    if read_options.projection.options.header != Some(false) && !read_options.projection.inputs.is_empty() {
        // The header is usually near the top. Try a few rows first, so that many small files do not each pay for a
        // long search.
        for count in [1, 8] {
            let complete =
                candidates_of(count).filter(|candidate| candidate.fit.is_some_and(|fit| fit.complete));
            if let Some(best) = complete.min_by_key(|candidate| Reverse(candidate.fit)) {
                return Ok(best);
            }
        }
    }
    let mut candidates: Vec<_> = candidates_of(limits::HEADER_SEARCH).collect();
    // If nothing fits, a quote that swallowed the header is the likeliest cause.
    let is_swallowed =
        |candidate: &DialectCandidate| candidate.fit.is_none() && candidate.unclosed_at.is_some();
    candidates.sort_by_key(|candidate| {
        Reverse((candidate.fit.is_some_and(|fit| fit.complete), is_swallowed(candidate), candidate.fit))
    });
    let splits = |candidate: &DialectCandidate| {
        candidate.dialect.delimiter.len() == 1 && candidate.rows.iter().any(|row| row.cells.len() > 1)
    };
    if let [best, next, ..] = &candidates[..]
        && read_options.projection.options.header == Some(false)
        && best.fit.is_some_and(|fit| fit.complete)
        && best.fit == next.fit
        && splits(best)
        && splits(next)
    {
        let both = names([best.dialect.delimiter.as_str(), next.dialect.delimiter.as_str()]);
        return Err(ambiguous_file("delimiter", &both, "delimiter"));
    }
    Ok(candidates.swap_remove(0))
}

impl DialectCandidate {
    fn new(
        head: &[u8],
        is_all: bool,
        line: u64,
        dialect: &Dialect,
        count: usize,
        read_options: &ReadOptions,
    ) -> Self {
        let whole = || cut(head, dialect);
        let end = end_of(head, is_all, dialect, count).or_else(whole).unwrap_or_default();
        let (records, unclosed) = Records::split(Text::new(head[..end.bytes].to_vec()), dialect);
        let rows: Vec<_> =
            records.records().iter().map(|record| TopRow::of(&records, record, line)).collect();
        let unclosed_at = unclosed.map(|UnclosedQuote { line: below }| line + u64::from(below));
        Self { dialect: dialect.clone(), fit: fit(read_options, &rows), rows, unclosed_at }
    }
}

impl TopRow {
    /// `first_line` is the line on which `records` starts.
    pub(super) fn of(records: &Records, record: &Record, first_line: u64) -> Self {
        Self {
            line: first_line + u64::from(record.line),
            cells: records.texts(record).take(limits::COLUMNS + 1).collect(),
        }
    }
}

/// Whether the first rows all have an empty field after the header's last. The window must be at the first data record.
pub(super) fn ends_in_delimiter(
    window: &mut Window,
    dialect: &Dialect,
    header: &Header,
    read_options: &ReadOptions,
) -> Result<bool> {
    let (head, is_all) = window.peek(limits::HEAD)?;
    let footer = reader::footer_length(&read_options.projection.options);
    let rows_end = (is_all && footer > 0)
        .then(|| cut_before_last(head, dialect, footer, true).unwrap_or_default().bytes);
    let width = header.names.len();
    let all_do = |count| {
        let end =
            end_of(head, is_all, dialect, count).or_else(|| cut(head, dialect)).unwrap_or_default().bytes;
        let (records, _) =
            Records::split(Text::new(head[..end.min(rows_end.unwrap_or(end))].to_vec()), dialect);
        let is_row = |record: &&Record| records.text_of(record, 0) != header.names[0];
        let full = records.records().iter().filter(is_row).filter(|record| record.fields as usize >= width);
        let ends_empty = Vec::from_iter(full.map(|record| {
            let last = record.fields as usize - 1;
            last >= width && records.cell(record, last).kind == Kind::Null
        }));
        (!ends_empty.is_empty()).then(|| !ends_empty.contains(&false))
    };
    // The first row decides this for most files.
    Ok(width > 0 && all_do(1) != Some(false) && all_do(limits::HEADER_SEARCH) == Some(true))
}

/// Warns if a space follows each delimiter. Strings are kept as written, which the author of `a, b` may not expect.
fn spaced(header: &[String], delimiter: &str) -> Option<Diagnostic> {
    let later = header.get(1..).filter(|later| !later.is_empty())?;
    later.iter().all(|name| name.starts_with(' ')).then(|| {
        Diagnostic::warning(
            Code::SpaceAfterDelimiter,
            "a space follows each delimiter, and string values keep it",
        )
        .with_help(format!("to drop it, set `source.delimiter` to {:?}", format!("{delimiter} ")))
    })
}

/// Returns the end of the first `count` rows, or else the end of the file.
fn end_of(bytes: &[u8], is_all: bool, dialect: &Dialect, count: usize) -> Option<Cut> {
    cut_after(bytes, dialect, count).or(is_all.then_some(Cut { bytes: bytes.len(), lines: 0 }))
}

fn dialect(delimiter: &str, head: &[u8], read_options: &ReadOptions) -> Dialect {
    let options = &read_options.projection.options;
    let quote = options.quote.as_ref().map_or(Some(b'"'), |quote| quote.bytes().next()).filter(u8::is_ascii);
    let escape = options.escape.and_then(|escape| u8::try_from(escape).ok()).filter(u8::is_ascii);
    let dialect = Dialect {
        quote,
        escape: escape.filter(|escape| Some(*escape) != quote),
        comment: options.comment.clone().filter(|comment| !comment.is_empty()),
        null_markers: options.null_values.clone(),
        ..Dialect::new(delimiter)
    };
    Dialect { cr_ends_lines: ends_in_cr(head, &dialect), ..dialect }
}

/// Parses Excel's delimiter hint, a first line such as `sep=;`.
fn announced_delimiter(head: &[u8]) -> Option<String> {
    let line = str::from_utf8(&head[..memchr::memchr2(b'\r', b'\n', head)?]).ok()?.trim_matches('"');
    let (key, delimiter) = line.split_at_checked(4)?;
    let first = delimiter.chars().next().filter(|first| delimiter.chars().all(|c| c == *first))?;
    key.eq_ignore_ascii_case("sep=").then(|| first.to_string())
}

/// Skips `count` physical lines, ignoring quotes.
fn skip_lines(window: &mut Window, mut count: u64) -> Result<()> {
    while count > 0 {
        let first_lines = |bytes: &[u8], is_all: bool| {
            let is_end =
                |&at: &usize| bytes[at] == b'\n' || bytes.get(at + 1).map_or(is_all, |next| *next != b'\n');
            let ends = memchr::memchr2_iter(b'\r', b'\n', bytes).filter(is_end).zip(1..=count);
            let all = is_all.then_some(Cut { bytes: bytes.len(), lines: 0 });
            ends.last().map(|(at, lines)| Cut { bytes: at + 1, lines }).or(all)
        };
        let Some(cut) = window.search(limits::HEAD, first_lines)?.filter(|cut| cut.bytes > 0) else { break };
        window.skip(cut);
        count -= cut.lines;
    }
    Ok(())
}
