//! Tests of the evaluator's guarantees beyond matching Spark, and the shared test helpers.

mod models;
mod spark;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringViewArray};
use chrono::DateTime;
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{ErrorKind, Result};
use ingestia_core::expr::{Expr, ExprError, Scope, bind, parse};
use ingestia_core::types::DataType;

use crate::program::{Evaluation, Program};
use crate::step::Environment;

const ENVIRONMENT: Environment =
    Environment { now: DateTime::from_timestamp_nanos(1_700_000_000_000_000_000) };

#[derive(Default)]
struct Table {
    scope: Scope,
    arrays: Vec<ArrayRef>,
}

impl Table {
    fn with(mut self, name: &str, data_type: &str, array: ArrayRef) -> Self {
        self.scope.add(name, self.arrays.len(), Some(data_type.parse().unwrap()));
        self.arrays.push(array);
        self
    }

    fn bind(&self, sql: &str) -> Result<Expr, ExprError> {
        bind(&parse(sql)?, &self.scope)
    }

    fn run(&self, sql: &str) -> Evaluation {
        let expr = self.bind(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
        let rows = self.arrays.first().map_or(1, |array| array.len());
        let program = Program::compile(&expr, &ENVIRONMENT);
        let result = program.and_then(|program| program.run(&self.arrays, rows));
        let result = result.unwrap_or_else(|error| panic!("{sql}: {error}"));
        assert_eq!(*result.values.data_type(), to_arrow(expr.data_type().unwrap()), "{sql}");
        assert_eq!(result.values.len(), rows, "{sql}");
        assert!(result.errors.is_sorted_by(|a, b| a.0 < b.0), "{sql}");
        assert!(result.errors.iter().all(|(row, _)| result.values.is_null(*row as usize)), "{sql}");
        result.values.to_data().validate_full().unwrap();
        result
    }

    /// Renders each row as text, as `NULL`, or as `!` and its error message.
    fn texts(&self, sql: &str) -> Vec<String> {
        let result = self.run(&format!("CAST(({sql}) AS string)"));
        let mut texts: Vec<_> =
            result.values.as_string_view().iter().map(|text| text.unwrap_or("NULL").into()).collect();
        result.errors.iter().for_each(|(row, reason)| texts[*row as usize] = format!("!{reason}"));
        texts
    }
}

fn numbers(values: &[i32]) -> Table {
    Table::default().with("n", "int", Arc::new(Int32Array::from(values.to_vec())))
}

fn words(values: &[&str]) -> Table {
    Table::default().with("s", "string", Arc::new(StringViewArray::from_iter_values(values)))
}

#[test]
fn a_row_keeps_its_first_error() {
    let texts = numbers(&[0, 5, 1]).texts("coalesce(10 DIV n, 1) + n * 2000000000");
    assert_eq!(texts, ["!division by zero", "!the result does not fit its type", "2000000010"]);
}

#[test]
fn a_row_that_raised_is_null_even_under_is_null() {
    let result = numbers(&[0, 1]).run("(1 / n) IS NULL");
    assert_eq!(result.values.as_boolean().iter().collect::<Vec<_>>(), [None, Some(false)]);
    assert_eq!(result.errors.len(), 1);
}

#[test]
fn the_clock_is_the_environments() {
    let now = Table::default().texts("concat_ws('/', now(), current_date, unix_timestamp())");
    assert_eq!(now, ["2023-11-14 22:13:20/2023-11-14/1700000000"]);
}

#[test]
fn a_result_outside_the_calendar_raises_but_a_step_on_the_way_does_not() {
    let table = numbers(&[0, 1]);
    assert_eq!(
        table.run("DATE '9999-12-31' + n").errors,
        [(1, "the date is outside the years 1 to 9999".into())]
    );
    assert_eq!(table.texts("DATE '9999-12-31' + n - n"), ["9999-12-31"; 2]);
}

#[test]
fn a_secret_is_read_but_never_shown() {
    // Cargo sets it for every test.
    let secret = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    let table = Table::default();
    assert_eq!(table.texts("secret('CARGO_MANIFEST_DIR')"), [secret.as_str()]);
    let sql = "CAST(secret('CARGO_MANIFEST_DIR') AS int)";
    let program = Program::compile(&table.bind(sql).unwrap(), &ENVIRONMENT).unwrap();
    assert!(!format!("{program:?} {:?}", table.run(sql).errors).contains(&secret));
}

#[test]
fn a_missing_secret_is_a_usage_error() {
    let expr = Table::default().bind("secret('INGESTIA_NO_SUCH_SECRET')").unwrap();
    let error = Program::compile(&expr, &ENVIRONMENT).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.to_string().contains("INGESTIA_NO_SUCH_SECRET"));
}

