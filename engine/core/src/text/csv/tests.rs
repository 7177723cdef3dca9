//! Tests of the CSV parser, including a comparison with the `csv` crate at any part size.

use super::mask::{equal, equal_by_words};
use super::*;
use crate::text::Text;

type Row = (u64, Vec<Option<String>>);

fn split(bytes: &[u8], line: u64, dialect: &Dialect) -> (Vec<Row>, Option<UnclosedQuote>) {
    let (records, unclosed) = Records::split(Text::new(bytes.to_vec()), dialect);
    let cells = |record: &Record| {
        (0..record.fields as usize)
            .map(|field| records.cell(record, field).show().map(String::from))
            .collect()
    };
    (
        records.records().iter().map(|record| (line + u64::from(record.line), cells(record))).collect(),
        unclosed,
    )
}

fn in_parts(mut bytes: &[u8], size: usize, dialect: &Dialect) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut line = 1;
    while !bytes.is_empty() {
        let found = (size..bytes.len()).step_by(size).find_map(|size| cut(&bytes[..size], dialect));
        let end = found.unwrap_or(Cut { bytes: bytes.len(), lines: 0 });
        let (part, unclosed) = split(&bytes[..end.bytes], line, dialect);
        assert_eq!(unclosed, None);
        rows.extend(part);
        (bytes, line) = (&bytes[end.bytes..], line + end.lines);
    }
    rows
}

/// Renders each row as its line number and its cells joined by `|`, with `-` for NULL.
fn shown(text: &str, dialect: &Dialect) -> Vec<String> {
    let cells =
        |cells: Vec<Option<String>>| cells.into_iter().map(|c| c.unwrap_or("-".into())).collect::<Vec<_>>();
    split(text.as_bytes(), 1, dialect)
        .0
        .into_iter()
        .map(|(line, row)| format!("{line}:{}", cells(row).join("|")))
        .collect()
}

fn random_text(random: &mut fastrand::Rng) -> (String, Vec<u64>) {
    let pieces = |random: &mut fastrand::Rng, choices: &[&str]| -> String {
        (0..random.usize(..9)).map(|_| choices[random.usize(..choices.len())]).collect()
    };
    let mut text = String::new();
    let mut lines = Vec::new();
    for _ in 0..random.usize(1..40) {
        lines.push(text.replace("\r\n", "\n").matches(['\r', '\n']).count() as u64 + 1);
        text += "id";
        for _ in 0..random.usize(..6) {
            text += &match random.u8(..8) {
                0 => format!(",x{}", pieces(random, &["a", "\"", " "])),
                1..4 => format!(",\"{}\"", pieces(random, &["abc", "é", ",", "\"\"", "\n", "\r\n", "\r"])),
                _ => format!(",{}", pieces(random, &["1", "word", "ü", " "])),
            };
        }
        text += ["\n", "\r\n", "\r", "\n\n"][random.usize(..4)];
    }
    text.truncate(if random.bool() { text.trim_end_matches(['\r', '\n']).len() } else { text.len() });
    (text, lines)
}

#[test]
fn it_agrees_with_the_csv_crate_at_any_part_size() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..400 {
        let (text, lines) = random_text(&mut random);
        let reader =
            ::csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
        let records = reader.into_records().map(|record| record.unwrap().iter().map(String::from).collect());
        let expected: Vec<(u64, Vec<String>)> = lines.into_iter().zip(records).collect();
        for size in [random.usize(1..20), random.usize(20..300), text.len()] {
            let rows = in_parts(text.as_bytes(), size, &Dialect::new(",")).into_iter();
            let rows =
                rows.map(|(line, cells)| (line, cells.into_iter().map(Option::unwrap_or_default).collect()));
            assert_eq!(rows.collect::<Vec<_>>(), expected, "parts of {size} in {text:?}");
        }
    }
}

#[test]
fn empty_cells_and_blank_records() {
    let rows = shown("a,,\"\"\n\n  \n,,\n\"\",\"\"\n\"\"\n\u{1a}", &Dialect::new(","));
    assert_eq!(rows, ["1:a|-|", "6:"]);
}

#[test]
fn escapes_comments_and_long_delimiters() {
    let dialect = Dialect { escape: Some(b'\\'), comment: Some("//".into()), ..Dialect::new("::") };
    let text = "// it's \"open\na\\::b::\"c\\\"d\"::\\N\n\"x\n// kept\"::\\\"y::z\\\\\n";
    assert_eq!(shown(text, &dialect), ["2:a::b|c\"d|\\N", "3:x\n// kept|\"y|z\\"]);
    let unquoted = Dialect { quote: None, ..Dialect::new("\t") };
    assert_eq!(shown("\"a\tb\"\n", &unquoted), ["1:\"a|b\""]);
}

#[test]
fn text_after_a_closing_quote_is_marked() {
    let (records, _) = Records::split(Text::new(b"\"a\"b,1\n\"a\" ,2\n".to_vec()), &Dialect::new(","));
    let cells = records.records().iter().map(|record| (record.error.is_some(), records.cell(record, 0).text));
    assert_eq!(cells.collect::<Vec<_>>(), [(true, "\"a\"b"), (false, "a")]);
}

#[test]
fn an_unclosed_quote_never_swallows_rows() {
    for text in ["1,x\n2,\"open\n3,y\n", "1,x\n2,\"open\n3,\"y\"\n4,z\n"] {
        assert_eq!(
            split(text.as_bytes(), 1, &Dialect::new(",")).1,
            Some(UnclosedQuote { line: 1 }),
            "{text}"
        );
    }
}

#[test]
fn cuts_count_only_rows() {
    let text = b"\r\nh\r\n\"1\n\"\r\n,\r\ntotal\r\n\r\n";
    let dialect = Dialect::new(",");
    assert_eq!(cut_after(text, &dialect, 1), Some(Cut { bytes: 5, lines: 2 }));
    assert_eq!(cut_before_last(text, &dialect, 1, true), Some(Cut { bytes: 14, lines: 5 }));
    assert_eq!(cut_before_last(b"a\nb", &dialect, 1, true), Some(Cut { bytes: 2, lines: 1 }));
    assert_eq!(cut_before_last(b"a\nb", &dialect, 1, false), None);
}

#[test]
fn the_portable_mask_is_the_same() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..2000 {
        let block = std::array::from_fn(|_| [0, 1, b',', b'-', 0x80, 0xAC, 0xFF][random.usize(..7)]);
        let expected = (0..64).filter(|&at| block[at] == b',').fold(0, |mask, at| mask | 1 << at);
        assert_eq!((equal(&block, b','), equal_by_words(&block, b',')), (expected, expected));
    }
}
