//! Checks every expression in tests/spark against the answers recorded from a real Spark.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat;
use datafusion::common::DFSchema;
use datafusion::prelude::SessionContext;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::Table;

const EXPRESSIONS: &str = include_str!("../../../../tests/spark/expressions.sql");
const ROWS: &str = include_str!("../../../../tests/spark/rows.json");
const ANSWERS: &str = include_str!("../../../../tests/spark/answers.jsonl");

#[derive(Deserialize)]
struct Column {
    #[serde(rename = "type")]
    data_type: String,
    values: Vec<String>,
}

#[derive(Deserialize)]
struct Answer {
    expr: String,
    /// None when Spark refuses the expression.
    #[serde(rename = "type")]
    data_type: Option<String>,
    /// Text, null, or false for a row that raised.
    #[serde(default)]
    results: Vec<Value>,
}

fn table() -> Table {
    let columns: IndexMap<String, Column> = serde_json::from_str(ROWS).unwrap();
    columns.iter().fold(Table::default(), |table, (name, Column { data_type, values })| {
        let cell = |value| Table::default().run(&format!("CAST({value} AS {data_type})")).values;
        let cells: Vec<_> = values.iter().map(cell).collect();
        table.with(name, data_type, concat(&cells.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap())
    })
}

fn answers() -> Vec<Answer> {
    ANSWERS.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn texts(table: &Table, expr: &str, data_type: &str) -> Vec<String> {
    table.texts(&if data_type == "binary" { format!("hex({expr}\n)") } else { format!("{expr}\n") })
}

fn agrees(ours: &str, spark: &Value, data_type: &str) -> bool {
    // Math libraries differ in the last place.
    let close = |spark: &str| match (ours.parse::<f64>(), spark.parse::<f64>()) {
        (Ok(ours), Ok(spark)) => ours != spark && (ours - spark).abs() <= spark.abs() * 1e-15,
        _ => false,
    };
    match spark {
        Value::String(text) => ours == text || (data_type == "double" && close(text)),
        Value::Null => ours == "NULL",
        _ => ours.starts_with('!'),
    }
}

fn disagreement(table: &Table, answer: &Answer) -> Option<String> {
    let on_purpose = answer.expr.ends_with("-- refused");
    let never_works =
        answer.results.contains(&Value::Bool(false)) && !answer.results.iter().any(Value::is_string);
    match (table.bind(&answer.expr), &answer.data_type) {
        (Err(_), None) => None,
        (Err(error), Some(_)) => (!on_purpose && !never_works).then(|| format!("refused: {error}")),
        (Ok(_), None) => Some("Spark refuses it".to_owned()),
        (Ok(_), Some(_)) if on_purpose => Some("no longer refused".to_owned()),
        (Ok(expr), Some(expected)) => {
            let data_type = expr.data_type()?.to_string();
            let ours = texts(table, &answer.expr, expected);
            table.run(&answer.expr);
            let same = ours.iter().zip(&answer.results).all(|(ours, spark)| agrees(ours, spark, expected));
            let spark = Value::from(answer.results.clone());
            (data_type != *expected || !same)
                .then(|| format!("{data_type} {ours:?}\n  Spark: {expected} {spark}"))
        }
    }
}

#[test]
fn every_expression_has_its_answer() {
    let written = EXPRESSIONS.lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    assert!(written.eq(answers().iter().map(|answer| &answer.expr)), "run tests/spark/record.py");
}

#[test]
fn answers_are_sparks() {
    let table = table();
    let report = |answer: &Answer| Some(format!("{}\n  {}", answer.expr, disagreement(&table, answer)?));
    let wrong: Vec<_> = answers().iter().filter_map(report).collect();
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
}

/// This also tests the printed SQL, since a plan stores an expression as its canonical text.
#[test]
fn a_row_gives_the_same_in_any_batch() {
    let whole = table();
    let slice = |start, rows| Table {
        scope: whole.scope.clone(),
        arrays: whole.arrays.iter().map(|array| array.slice(start, rows)).collect(),
    };
    let parts = [slice(0, 0), slice(0, 1), slice(1, 2), slice(3, whole.arrays[0].len() - 3)];
    for expr in answers().iter().filter_map(|answer| whole.bind(&answer.expr).ok()) {
        let printed = expr.to_string();
        assert_eq!(whole.bind(&printed).as_ref(), Ok(&expr));
        let in_parts: Vec<_> = parts.iter().flat_map(|part| part.texts(&printed)).collect();
        assert_eq!(in_parts, whole.texts(&printed), "{printed}");
    }
}

/// delta-rs reads a stored CHECK with DataFusion's generic dialect.
#[test]
fn datafusion_reads_portable_text_as_spark_reads_the_original() {
    let table = table();
    let session = SessionContext::new();
    let columns: IndexMap<String, Column> = serde_json::from_str(ROWS).unwrap();
    let batch = RecordBatch::try_from_iter(columns.keys().zip(table.arrays.clone())).unwrap();
    let schema = DFSchema::try_from(batch.schema()).unwrap();
    let mut checked = 0;
    for answer in answers().iter().filter(|answer| answer.data_type.as_deref() == Some("boolean")) {
        let Some(text) = table.bind(&answer.expr).ok().and_then(|expr| expr.portable()) else { continue };
        let planned = session
            .parse_sql_expr(&text, &schema)
            .and_then(|expr| session.create_physical_expr(expr, &schema));
        let values = planned.and_then(|expr| expr.evaluate(&batch)?.into_array(batch.num_rows()));
        let values = values.unwrap_or_else(|error| panic!("{text}: {error}"));
        let results =
            values.as_boolean().iter().map(|truth| Value::from(truth.map(|truth| truth.to_string())));
        assert_eq!(results.collect::<Vec<_>>(), answer.results, "{text}");
        checked += 1;
    }
    assert!(checked > 50, "{checked}");
}
