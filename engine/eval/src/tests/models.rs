//! Compares the fast paths with plain models, on seeded random rows.

use std::sync::Arc;

use arrow::array::{Decimal128Array, Int32Array};
use arrow::datatypes::i256;
use fastrand::Rng;
use ingestia_core::expr::quote_text;
use ingestia_core::expr::value::decimal_text;

use super::{Table, words};

/// Generates strings on both sides of the 12-byte inline limit of a view, many with a common prefix.
fn texts(rng: &mut Rng, count: usize) -> Vec<String> {
    let mut text =
        || "é".repeat(rng.usize(..7)) + &(0..rng.usize(..5)).map(|_| rng.char('a'..='d')).collect::<String>();
    (0..count).map(|_| text()).collect()
}

#[test]
fn in_and_rlike_agree_with_plain_tests_of_each_row() {
    let mut rng = Rng::with_seed(1);
    let rows = texts(&mut rng, 3_000);
    let table = words(&rows.iter().map(String::as_str).collect::<Vec<_>>());
    let model =
        |test: &dyn Fn(&String) -> bool| rows.iter().map(|row| test(row).to_string()).collect::<Vec<_>>();
    for size in [1, 7, 200] {
        let list = texts(&mut rng, size);
        let literals: Vec<_> = list.iter().map(|text| quote_text(text)).collect();
        assert_eq!(table.texts(&format!("s IN ({})", literals.join(", "))), model(&|row| list.contains(row)));
    }
    assert_eq!(table.texts("s RLIKE 'ab|c$'"), model(&|row| row.contains("ab") || row.ends_with('c')));
    assert_eq!(table.texts("s LIKE 'éé%a'"), model(&|row| row.starts_with("éé") && row.ends_with('a')));
}

#[test]
fn decimal_products_and_quotients_round_once() {
    let mut rng = Rng::with_seed(2);
    let mut value =
        || rng.i128(1..10_i128.pow(38)) / 10_i128.pow(rng.u32(..38)) * if rng.bool() { 1 } else { -1 };
    let pairs: Vec<_> = (0..2_000).map(|_| (value(), value())).filter(|(_, b)| *b != 0).collect();
    let column =
        |values: Vec<i128>| Arc::new(Decimal128Array::from(values).with_precision_and_scale(38, 10).unwrap());
    let (left, right) = pairs.iter().copied().unzip();
    let table =
        Table::default().with("a", "decimal(38,10)", column(left)).with("b", "decimal(38,10)", column(right));
    let wide = i256::from_i128;
    let at_scale_6 = |dividend: i256, divisor: i256| {
        let size = (dividend.wrapping_abs() * wide(2) / divisor.wrapping_abs() + wide(1)) / wide(2);
        let result = (size * dividend.signum() * divisor.signum())
            .to_i128()
            .filter(|result| result.abs() < 10_i128.pow(38));
        result.map_or("!the result does not fit its type".to_owned(), |result| decimal_text(result, 6))
    };
    let products = pairs.iter().map(|(a, b)| at_scale_6(wide(*a) * wide(*b), wide(10_i128.pow(14))));
    assert_eq!(table.texts("a * b"), products.collect::<Vec<_>>());
    let quotients = pairs.iter().map(|(a, b)| at_scale_6(wide(*a) * wide(1_000_000), wide(*b)));
    assert_eq!(table.texts("a / b"), quotients.collect::<Vec<_>>());
}

type Truth = Result<Option<bool>, ()>;

/// A random condition on the columns `c0` to `c2`, and its value for each row when read from the left.
fn condition(rng: &mut Rng, depth: usize, rows: &[[Option<i32>; 3]]) -> (String, Vec<Truth>) {
    if depth == 0 {
        let index = rng.usize(..3);
        let truth =
            |value: Option<i32>| if value == Some(0) { Err(()) } else { Ok(value.map(|value| value > 0)) };
        return (format!("1 / c{index} > 0"), rows.iter().map(|row| truth(row[index])).collect());
    }
    let [(a, first), (b, second), (c, third)] = std::array::from_fn(|_| condition(rng, depth - 1, rows));
    let connect = |row: usize, short_circuit: bool| match first[row]? {
        known if known == Some(short_circuit) => Ok(known),
        known => second[row].map(|other| if other == Some(short_circuit) { other } else { known.and(other) }),
    };
    let kind = rng.usize(..4);
    let value = |row: usize| match kind {
        0 => connect(row, false),
        1 => connect(row, true),
        2 => first[row]?.map_or(second[row], |known| Ok(Some(known))),
        _ => {
            if first[row]? == Some(true) {
                second[row]
            } else {
                third[row]
            }
        }
    };
    let forms = [
        format!("({a}) AND ({b})"),
        format!("({a}) OR ({b})"),
        format!("coalesce({a}, {b})"),
        format!("if({a}, {b}, {c})"),
    ];
    (forms[kind].clone(), (0..rows.len()).map(value).collect())
}

#[test]
fn only_the_branches_that_are_reached_raise() {
    let values = [None, Some(0), Some(1), Some(-1)];
    let rows: Vec<_> = (0..64).map(|row| [values[row % 4], values[row / 4 % 4], values[row / 16]]).collect();
    let column = |index: usize| Arc::new(rows.iter().map(|row| row[index]).collect::<Int32Array>());
    let table =
        (0..3).fold(Table::default(), |table, index| table.with(&format!("c{index}"), "int", column(index)));
    let mut rng = Rng::with_seed(3);
    for _ in 0..100 {
        let (sql, model) = condition(&mut rng, 3, &rows);
        let text = |truth: Truth| {
            truth.map_or("!division by zero".into(), |known| {
                known.map_or("NULL".into(), |truth| truth.to_string())
            })
        };
        assert_eq!(table.texts(&sql), model.into_iter().map(text).collect::<Vec<_>>(), "{sql}");
    }
}
