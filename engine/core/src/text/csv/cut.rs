//! Finds record boundaries at which a file can be split into parts.

use super::Dialect;
use super::mask::{mask_through, positions, with_cpu_features};
use super::scanner::{Block, Scanner};

/// A record boundary: the position just after a record's line ending.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cut {
    pub bytes: usize,
    /// The number of line breaks before the boundary.
    pub lines: u64,
}

/// Returns the end of the last record that is known to be complete, given that more input may follow `data`.
pub fn cut(data: &[u8], dialect: &Dialect) -> Option<Cut> {
    let mut lines = 0;
    let mut last = None;
    with_cpu_features(
        #[inline(always)]
        || {
            for block in Scanner::new(without_open_cr(data), dialect) {
                if block.record_ends != 0 {
                    last = Some((block, lines));
                }
                lines += u64::from(block.breaks.count_ones());
            }
        },
    );
    last.map(|(block, lines)| after(&block, block.record_ends.ilog2() as usize, lines))
}

/// Returns the end of the first `count` non-blank records, or `None` if `data` has fewer complete ones.
pub fn cut_after(data: &[u8], dialect: &Dialect, count: usize) -> Option<Cut> {
    let (_, end) = rows(without_open_cr(data), dialect).nth(count.checked_sub(1)?)?;
    let in_crlf = data[end.bytes - 1..].starts_with(b"\r\n");
    Some(Cut { bytes: end.bytes + usize::from(in_crlf), ..end })
}

/// Returns the start of the last `count` non-blank records. `at_end` means that no input follows `data`.
pub fn cut_before_last(data: &[u8], dialect: &Dialect, count: usize, at_end: bool) -> Option<Cut> {
    let mut starts: Vec<_> = rows(without_open_cr(data), dialect).map(|(start, _)| start).collect();
    let last = cut(data, dialect).unwrap_or_default();
    if at_end && !dialect.is_blank(without_open_cr(&data[last.bytes..])) {
        starts.push(last);
    }
    starts.push(last);
    Some(starts[(starts.len() - 1).saturating_sub(count)]).filter(|cut| cut.bytes > 0)
}

/// Yields the start and end of each complete, non-blank record.
fn rows<'a>(data: &'a [u8], dialect: &'a Dialect) -> impl Iterator<Item = (Cut, Cut)> {
    let mut lines = 0;
    let mut start = Cut::default();
    Scanner::new(data, dialect)
        .flat_map(move |block| {
            let before = lines;
            lines += u64::from(block.breaks.count_ones());
            positions(block.record_ends).map(move |position| after(&block, position, before))
        })
        .map(move |end| (std::mem::replace(&mut start, end), end))
        .filter(|(start, end)| !dialect.is_blank(&data[start.bytes..end.bytes - 1]))
}

fn after(block: &Block, position: usize, lines_before: u64) -> Cut {
    let lines = lines_before + u64::from((block.breaks & mask_through(position)).count_ones());
    Cut { bytes: block.start + position + 1, lines }
}

/// Whether the first record ends in a CR that no LF follows.
pub fn ends_in_cr(data: &[u8], dialect: &Dialect) -> bool {
    let first = rows(data, dialect).next();
    first.is_some_and(|(_, end)| data[end.bytes - 1..].iter().find(|&&byte| byte != b'\r') != Some(&b'\n'))
}

/// Returns the last non-blank record, without its line ending, and the number of line breaks before it. `data` must
/// reach the end of the input.
pub fn last_record<'a>(data: &'a [u8], dialect: &Dialect) -> Option<(&'a [u8], u64)> {
    let start = cut_before_last(data, dialect, 1, true).unwrap_or_default();
    let rest = &data[start.bytes..];
    let (from, end) =
        rows(rest, dialect).next().unwrap_or((Cut::default(), Cut { bytes: rest.len() + 1, lines: 0 }));
    let record = &rest[from.bytes..end.bytes - 1];
    (!dialect.is_blank(record)).then_some((record, start.lines + from.lines))
}

/// Strips trailing CRs, which may belong to an LF that has not been read yet.
fn without_open_cr(data: &[u8]) -> &[u8] {
    &data[..data.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1)]
}
