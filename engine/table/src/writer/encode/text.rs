//! Text values, read from their Arrow views.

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

/// ClickHouse sets aside the mean length of a dictionary's entries for each row that it reads.
const LONGEST_ENTRY: u32 = 4 << 10;

#[derive(Default)]
pub(super) struct Text {
    /// Each is a few bytes longer than a bound, which shows whether it has to be cut.
    range: Option<(Vec<u8>, Vec<u8>)>,
    /// The first four bytes of each, as a number. A value that starts between them is no new bound.
    starts: (u32, u32),
}

type Entry = (Range<u32>, u16);

#[derive(Default)]
pub(super) struct Index {
    /// A view holds all of a short text.
    short: HashMap<u128, u16, RandomState>,
    /// Where in the entries each longer text is, and its number.
    long: HashTable<Entry>,
    /// Longer texts that were met lately, by their length and first bytes. They spare the hash.
    lately: [Entry; 8],
}

impl Text {
    #[inline]
    fn write(&mut self, view: u128, text: &[u8], page: &mut Vec<u8>) {
        let start = ((view >> 32) as u32).swap_bytes();
        if start <= self.starts.0 || start >= self.starts.1 {
            self.widen(start, &text[..text.len().min(BOUND_BYTES + 4)]);
        }
        // The view's first bytes are the length, and then a short text.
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

    fn number_long(&mut self, view: u128, text: &[u8], index: &mut Index, entries: &mut Entries) -> u16 {
        let hasher = index.short.hasher();
        let at = |place: &Range<u32>| place.start as usize..place.end as usize;
        let is_it = |(place, _): &Entry| entries.plain[at(place)] == *text;
        let lately = &mut index.lately[((view as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 61) as usize];
        if is_it(lately) {
            return lately.1;
        }
        let hash = hasher.hash_one(text);
        if let Some(known) = index.long.find(hash, is_it) {
            lately.clone_from(known);
            return known.1;
        }
        self.write(view, text, &mut entries.plain);
        let (end, id) = (entries.plain.len() as u32, entries.add());
        let rehash = |(place, _): &Entry| hasher.hash_one(&entries.plain[at(place)]);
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
        array.views()[rows].iter().fold(0, |longest, &view| longest.max(view as u32)) <= LONGEST_ENTRY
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

    fn write_numbered(
        &mut self,
        array: &StringViewArray,
        rows: impl Iterator<Item = usize>,
        Dictionary { index, entries, ids }: &mut Dictionary<Index>,
    ) {
        // A control column repeats one view, whose text need not be looked at again.
        let (views, mut last) = (array.views(), (0, 0));
        ids.extend(rows.map(|row| {
            let view = views[row];
            if view as u32 > MAX_INLINE_VIEW_LEN {
                if view != last.0 {
                    last = (view, self.number_long(view, array.value(row).as_bytes(), index, entries));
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
        let is_whole = |text: Option<&[u8]>| text.is_some_and(|text| text.len() <= BOUND_BYTES);
        let bounds = low.map(start_of).zip(high.and_then(above));
        let (min, max) = bounds.map(|(low, high)| (ByteArray::from(low), high.into_bytes().into())).unzip();
        let statistics = ValueStatistics::new(min, max, None, Some(nulls), false);
        Statistics::ByteArray(statistics.with_min_is_exact(is_whole(low)).with_max_is_exact(is_whole(high)))
    }
}

/// As many whole characters as a bound holds.
fn start_of(text: &[u8]) -> &str {
    text[..text.len().min(BOUND_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A short text that is not less than any that starts with this one. None if no character can be raised.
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
