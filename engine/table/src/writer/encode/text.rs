//! Encodes strings directly from their Arrow views.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{MAX_INLINE_VIEW_LEN, StringViewArray};
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::flat::{Dictionary, Entries, PAGE_BYTES, Values};

/// Bounds are cut to this many bytes.
const BOUND_BYTES: usize = 64;

/// Longer strings disable the dictionary, because ClickHouse reserves the mean entry length for each row that it reads.
const MAX_ENTRY_BYTES: u32 = 4 << 10;

#[derive(Default)]
pub(super) struct Text {
    /// The minimum and maximum. Each keeps a few bytes more than `BOUND_BYTES`, which shows whether it must be
    /// truncated.
    range: Option<(Vec<u8>, Vec<u8>)>,
    /// The first four bytes of the minimum and maximum, as numbers. A value whose prefix lies between them is no new
    /// bound.
    starts: (u32, u32),
}

type Entry = (Range<u32>, u16);

#[derive(Default)]
pub(super) struct Index {
    /// The ids of short strings, by view. A view contains the whole of a short string.
    short: HashMap<u128, u16, RandomState>,
    /// The byte range in the dictionary, and the id, of each long string.
    long: HashTable<Entry>,
    /// A cache of recent long strings, indexed by length and prefix. A hit avoids hashing the string.
    recent: [Entry; 8],
}

impl Text {
    #[inline]
    fn write(&mut self, view: u128, text: &[u8], page: &mut Vec<u8>) {
        let start = ((view >> 32) as u32).swap_bytes();
        if start <= self.starts.0 || start >= self.starts.1 {
            self.widen(start, &text[..text.len().min(BOUND_BYTES + 4)]);
        }
        // A view starts with the length, and a short string follows inline. That is also Parquet's plain encoding.
        if text.len() <= MAX_INLINE_VIEW_LEN as usize {
            page.extend_from_slice(&view.to_le_bytes());
            page.truncate(page.len() - 12 + text.len());
        } else {
            page.extend_from_slice(&(view as u32).to_le_bytes());
            page.extend_from_slice(text);
        }
    }

    fn widen(&mut self, start: u32, text: &[u8]) {
        let Some((low, high)) = &mut self.range else {
            (self.range, self.starts) = (Some((text.to_vec(), text.to_vec())), (start, start));
            return;
        };
        if text > high.as_slice() {
            text.clone_into(high);
            self.starts.1 = start;
        } else if text < low.as_slice() {
            text.clone_into(low);
            self.starts.0 = start;
        }
    }

    fn intern_long(&mut self, view: u128, text: &[u8], index: &mut Index, entries: &mut Entries) -> u16 {
        let hasher = index.short.hasher();
        let at = |range: &Range<u32>| range.start as usize..range.end as usize;
        let is_match = |(range, _): &Entry| is_same(&entries.plain[at(range)], text);
        let recent = &mut index.recent[((view as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 61) as usize];
        if is_match(recent) {
            return recent.1;
        }
        let hash = hasher.hash_one(text);
        if let Some(known) = index.long.find(hash, is_match) {
            recent.clone_from(known);
            return known.1;
        }
        self.write(view, text, &mut entries.plain);
        let end = entries.plain.len() as u32;
        let id = entries.add();
        let rehash = |(range, _): &Entry| hasher.hash_one(&entries.plain[at(range)]);
        index.long.insert_unique(hash, (end - text.len() as u32..end, id), rehash);
        id
    }
}

impl Values for Text {
    type Array = StringViewArray;
    type Index = Index;

    fn bytes_of(index: &Index) -> usize {
        index.short.allocation_size() + index.long.allocation_size()
    }

    fn fitting(array: &StringViewArray, rows: Range<usize>) -> usize {
        let lengths = || array.views()[rows.clone()].iter().map(|&view| view as u32 as usize);
        if lengths().sum::<usize>() <= PAGE_BYTES {
            return rows.len();
        }
        let left =
            lengths().scan(PAGE_BYTES, |left, length| left.checked_sub(length).inspect(|rest| *left = *rest));
        left.count().max(1)
    }

    fn suits_dictionary(array: &StringViewArray, rows: Range<usize>) -> bool {
        array.views()[rows].iter().fold(0, |longest, &view| longest.max(view as u32)) <= MAX_ENTRY_BYTES
    }

    fn write_plain(
        &mut self,
        array: &StringViewArray,
        rows: impl Iterator<Item = usize>,
        page: &mut Vec<u8>,
    ) {
        let views = array.views();
        rows.for_each(|row| self.write(views[row], array.value(row).as_bytes(), page));
    }

    fn write_dictionary_encoded(
        &mut self,
        array: &StringViewArray,
        rows: impl Iterator<Item = usize>,
        Dictionary { index, entries, ids }: &mut Dictionary<Index>,
    ) {
        // A control column repeats one view, whose string then needs only one lookup.
        let views = array.views();
        let mut last = (0, 0);
        ids.extend(rows.map(|row| {
            let view = views[row];
            if view as u32 > MAX_INLINE_VIEW_LEN {
                if view != last.0 {
                    last = (view, self.intern_long(view, array.value(row).as_bytes(), index, entries));
                }
                return last.1;
            }
            index.short.get(&view).copied().unwrap_or_else(|| {
                self.write(view, array.value(row).as_bytes(), &mut entries.plain);
                *index.short.entry(view).or_insert(entries.add())
            })
        }));
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let (low, high) = self.range.as_ref().map(|(low, high)| (low.as_slice(), high.as_slice())).unzip();
        let is_exact = |text: Option<&[u8]>| text.is_some_and(|text| text.len() <= BOUND_BYTES);
        let bounds = low.map(start_of).zip(high.and_then(above));
        let (min, max) = bounds.map(|(low, high)| (ByteArray::from(low), high.into_bytes().into())).unzip();
        let statistics = ValueStatistics::new(min, max, None, Some(nulls), false);
        Statistics::ByteArray(statistics.with_min_is_exact(is_exact(low)).with_max_is_exact(is_exact(high)))
    }
}

/// Equivalent to `==`. Most dictionary entries are so short that calling `memcmp` costs more than the comparison.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    let ends = |text: &[u8]| Some((*text.first_chunk::<12>()?, *text.last_chunk::<12>()?));
    a.len() == b.len()
        && if a.len() <= 24 { ends(a).map_or_else(|| a == b, |own| Some(own) == ends(b)) } else { a == b }
}

/// Returns the longest prefix of whole characters that fits in a bound.
fn start_of(text: &[u8]) -> &str {
    text[..text.len().min(BOUND_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// Returns a short upper bound for every string that starts with `text`. Returns `None` if no character can be
/// incremented.
fn above(text: &[u8]) -> Option<String> {
    let start = start_of(text);
    if start.len() == text.len() {
        return Some(start.to_owned());
    }
    start
        .char_indices()
        .rev()
        .find_map(|(at, last)| Some(format!("{}{}", &start[..at], (last..=char::MAX).nth(1)?)))
}
