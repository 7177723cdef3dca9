//! Round-trip tests: the `parquet` crate must read back the encoded values, and the statistics must be correct.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int8Array, Int64Array, RecordBatch,
    StringViewArray,
};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, TimeUnit};
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Encoding;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy};
use parquet::file::statistics::Statistics;

use crate::writer::format::Format;

/// Writes a column in slices of any length, and checks that it reads back the same.
fn round_trip(values: ArrayRef, random: &mut Rng) -> ColumnChunkMetaData {
    let is_optional = values.null_count() > 0 || random.bool();
    let batch = RecordBatch::try_from_iter_with_nullable([("c", values.clone(), is_optional)]).unwrap();
    let format = Format::new(batch.schema_ref()).unwrap();
    let mut encoder = format.columns[0].encoder().unwrap();
    let mut chunks = Vec::new();
    let mut start = 0;
    while start < values.len() {
        let longest = 1 << random.u32(0..15);
        let end = values.len().min(start + random.usize(1..=longest));
        encoder.write(&values, std::mem::replace(&mut start, end)..end).unwrap();
    }
    encoder.close(&mut chunks).unwrap();
    let mut file = format.file().unwrap();
    let mut group = file.next_row_group().unwrap();
    chunks.remove(0).append_to(&mut group).unwrap();
    group.close().unwrap();

    let options = ArrowReaderOptions::new().with_schema(batch.schema()).with_encoding_stats_as_mask(false);
    let options = options.with_offset_index_policy(PageIndexPolicy::Required);
    let bytes = Bytes::from(file.into_inner().unwrap().take_all().concat());
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options).unwrap();
    let chunk = reader.metadata().row_group(0).column(0).clone();
    let read: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    assert!(concat_batches(batch.schema_ref(), &read).unwrap() == batch, "{}", values.data_type());
    assert_eq!(chunk.statistics().unwrap().null_count_opt(), Some(values.null_count() as u64));
    chunk
}

/// Generates stretches of values that differ in cardinality, run length and proportion of NULLs.
fn numbers(random: &mut Rng) -> Vec<Option<i64>> {
    let mut numbers = Vec::new();
    for _ in 0..random.usize(1..4) {
        let distinct = 1_i64 << random.u32(0..24);
        let run = random.choice([1, 1, 9, 70]).unwrap();
        let nulls = random.choice([0, 0, 1, 50, 100]).unwrap();
        let end = numbers.len() + random.choice([1, 7, 1024, 3000, 8192, 9000]).unwrap();
        while numbers.len() < end {
            let number = (random.u32(0..100) >= nulls).then(|| random.i64(0..distinct) - distinct / 2);
            numbers.extend(std::iter::repeat_n(number, random.usize(1..=run).min(end - numbers.len())));
        }
    }
    numbers
}

#[test]
fn numbers_come_back_with_exact_bounds() {
    let types = [
        DataType::Int32,
        DataType::Int64,
        DataType::Float32,
        DataType::Float64,
        DataType::Decimal128(9, 2),
        DataType::Decimal128(18, 0),
        DataType::Timestamp(TimeUnit::Microsecond, None),
    ];
    for seed in 0..70 {
        let random = &mut Rng::with_seed(seed);
        let numbers = numbers(random);
        let to = &types[seed as usize % types.len()];
        let scale = if *to == DataType::Decimal128(9, 2) { 100 } else { 1 };
        let scaled = || numbers.iter().flatten().map(|number| (number * scale) as f64);
        let chunk = round_trip(cast(&Int64Array::from(numbers.clone()), to).unwrap(), random);
        macro_rules! both {
            ($typed:expr) => {
                ($typed.min_opt().map(|&low| low as f64), $typed.max_opt().map(|&high| high as f64))
            };
        }
        let bounds = match chunk.statistics().unwrap() {
            Statistics::Int32(typed) => both!(typed),
            Statistics::Int64(typed) => both!(typed),
            Statistics::Float(typed) => both!(typed),
            Statistics::Double(typed) => (typed.min_opt().copied(), typed.max_opt().copied()),
            other => panic!("{other:?}"),
        };
        assert_eq!(bounds, (scaled().reduce(f64::min), scaled().reduce(f64::max)), "seed {seed}");
    }
}

