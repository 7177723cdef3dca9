//! Parquet's hybrid of run lengths and bit packing, for dictionary numbers and for NULLs.

use arrow::buffer::NullBuffer;

/// A shorter run would save less than its two headers cost.
const LEAST_RUN: usize = 24;

/// The bits that number this many entries.
pub(super) fn width(entries: usize) -> u8 {
    (entries.max(2) - 1).ilog2() as u8 + 1
}

pub(super) fn ids(ids: &[u16], entries: usize, page: &mut Vec<u8>) {
    let width = width(entries);
    page.push(width);
    // Packed values come in eights, so only there can a run start.
    let (mut written, mut at) = (0, 0);
    while let Some(eight) = ids.get(at..at + 8) {
        let run = match eight == [eight[0]; 8] {
            true => ids[at..].iter().take_while(|&&id| id == eight[0]).count(),
            false => 0,
        };
        if run >= LEAST_RUN {
            pack(&ids[written..at], width, page);
            repeat(eight[0], run, width, page);
            written = at + run;
        }
        at = written.max(at + 8);
    }
    pack(&ids[written..], width, page);
}

/// Which rows have a value, after the length that a version 1 page puts first.
pub(super) fn levels(rows: usize, nulls: Option<&NullBuffer>, page: &mut Vec<u8>) {
    let start = page.len();
    page.extend([0; 4]);
    match nulls {
        None => repeat(1, rows, 1, page),
        Some(nulls) if nulls.null_count() == rows => repeat(0, rows, 1, page),
        // Arrow's bitmap is packed just so.
        Some(nulls) => {
            varint(rows.div_ceil(8) << 1 | 1, page);
            page.extend_from_slice(&nulls.inner().sliced()[..rows.div_ceil(8)]);
        }
    }
    let length = (page.len() - start - 4) as u32;
    page[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

fn repeat(value: u16, times: usize, width: u8, page: &mut Vec<u8>) {
    varint(times << 1, page);
    page.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8).into()]);
}

/// Pads the last eight with zeros.
fn pack(ids: &[u16], width: u8, page: &mut Vec<u8>) {
    if ids.is_empty() {
        return;
    }
    varint(ids.len().div_ceil(8) << 1 | 1, page);
    let mut put = |eight: &[u16]| {
        let half = |four: &[u16]| four.iter().rev().fold(0, |bits, &id| bits << width | u64::from(id));
        let bits = u128::from(half(&eight[..4])) | u128::from(half(&eight[4..])) << (4 * width);
        page.extend_from_slice(&bits.to_le_bytes());
        page.truncate(page.len() - 16 + usize::from(width));
    };
    let (eights, rest) = ids.as_chunks::<8>();
    eights.iter().for_each(|eight| put(eight));
    if !rest.is_empty() {
        put(&std::array::from_fn::<_, 8, _>(|at| rest.get(at).copied().unwrap_or(0)));
    }
}

fn varint(mut number: usize, page: &mut Vec<u8>) {
    while number >= 0x80 {
        page.push(number as u8 | 0x80);
        number >>= 7;
    }
    page.push(number as u8);
}
