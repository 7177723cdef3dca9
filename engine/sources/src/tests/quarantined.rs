//! A row that is replayed from `_row` must read the same as its original file, even under another dictionary.

use std::sync::Arc;

use arrow::array::builder::{BinaryBuilder, Int32Builder, ListBuilder, MapBuilder, StringBuilder};
use arrow::array::*;
use arrow::datatypes::{DataType as Arrow, Field, i256};
use fastrand::Rng;
use ingestia_common::cast::RowErrorKind;

use super::excel::xlsx;
use super::{Case, parquet};
use crate::files::list;
use crate::limits;
use crate::quarantined::{QuarantinedRecord, QuarantinedRows};
use crate::split::SourceFile;

const TYPES: [&str; 18] = [
    "string",
    "int",
    "bigint",
    "float",
    "double",
    "'decimal(20,2)'",
    "boolean",
    "binary",
    "date",
    "date, format: yyyy-dd-MM",
    "timestamp",
    "timestamp_ntz",
    "'array<string>'",
    "'array<binary>'",
    "'map<string,int>'",
    "'struct<x:double,y:string>'",
    "string, transform_expr: 'cast(SOURCE as string)'",
    "string, transform_expr: 'hash(SOURCE)'",
];
const OPTIONS: [&str; 4] =
    ["", "decimal: ','", "null_values: [NA, '-1', '#N/A']", "timezone: Europe/Berlin, thousands: ','"];

/// Quarantines every row of a file under the dictionary `then`. Under `today`, the replayed rows must equal the file's.
#[track_caller]
fn assert_round_trip(name: &str, content: &[u8], then: (&str, &str), today: (&str, &str)) {
    let then = Case::new(then.0, then.1).with(name, content);
    let scan = then.scan(list(&then.table, None).unwrap(), limits::PART).unwrap();
    let chunks: Vec<_> = std::iter::from_fn(|| scan.next().unwrap())
        .flat_map(|part| part.decode().unwrap())
        .map(Result::unwrap)
        .collect();
    let format_info = serde_json::to_string(&scan.finish().unwrap()[0].form).unwrap();
    let mut rows = Vec::new();
    for chunk in &chunks {
        for row in 0..chunk.len() {
            let malformed_error = chunk
                .row_errors
                .iter()
                .find(|row_error| row_error.row as usize == row && row_error.kind == RowErrorKind::Malformed);
            let json = chunk.original.json(row);
            serde_json::from_str::<serde_json::Value>(&json).expect(&json);
            rows.push((
                json,
                chunk.lines.value(row),
                malformed_error.map(|row_error| row_error.reason.to_string()),
            ));
        }
    }
    let count = rows.len();
    let originals = Vec::from_iter(rows.iter().map(|(json, ..)| json.clone()));
    let get = move |at: usize| {
        let (json, line, malformed) = rows[at].clone();
        Ok(QuarantinedRecord { json, line, malformed })
    };
    let quarantined = QuarantinedRows {
        format_info: Arc::new(serde_json::from_str(&format_info).unwrap()),
        count,
        get: Box::new(get),
    };
    let case = Case::new(today.0, today.1).with(name, content);
    let replayed =
        case.read_files(vec![SourceFile::of_batches(format!("in/{name}"), quarantined)], limits::PART);
    let direct = case.read_files(list(&case.table, None).unwrap(), limits::PART);
    match (replayed, direct) {
        (Ok(replayed), Ok(direct)) => {
            // The message of a cast error may quote the value in any form, so only the failure is compared.
            let outcomes = |rows: &[String]| {
                let outcome =
                    |value: &str| if value.starts_with('!') { "!".to_owned() } else { value.to_owned() };
                Vec::from_iter(
                    rows.iter().map(|row| Vec::from_iter(row.replacen(": ", "|", 1).split('|').map(outcome))),
                )
            };
            assert_eq!(outcomes(&replayed.rows), outcomes(&direct.rows), "{today:?} {originals:?}");
            assert_eq!(replayed.originals, originals);
        }
        (replayed, direct) => {
            let code = |read: ingestia_common::error::Result<_>| {
                read.map(drop).map_err(|error| error.diagnostics()[0].code.clone())
            };
            assert_eq!(code(replayed), code(direct), "{today:?} {originals:?}");
        }
    }
}

fn declare(names: &[&str], mut kind: impl FnMut() -> &'static str) -> String {
    let column = |name: &&str| {
        let target = format!("to_{}", name.replace('.', "_"));
        format!("{name}: {{target_column: {target}, data_type: {}}}", kind().replace("SOURCE", name))
    };
    Vec::from_iter(names.iter().map(column)).join(", ")
}