#[test]
fn text_comes_back_within_its_bounds() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let stem = random.choice(["", "a", "é", "\u{D7FF}", "\u{10FFFF}", "\0"]).unwrap();
        let stem = stem.repeat(random.choice([1, 5, 30, 70]).unwrap());
        let spread = random.i64(1..30);
        let text = |number: i64| match number {
            0 => String::new(),
            _ => format!("{stem}{number}{}", "ü".repeat(number.rem_euclid(spread) as usize)),
        };
        let values: StringViewArray = numbers(random).into_iter().map(|number| number.map(text)).collect();
        let chunk = round_trip(Arc::new(values.clone()), random);
        let bounds = chunk.statistics().unwrap();
        let all = || values.iter().flatten().map(str::as_bytes);
        let (Some(low), Some(high)) = (bounds.min_bytes_opt(), bounds.max_bytes_opt()) else {
            assert!(all().next().is_none() || stem.starts_with('\u{10FFFF}'), "seed {seed}");
            continue;
        };
        assert!(
            str::from_utf8(low).is_ok() && str::from_utf8(high).is_ok() && high.len() < 70,
            "seed {seed}"
        );
        assert!(all().all(|text| low <= text && text <= high), "seed {seed}");
        assert_eq!(bounds.min_is_exact(), all().min() == Some(low), "seed {seed}");
        assert_eq!(bounds.max_is_exact(), all().max() == Some(high), "seed {seed}");
    }
}

#[test]
fn a_dictionary_is_kept_only_while_it_pays() {
    let encodings = |values: ArrayRef| {
        let chunk = round_trip(values, &mut Rng::with_seed(1));
        let kinds = &chunk.page_encoding_stats().unwrap()[1..];
        kinds.iter().map(|kind| (kind.encoding, kind.count)).collect::<Vec<_>>()
    };
    let numbers = |rows: i64, of: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..rows).map(of)));
    assert_eq!(encodings(numbers(9000, |row| row % 100)), [(Encoding::RLE_DICTIONARY, 2)]);
    assert_eq!(
        encodings(numbers(9000, |row| row / 2)),
        [(Encoding::RLE_DICTIONARY, 1), (Encoding::PLAIN, 2)]
    );
    let overflowing = encodings(numbers(80_000, |row| if row < 2000 { 0 } else { row }));
    assert_eq!(
        overflowing.iter().map(|kind| kind.0).collect::<Vec<_>>(),
        [Encoding::RLE_DICTIONARY, Encoding::PLAIN]
    );
    let long = StringViewArray::from_iter_values((0..6).map(|row| row.to_string().repeat(1_100_000)));
    assert_eq!(round_trip(Arc::new(long), &mut Rng::with_seed(1)).dictionary_page_offset(), None);
}

#[test]
fn zeros_keep_their_sign_and_nan_leaves_no_bounds() {
    let bounds = |values: &[f64]| {
        let values: ArrayRef = Arc::new(Float64Array::from(values.to_vec()));
        let Some(Statistics::Double(bounds)) =
            round_trip(values, &mut Rng::with_seed(1)).statistics().cloned()
        else {
            panic!("no statistics");
        };
        bounds.min_opt().zip(bounds.max_opt()).map(|bounds| format!("{bounds:?}"))
    };
    assert_eq!(bounds(&[0.0, -0.0, 0.0]).as_deref(), Some("(-0.0, 0.0)"));
    assert_eq!(bounds(&[1.0, f64::NAN, 2.0]), None);
}

#[test]
fn other_types_come_back_too() {
    let wide = Decimal128Array::from(vec![Some(-(10_i128.pow(30))), None]).with_precision_and_scale(38, 2);
    let columns: [ArrayRef; 3] = [
        Arc::new(wide.unwrap()),
        Arc::new(BooleanArray::from(vec![Some(true), None, Some(false)])),
        Arc::new(Int8Array::from(vec![i8::MIN, i8::MAX])),
    ];
    columns.into_iter().for_each(|values| _ = round_trip(values, &mut Rng::with_seed(1)));
}
