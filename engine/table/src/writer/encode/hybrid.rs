//! Parquet's RLE/bit-packing hybrid encoding, for dictionary ids and definition levels.

use arrow::buffer::NullBuffer;

/// A shorter run would save less than its two headers cost.
const MIN_RUN: usize = 24;

/// Returns the bit width of the ids in a dictionary with this many entries.
pub(super) fn width(entries: usize) -> u8 {
    (entries.max(2) - 1).ilog2() as u8 + 1
}

pub(super) fn ids(ids: &[u16], entries: usize, page: &mut Vec<u8>) {
    let width = width(entries);
    page.push(width);
    // Bit-packed values come in groups of eight, so a run can start only at a group boundary.
    let mut written = 0;
    let mut at = 0;
    while let Some(eight) = ids.get(at..at + 8) {
        let run = if eight == [eight[0]; 8] {
            ids[at..].iter().take_while(|&&id| id == eight[0]).count()
        } else {
            0
        };
        if run >= MIN_RUN {
            pack(&ids[written..at], width, page);
            repeat(eight[0], run, width, page);
            written = at + run;
        }
        at = written.max(at + 8);
    }
    pack(&ids[written..], width, page);
}

/// Writes the definition levels, with the length prefix that a version 1 page requires.
pub(super) fn levels(rows: usize, nulls: Option<&NullBuffer>, page: &mut Vec<u8>) {
    let start = page.len();
    page.extend([0; 4]);
    match nulls {
        None => repeat(1, rows, 1, page),
        Some(nulls) if nulls.null_count() == rows => repeat(0, rows, 1, page),
        // Arrow's validity bitmap already has this bit order.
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

/// Writes a bit-packed run, and pads its last group of eight with zeros.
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

pub(super) fn varint(mut number: usize, page: &mut Vec<u8>) {
    while number >= 0x80 {
        page.push(number as u8 | 0x80);
        number >>= 7;
    }
    page.push(number as u8);
}