/// Reads each column as every type in turn, and under every set of options.
fn assert_round_trips(name: &str, content: &[u8], columns: &[&str]) {
    for (kind, options) in TYPES.iter().flat_map(|kind| OPTIONS.map(|options| (*kind, options))) {
        // Only the shapes that expressions read are kept.
        let then = declare(columns, || if kind.contains("SOURCE") { kind } else { "string" });
        assert_round_trip(name, content, (&then, ""), (&declare(columns, || kind), options));
    }
}

fn pick<T: Copy>(random: &mut Rng, values: &[T]) -> T {
    values[random.usize(..values.len())]
}

#[test]
fn delimited_text() {
    let cells: [&[u8]; 20] = [
        b"",
        b"\"\"",
        b" 7 ",
        b"007",
        b"NA",
        b"-1",
        b"\"1,5\"",
        b"\"1,234\"",
        b"1e3",
        b"Yes",
        b"2024-02-01",
        b"2024-10-27 02:30:00",
        b"Zo\xEB",
        b"Zo\\xEB",
        b"\\u005cxEB",
        b"\"a\r\nb\"",
        b"\"[\"\"x\"\"]\"",
        b"\"a\"b",
        b"x,y",
        b"\\ud800",
    ];
    let mut random = Rng::with_seed(1);
    let mut content = b"A,b\n".to_vec();
    for cell in cells.iter().cycle().take(60) {
        let other = pick(&mut random, &cells);
        content.extend([*cell, b",", other, b"\n"].concat());
    }
    content.extend(b"short\n");
    assert_round_trips("day=2024-01-31/1.csv", &content, &["a", "b", "day"]);
}

#[test]
fn json() {
    let values: [&[u8]; 20] = [
        b"null",
        b"\"\"",
        b"\"NA\"",
        b"-1",
        b"1.234",
        b"\"1,5\"",
        b"12345678901234567890.25",
        b"true",
        b"NaN",
        b"-Infinity",
        b"\"NaN\"",
        b"\"2024-02-01\"",
        b"\"\\u0032024-02-01\"",
        b"\"Zo\xEB\\n\"",
        b"\"Zo\\\\xEB\"",
        b"\"\\ud800\"",
        b"[\"a\", \"\\u00e9\"]",
        b"{\"x\": NaN, \"y\": \"NaN \\\\xEB\"}",
        b"{\"x\": 1, \"y\": \"\xEB\"}",
        b"{\"x\": 1, \"x\": 2}",
    ];
    let mut random = Rng::with_seed(2);
    let mut content = b"{\"b\": 1}\n{broken\n[1]\n".to_vec();
    for value in values.iter().cycle().take(40) {
        let other = pick(&mut random, &values[..4]);
        content.extend([&b"{\"a\": "[..], value, b", \"b\": ", other, b"}\n"].concat());
    }
    assert_round_trips("1.jsonl", &content, &["a", "b"]);
    for kind in ["double", "string"] {
        assert_round_trip(
            "1.jsonl",
            &content,
            (&declare(&["b"], || "int"), ""),
            (&declare(&["a.x", "a.y"], || kind), ""),
        );
    }
}

#[test]
fn sheets() {
    let cells = [
        "text",
        "2024-02-01",
        "#N/A",
        "#DIV/0!",
        "12:00:00",
        "1,5",
        "=|<v>45000</v>",
        "=|<v>0.79999999999999993</v>",
        "=|<v>-1</v>",
        "=|<v>1.234</v>",
        r#"=s="1"|<v>45323</v>"#,
        r#"=s="1"|<v>45323.5</v>"#,
        r#"=s="1"|<v>0.5</v>"#,
        r#"=t="b"|<v>1</v>"#,
        r#"=t="e"|<v>#N/A</v>"#,
        r#"=t="e"|<v>#DIV/0!</v>"#,
        "=|<f>1+1</f>",
        "",
    ];
    let rows: Vec<_> = [["a", "b"]].into_iter().chain(cells.map(|cell| [cell, "=|<v>2.5</v>"])).collect();
    let rows: Vec<&[&str]> = rows.iter().map(|row| &row[..]).collect();
    for from_1904 in [false, true] {
        assert_round_trips("1.xlsx", &xlsx(from_1904, &[("S", &rows)]), &["a", "b"]);
    }
}

