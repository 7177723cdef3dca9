//! Tests that a cast either preserves a value or reports a cast error.

use std::sync::Arc;

use arrow::array::{ArrayRef, *};
use arrow::datatypes::{DataType as Arrow, Field, Int32Type, Int64Type};
use ingestia_core::types::DataType;

use super::arrays::from_array;
use super::arrow_types::to_arrow;
use super::show::text;
use super::{CastResult, ParseOptions};

/// Casts an array and formats each value: `-` for NULL, and `!` with the name of a cast error.
fn converted(values: impl Array + 'static, to: &str) -> Vec<String> {
    let to: DataType = to.parse().unwrap();
    let CastResult { array, errors, .. } =
        from_array(&(Arc::new(values) as _), &to, &ParseOptions::default()).unwrap();
    assert_eq!(array.data_type(), &to_arrow(&to));
    array.to_data().validate_full().unwrap();
    let mut shown: Vec<_> = (0..array.len()).map(|row| text(&array, row).unwrap_or("-".into())).collect();
    for (row, error) in errors {
        assert_eq!(std::mem::replace(&mut shown[row as usize], format!("!{error:?}")), "-");
    }
    shown
}

fn decimals(values: &[i128], scale: i8) -> Decimal128Array {
    Decimal128Array::from(values.to_vec()).with_precision_and_scale(20, scale).unwrap()
}

#[test]
fn exact_numbers_are_never_rounded_or_wrapped() {
    assert_eq!(
        converted(Int64Array::from(vec![Some(127), Some(128), None]), "tinyint"),
        ["127", "!OutOfRange", "-"]
    );
    assert_eq!(converted(UInt64Array::from(vec![u64::MAX]), "bigint"), ["!OutOfRange"]);
    assert_eq!(
        converted(decimals(&[4500, 4678, 1_000_000], 3), "decimal(5,2)"),
        ["4.50", "!TooManyDecimals", "!OutOfRange"]
    );
    assert_eq!(converted(decimals(&[700, 670], 2), "int"), ["7", "!TooManyDecimals"]);
    assert_eq!(
        converted(Int64Array::from(vec![1 << 53, (1 << 53) + 1]), "double"),
        ["9007199254740992.0", "!Inexact"]
    );
}

#[test]
fn floats_become_decimals_at_fifteen_digits() {
    let doubles = Float64Array::from(vec![0.1 + 0.7, 19.99, 0.125, f64::NAN]);
    assert_eq!(converted(doubles, "decimal(9,2)"), ["0.80", "19.99", "!TooManyDecimals", "!NotNumber"]);
    assert_eq!(converted(Float32Array::from(vec![0.1]), "decimal(9,2)"), ["0.10"]);
    let integers = Float64Array::from(vec![7.0, 2_f64.powi(62), 3.0 - 4e-16]);
    assert_eq!(converted(integers, "bigint"), ["7", "4611686018427387904", "!TooManyDecimals"]);
    assert_eq!(converted(Float64Array::from(vec![0.1, 1e39]), "float"), ["0.1", "!OutOfRange"]);
}

#[test]
fn times_lose_nothing() {
    let nanos = TimestampNanosecondArray::from(vec![1_500_000, 1_500_001]).with_timezone("+02:00");
    assert_eq!(converted(nanos, "timestamp"), ["1970-01-01 00:00:00.0015", "!SubMicrosecond"]);
    let seconds = TimestampSecondArray::from(vec![86_400, 86_401, i64::MAX]);
    assert_eq!(converted(seconds, "date"), ["1970-01-02", "!HasTime", "!YearRange"]);
    assert_eq!(
        converted(Date32Array::from(vec![1, i32::MAX]), "timestamp_ntz"),
        ["1970-01-02 00:00:00", "!YearRange"]
    );
    assert_eq!(converted(Date32Array::from(vec![1]), "int"), ["!WrongKind"]);
    assert_eq!(converted(Int32Array::from(vec![20_240_131, 5]), "date"), ["2024-01-31", "!NumberAsDate"]);
}

#[test]
fn text_in_any_layout_is_parsed() {
    let words = [Some("12"), Some(""), None, Some("a text of more than twelve bytes")];
    assert_eq!(
        converted(DictionaryArray::<Int32Type>::from_iter(words), "int"),
        ["12", "!NotNumber", "-", "!NotNumber"]
    );
    let bytes = BinaryArray::from_vec(vec![b"a text of more than twelve bytes", b"\xFF"]);
    assert_eq!(converted(bytes, "string"), ["a text of more than twelve bytes", "!Garbled"]);
}

#[test]
fn a_nested_cast_error_fails_only_its_row() {
    let lists = [Some(vec![Some(0)]), Some(vec![Some(1), None]), Some(vec![Some(2), Some(300)]), None];
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(lists).slice(1, 3);
    assert_eq!(converted(lists, "array<tinyint>"), ["[1,null]", "!OutOfRange", "-"]);
    let maps =
        StringArray::from(vec![r#"{"1":{"A":2}}"#, r#"{"1":null,"01":null}"#, r#"{"x":null}"#, "[]", "{"]);
    let expected = [r#"{"1":{"a":2,"b":null}}"#, "!RepeatedKey", "!NotNumber", "!WrongKind", "!NotJson"];
    assert_eq!(converted(maps, "map<int,struct<a:int,b:date>>"), expected);
}

#[test]
fn a_struct_may_not_lose_a_value() {
    let column = |name, values: Vec<Option<i32>>| {
        (Arc::new(Field::new(name, Arrow::Int32, true)), Arc::new(Int32Array::from(values)) as ArrayRef)
    };
    let structs =
        StructArray::from(vec![column("old", vec![None, Some(1)]), column("N", vec![Some(5), Some(6)])]);
    assert_eq!(converted(structs, "struct<n:string>"), [r#"{"n":"5"}"#, "!UnknownField"]);
}