#[test]
fn a_column_of_unknown_or_wrong_type_is_an_error() {
    let mut scope = Scope::new();
    scope.add("s", 0, None);
    assert!(Program::compile(&bind(&parse("upper(s)").unwrap(), &scope).unwrap(), &ENVIRONMENT).is_err());
    let program = Program::compile(&numbers(&[]).bind("n + 1").unwrap(), &ENVIRONMENT).unwrap();
    assert!(program.run(&words(&["1"]).arrays, 1).is_err());
}

#[test]
fn text_cannot_grow_without_bound() {
    let too_long = "!the text would be longer than 16 MiB";
    let table = numbers(&[2, i32::MAX]);
    assert_eq!(table.texts("repeat('ab', n)"), ["abab", too_long]);
    assert_eq!(table.texts("lpad('a', n, '.')"), [".a", too_long]);
    assert_eq!(Table::default().texts("replace(space(5000), ' ', space(5000))"), [too_long]);
}

#[test]
fn runaway_backtracking_and_deep_json_fail_only_their_rows() {
    let runaway = "a".repeat(64);
    let deep = "[".repeat(100_000);
    let matched = words(&[&runaway, "aab"]).texts(r"s RLIKE '^(a|aa)+(?=a*)\\1(?=b)'");
    assert_eq!(matched, ["!the regular expression backtracks too much on this text", "true"]);
    let read = words(&[&deep, "[1]"]).texts("get_json_object(s, '$[0]')");
    assert_eq!(read, ["!the JSON nests more than 128 levels deep", "1"]);
}

#[test]
fn the_deepest_expressions_run_on_a_small_stack() {
    for shape in
        ["(n + #)", "coalesce(#, 1L)", "CASE WHEN n > 0 THEN # END", "hour(timestamp(#))", "array(#)[0]"]
    {
        let table = numbers(&[1]);
        let nested = |depth| (0..depth).fold("n".to_owned(), |inner, _| shape.replace('#', &inner));
        let depths: Vec<usize> = (0..250).collect();
        let deepest = depths.partition_point(|depth| table.bind(&nested(*depth)).is_ok()) - 1;
        assert!((50..249).contains(&deepest), "{shape}: {deepest}");
        assert_eq!(table.run(&nested(deepest)).values.null_count(), 0, "{shape}");
    }
}

#[test]
fn long_chains_and_lists_run() {
    let table = numbers(&[4_999, -1]);
    let each = |term: fn(i32) -> String, between| (0..5_000).map(term).collect::<Vec<_>>().join(between);
    assert_eq!(table.texts(&each(|n| format!("n = {n}"), " OR ")), ["true", "false"]);
    assert_eq!(table.texts(&format!("n IN ({})", each(|n| n.to_string(), ", "))), ["true", "false"]);
    assert_eq!(
        table.texts(&format!("CASE n {} END", each(|n| format!("WHEN {n} THEN {n}"), " "))),
        ["4999", "NULL"]
    );
}

#[test]
fn the_format_rule_is_an_expression() {
    let table = words(&["a@example.com", "DE", "nobody"]);
    assert_eq!(table.texts("is_format(s, 'email')"), ["true", "false", "false"]);
    assert_eq!(table.bind("is_format(s, 'iso_country')").unwrap().data_type(), Some(&DataType::Boolean));
}
