//! Tests aggregates against known values, and that row order does not change their results.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::buffer::BooleanBuffer;
use chrono::DateTime;
use ingestia_common::cast;
use ingestia_core::expr::{Scope, bind_aggregate, parse_aggregate};
use ingestia_core::types::DataType;

use super::{AggregateResult, Aggregator};
use crate::step::Environment;

/// Evaluates an aggregate call on a column `x`, whose rows arrive in `chunks`.
fn measure(call: &str, data_type: &str, chunks: &[Vec<&str>]) -> String {
    let mut scope = Scope::new();
    let data_type = data_type.parse::<DataType>().unwrap();
    scope.add("x", 0, Some(data_type.clone()));
    let ast = parse_aggregate(&format!("({call}) IS NULL AND false")).unwrap();
    assert_eq!(parse_aggregate(&ast.to_string()).unwrap(), ast);
    let aggregate = bind_aggregate(&ast, &scope).unwrap();
    let aggregator =
        Aggregator::compile(&aggregate, None, &Environment { now: DateTime::UNIX_EPOCH }).unwrap();
    for chunk in chunks {
        let texts = StringViewArray::from_iter(chunk.iter().map(|text| (*text != "_").then_some(*text)));
        let (values, cast_errors) = cast::array(&(Arc::new(texts) as ArrayRef), &data_type).unwrap();
        assert_eq!(cast_errors, []);
        aggregator.add(&[values], &BooleanBuffer::new_set(chunk.len())).unwrap();
    }
    match aggregator.evaluate().unwrap() {
        AggregateResult::Fails(values) => {
            cast::text(&values[0], 0).map_or("NULL".to_owned(), |text| aggregate.calls[0].format_value(text))
        }
        AggregateResult::Raised(reason) => format!("raises {reason}"),
        AggregateResult::Holds => panic!("{call}"),
    }
}

#[test]
fn each_function_gives_its_known_value() {
    let cases = "
        count(*) | int | 1 _ 1 | 3
        count(x) | int | 1 _ 1 | 2
        count(DISTINCT x) | double | 0.0 -0.0 NaN NaN _ | 2
        count(DISTINCT x % 2, x > 2) | int | 1 2 3 4 5 _ | 4
        count(*) FILTER (WHERE x > 1) | int | 1 2 3 _ | 2
        count_if(x > 1) | int | 1 2 3 _ | 2
        count(x) | int | _ | 0
        sum(x) | int | _ | NULL
        sum(x) | tinyint | 127 127 | 254
        sum(DISTINCT x) | int | 2 2 3 | 5
        sum(x) | bigint | 9223372036854775807 1 | raises a sum is too large for its type
        sum(x) | decimal(3,2) | 9.99 0.01 | 10.00
        sum(x) | decimal(38,0) | 99999999999999999999999999999999999999 1 | raises a sum is too large for its type
        sum(x) | double | 1e100 1.5 -1e100 | 1.5
        sum(x) | double | 5e-324 5e-324 | 1e-323
        sum(x) | double | 1.7e308 1.7e308 | Infinity
        sum(x) | double | Infinity -Infinity | NaN
        sum(x) | double | -0.25 -0.5 | -0.75
        sum(x) | string | 1.5 2 | 3.5
        sum(6 DIV x) | int | 0 2 | raises division by zero
        sum(6 DIV x) FILTER (WHERE x <> 0) | int | 0 2 | 3
        avg(x) | int | 1 2 _ | 1.5
        avg(x) | bigint | 9223372036854775807 9223372036854775807 | 9223372036854775808.0
        mean(x) | decimal(5,2) | 1 1 0 | 0.666667
        avg(x) | decimal(5,2) | _ | NULL
        avg(DISTINCT x) | double | 1 1 4 | 2.5
        min(x) | string | b B _ a | B
        max(x) | double | 1 NaN Infinity | NaN
        min(x) | double | 0.0 -0.0 | -0.0
        max(x) | date | 2024-02-29 2023-12-31 | 2024-02-29
        max(x - DATE '2024-01-01') | date | 2024-01-03 2024-01-02 | INTERVAL 2 DAY
        sum(x - DATE '2024-01-01') | date | 2024-01-03 2024-01-02 | INTERVAL 3 DAY
        every(x) | boolean | true _ false | false
        any(x > 1) | int | 1 2 | true
        variance(x) | int | 1 2 3 | 1.0
        var_pop(x) | double | 1000000001 1000000003 | 1.0
        stddev(x) | int | 7 | NULL
        stddev_pop(x) | int | 2 4 4 4 5 5 7 9 | 2.0
        stddev(x) | double | 0.1 0.1 0.1 | 0.0
        median(x) | int | 10 -3 2 1 | 1.5
        percentile(x, 0.3) | int | 0 10 | 3.0
        percentile(x, 1) | double | -1 -2 | -1.0";
    for case in cases.lines().skip(1) {
        let [call, data_type, values, expected] = Vec::from_iter(case.trim().split(" | "))[..] else {
            panic!("{case}")
        };
        let mut values: Vec<_> = values.split(' ').collect();
        assert_eq!(measure(call, data_type, &[values.clone()]), expected, "{case}");
        values.reverse();
        let singly: Vec<_> = values.into_iter().map(|value| vec![value]).chain([Vec::new()]).collect();
        assert_eq!(measure(call, data_type, &singly), expected, "{case}, backwards");
    }
}

#[test]
fn a_sum_of_doubles_is_the_nearest_to_the_true_one_in_any_order() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..40 {
        // Whole numbers, so that 128 bits hold their true sum.
        let mut values: Vec<_> =
            (0..50).map(|_| (i128::from(random.i64(..)) << random.u8(..50)) as f64).collect();
        let total = values.iter().map(|&value| value as i128).sum::<i128>() as f64;
        let mut spreads = Vec::new();
        for size in [50, 7] {
            random.shuffle(&mut values);
            let texts: Vec<_> = values.iter().map(|value| format!("{value:e}")).collect();
            let chunks: Vec<Vec<_>> =
                texts.chunks(size).map(|chunk| chunk.iter().map(|text| &**text).collect()).collect();
            assert_eq!(measure("sum(x)", "double", &chunks).parse::<f64>(), Ok(total));
            spreads.push(measure("stddev(x)", "double", &chunks));
        }
        assert_eq!(spreads[0], spreads[1]);
    }
}
