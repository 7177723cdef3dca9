//! Runs the operators on a table in memory, with no command and no run log around them.

mod merge;
mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::util::display::array_value_to_string;
use chrono::DateTime;
use deltalake::protocol::{DeltaOperation, SaveMode};
use futures::TryStreamExt;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::outcome::Outcome;
use ingestia_project::project::{LoadOptions, Project, Table};
use ingestia_sources::split::SourceFile;
use ingestia_table::delta::{Commit, CommitResult, Snapshot, Storage};
use ingestia_table::run_log::{LoadOrder, RunLog};
use serde_json::{Value, json};

use crate::context::{Input, RunContext};
use crate::exec::Pipeline;
use crate::session::Session;
use crate::table_state::TableState;
use crate::validate::ValidationState;

struct TestTable {
    table: Table,
    session: Session,
}

impl TestTable {
    fn new(dictionary: Value) -> Self {
        let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
        std::fs::write(&file, json!({"data_dictionary": {"t": dictionary}}).to_string()).unwrap();
        let table = Project::load(&[&file], &LoadOptions::default()).unwrap().tables()[0].clone();
        Self { table, session: Session::new(ExecConfig::default(), Storage::empty()).unwrap() }
    }

    async fn open(&self) -> TableState {
        let storage = &self.session.storage;
        let store = storage.table_store(&self.table.location().unwrap()).unwrap();
        let snapshot = Snapshot::open(&store).await.unwrap();
        TableState::new(&self.table, storage, store, snapshot, RunLog::default()).unwrap()
    }

    /// Runs CSV files through the pipeline, and commits the staged files.
    async fn load(&self, files: &[&str]) -> Result<Outcome> {
        let input = |(text, name): (&&str, u8)| {
            Input::of_file(SourceFile::in_memory(format!("{name}.csv"), text.as_bytes().to_vec()))
        };
        let state = self.open().await;
        let inputs = files.iter().zip(1..).map(input).collect();
        let run = RunContext::new("run".to_owned(), DateTime::UNIX_EPOCH, self.session.resources()?);
        let load =
            Arc::new(state.load_context(run, inputs, &[], LoadOrder::default(), BTreeMap::new()).await?);
        let mut outcome = Outcome::new(self.table.name(), false);
        let staged = Pipeline::new(&load, ValidationState::default(), None).run(&mut outcome).await?;
        let stored = load.table.stored.as_deref();
        let commit = Commit {
            store: &load.table.store,
            base: stored.map(|reader| &reader.snapshot),
            metadata: state.new_metadata().map(|metadata| ("t", metadata)),
            operation: DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None },
            remove: staged.remove.iter().map(|&file| &stored.unwrap().files[file]).collect(),
            add: staged.add,
            changes: Vec::new(),
            txn: None,
            row_metrics: None,
        };
        assert!(matches!(commit.commit(&load.run.staging).await?, CommitResult::Committed(_)));
        Ok(outcome)
    }

    /// Returns the declared columns of each row, joined by commas, and sorted.
    async fn rows(&self) -> Vec<String> {
        let Some(reader) = self.open().await.stored else { return Vec::new() };
        let declared = self.table.plan().columns.len();
        let mut rows = Vec::new();
        for file in 0..reader.files.len() {
            for batch in reader.read(file, reader.all_columns()).try_collect::<Vec<_>>().await.unwrap() {
                let cells = |row| {
                    batch.columns[..declared]
                        .iter()
                        .map(move |column| array_value_to_string(column, row).unwrap())
                };
                rows.extend((0..batch.len).map(|row| Vec::from_iter(cells(row)).join(",")));
            }
        }
        rows.sort();
        rows
    }
}
