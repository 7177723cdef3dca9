//! Tests of the commit that a revert prepares, without committing it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, RecordBatchIterator};
use chrono::DateTime;
use ingestia_core::outcome::Outcome;
use ingestia_pipeline::context::RunContext;
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::{Storage, rows_in};
use serde_json::json;

use super::prepare;
use crate::transaction::Preparation;
use crate::{LoadOptions, Options, Project, Table, ingest_batches};

fn merged_table() -> Table {
    let columns = json!({"k": {"data_type": "int", "key": true}, "n": {"data_type": "int"}});
    let dictionary = json!({"table": {"schema": "s", "write_mode": "merge"}, "columns": columns});
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    std::fs::write(&file, json!({"data_dictionary": {"t": dictionary}}).to_string()).unwrap();
    Project::load(&[&file], &LoadOptions::default()).unwrap().tables()[0].clone()
}

/// Loads rows, and returns the run's id.
async fn load(table: &Table, options: &Options, rows: &[(i32, i32)]) -> String {
    let column = |pick: fn(&(i32, i32)) -> i32| {
        Arc::new(Int32Array::from_iter_values(rows.iter().map(pick))) as ArrayRef
    };
    let batch = RecordBatch::try_from_iter([("k", column(|row| row.0)), ("n", column(|row| row.1))]).unwrap();
    let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    ingest_batches(table, "rows", batches, options).await.run_id.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_restores_what_the_run_replaced_and_leaves_keys_that_later_runs_changed() {
    let table = merged_table();
    let options = Options { storage: Some(Storage::empty()), ..Options::default() };
    load(&table, &options, &[(1, 10), (2, 20)]).await;
    let target = load(&table, &options, &[(1, 11), (2, 21), (3, 31)]).await;
    load(&table, &options, &[(2, 22)]).await;

    let session = options.session().unwrap();
    let state = TableState::open(&table, &session.storage).await.unwrap();
    let context = RunContext::new("revert".to_owned(), DateTime::UNIX_EPOCH, session.resources().unwrap());
    let mut outcome = Outcome::new(table.name(), false);
    let Preparation::Commit(commit) = prepare(&target, &state, &context, &mut outcome).await.unwrap() else {
        panic!("there is nothing to commit");
    };
    let reverted = outcome.reverted.unwrap();
    assert_eq!((outcome.rows.removed, reverted.restored, reverted.left), (2, 1, 1));
    assert_eq!((rows_in(&commit.staged.add), commit.state.undone), (2, vec![target]));
    assert_eq!(TableState::open(&table, &session.storage).await.unwrap().version(), state.version());
}