fn typed_columns(random: &mut Rng, rows: usize) -> Vec<(&'static str, ArrayRef)> {
    fn some<T>(random: &mut Rng, rows: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<Option<T>> {
        (0..rows).map(|row| (row % 7 != 6).then(|| make(random))).collect()
    }
    let double = |random: &mut Rng| match random.u8(..4) {
        0 => [0.1 + 0.2, -1.0, -0.0, f64::NAN, f64::INFINITY, 1e18][random.usize(..6)],
        1 => f64::from(random.i32(..)) / 100.0,
        2 => random.i64(..) as f64,
        _ => f64::from_bits(random.u64(..)),
    };
    let bytes = |random: &mut Rng| {
        pick::<&[u8]>(random, &[b"", b"7", b"\xFF\x00", b"\\xFF", "é\u{10FF80}".as_bytes()])
    };
    let text =
        |random: &mut Rng| pick(random, &["", "NA", "1,5", "2024-02-01", "\\xFF", "\u{10FF80}", "[\"a\"]"]);
    let micros = |random: &mut Rng| {
        random.i64(0..20_000) * 86_400_000_000 + random.i64(0..2) * random.i64(0..86_400_000_000)
    };
    let mut lists = ListBuilder::new(BinaryBuilder::new());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for _ in 0..rows {
        lists.append_value([Some(bytes(random)), None]);
        maps.keys().append_value(text(random));
        maps.values().append_value(random.i32(..));
        maps.append(true).unwrap();
    }
    let doubles: ArrayRef = Arc::new(Float64Array::from(some(random, rows, double)));
    let wide = Decimal256Array::from(some(random, rows, |random| i256::from(random.i32(..))));
    let exact = Decimal128Array::from(some(random, rows, |random| i128::from(random.i64(..))));
    vec![
        ("small", Arc::new(Int32Array::from(some(random, rows, |random| random.i32(-2..50_000))))),
        ("large", Arc::new(UInt64Array::from(some(random, rows, |random| random.u64(..))))),
        ("single", Arc::new(Float32Array::from(some(random, rows, |random| double(random) as f32)))),
        ("dual", doubles.clone()),
        ("exact", Arc::new(exact.with_precision_and_scale(22, 3).unwrap())),
        ("wide", Arc::new(wide.with_precision_and_scale(50, 3).unwrap())),
        ("flag", Arc::new(BooleanArray::from(some(random, rows, Rng::bool)))),
        ("txt", Arc::new(StringArray::from(some(random, rows, text)))),
        ("bytes", Arc::new(BinaryArray::from(some(random, rows, bytes)))),
        ("dt", Arc::new(Date32Array::from(some(random, rows, |random| random.i32(0..20_000))))),
        (
            "instant",
            Arc::new(TimestampMicrosecondArray::from(some(random, rows, micros)).with_timezone("UTC")),
        ),
        ("wall", Arc::new(TimestampMicrosecondArray::from(some(random, rows, micros)))),
        (
            "nanos",
            Arc::new(TimestampNanosecondArray::from(some(random, rows, |random| {
                micros(random) * 1000 + random.i64(0..2)
            }))),
        ),
        ("lst", Arc::new(lists.finish())),
        ("pairs", Arc::new(maps.finish())),
        (
            "nested",
            Arc::new(StructArray::from(vec![(Arc::new(Field::new("x", Arrow::Float64, true)), doubles)])),
        ),
    ]
}

#[test]
fn typed_values() {
    let columns = typed_columns(&mut Rng::with_seed(3), 24);
    let names: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
    let content = parquet::file(&RecordBatch::try_from_iter(columns).unwrap());
    let then = declare(&names[..1], || "int");
    for (kind, options) in TYPES.iter().flat_map(|kind| OPTIONS.map(|options| (*kind, options))) {
        // Spark has no type for these columns, so an expression's result on them is unspecified.
        let is_read = |name: &&str| {
            !kind.contains("SOURCE") || !["wide", "nanos", "lst", "pairs", "nested"].contains(name)
        };
        let read: Vec<_> = names.iter().copied().filter(is_read).collect();
        assert_round_trip("1.parquet", &content, (&then, ""), (&declare(&read, || kind), options));
    }
}

#[test]
fn fields_without_a_header_bind_by_position_again() {
    let then = declare(&["a", "b", "year"], || "int");
    let today = declare(&["year", "b", "a", "c"], || "string");
    let options = "header: false";
    assert_round_trip("year=2024/1.csv", b"1,x,\n2,y,z\n", (&then, options), (&today, options));
}

#[test]
fn an_encoding_that_is_declared_later_reads_the_bad_bytes() {
    let columns = declare(&["a"], || "string");
    assert_round_trip("1.csv", b"a\nZo\xEB \\xEB\n", (&columns, ""), (&columns, "encoding: windows-1252"));
}
