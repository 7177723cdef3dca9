//! The Rust API, as a program would use it.

use std::sync::Arc;

use ingestia::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, StringArray};
use ingestia::{ErrorKind, LoadOptions, Options, Project, Status};
use serde_json::json;

use crate::support::Sandbox;

fn project(sandbox: &Sandbox) -> Project {
    sandbox.define(
        "t",
        &json!({
            "table": {"write_mode": "merge", "on_invalid_row": "QUARANTINE"},
            "columns": {"k": {"data_type": "int", "key": true}, "v": {"data_type": "string"}},
        }),
    );
    let mut options = LoadOptions::default();
    options.lake = Some(sandbox.path("lake").display().to_string());
    Project::load(&[sandbox.path("d")], &options).unwrap()
}

#[test]
fn batches_are_converted_checked_and_merged_like_a_file() {
    let sandbox = Sandbox::new();
    let project = project(&sandbox);
    let table = project.tables()[0].clone();
    sandbox.write("in/t/1.csv", "k,v\n1,a\n2,a\n");
    let keys: ArrayRef = Arc::new(Int64Array::from(vec![2, 3, 1 << 40]));
    let batch = RecordBatch::try_from_iter([
        ("V", Arc::new(StringArray::from(vec!["b"; 3])) as ArrayRef),
        ("K", keys),
    ])
    .unwrap();
    let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());

    let runtime = tokio::runtime::Runtime::new().unwrap();
    // Spawning shows that the futures are Send.
    let runs = runtime.spawn(async move {
        let options = Options::default();
        let pending = ingestia::plan(&table, &options).await.unwrap().pending_files.unwrap();
        assert_eq!(pending[0].file, "in/t/1.csv");
        assert_eq!(ingestia::ingest(&table, &options).await.status, Status::Applied);
        let rows = ingestia::ingest_batches(&table, "feed", batches, &options).await.rows;
        assert_eq!((rows.read, rows.updated, rows.inserted, rows.quarantined), (3, 1, 1, 1));
        assert_eq!(ingestia::apply(&project, &options, |_| {}).await[0].status, Status::Unchanged);
        ingestia::history(&table).await.unwrap()
    });
    assert_eq!(runtime.block_on(runs).unwrap().len(), 2);
    assert_eq!(
        sandbox.select("t", "k, v, _source_file"),
        ["1 | a | in/t/1.csv", "2 | b | feed", "3 | b | feed"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outcome_reports_what_has_to_be_fixed() {
    let sandbox = Sandbox::new();
    let project = project(&sandbox);
    let outcome = ingestia::ingest(&project.tables()[0], &Options::default()).await;
    assert_eq!((outcome.status, outcome.error), (Status::Failed, Some(ErrorKind::Environment)));
    sandbox.write("in/t/1.csv", "k,v\n1,a\n1,b\n");
    let outcome = ingestia::ingest(&project.tables()[0], &Options::default()).await;
    assert_eq!((outcome.status, outcome.error), (Status::Rejected, Some(ErrorKind::Rejected)));
    assert_eq!(outcome.diagnostics[0].line, Some(3));
}
