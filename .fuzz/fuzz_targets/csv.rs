//! Any bytes split into the same records, whether whole or cut in two.

#![no_main]

use ingestia_core::text::Text;
use ingestia_core::text::csv::{Dialect, Record, Records, cut, cut_after, cut_before_last};

type Row = (u64, bool, Vec<Option<String>>);

/// The rows, and the line of an unclosed quote.
fn split(bytes: &[u8], line: u64, dialect: &Dialect) -> (Vec<Row>, Option<u64>) {
    let (records, unclosed) = Records::split(Text::new(bytes.to_vec()), dialect);
    let row = |record: &Record| {
        let cells =
            (0..record.fields as usize).map(|field| records.cell(record, field).show().map(String::from));
        (line + u64::from(record.line), record.stray_quote, cells.collect())
    };
    (records.records().iter().map(row).collect(), unclosed.map(|quote| line + u64::from(quote.line)))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [options, place, bytes @ ..] = input else { return };
    let dialect = Dialect {
        quote: (options & 4 == 0).then_some(b'"'),
        escape: (options & 8 != 0).then_some(b'\\'),
        comment: (options & 16 != 0).then(|| "#!".to_owned()),
        ..Dialect::new([",", "\t", "||", "§"][usize::from(options & 3)])
    };
    let whole = split(bytes, 0, &dialect);
    let (front, count) = (&bytes[..bytes.len() * usize::from(*place) / 255], usize::from(options >> 5));
    let cuts = [
        cut(front, &dialect),
        cut_after(front, &dialect, count),
        cut_before_last(front, &dialect, count, false),
    ];
    for cut in cuts.into_iter().flatten() {
        let (mut rows, mut unclosed) = split(&bytes[..cut.bytes], 0, &dialect);
        if unclosed.is_none() {
            let later = split(&bytes[cut.bytes..], cut.lines, &dialect);
            rows.extend(later.0);
            unclosed = later.1;
        }
        assert_eq!((rows, unclosed), whole);
    }
});
