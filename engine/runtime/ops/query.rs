//! `query`: read-only SQL over the tables of a lake.

use std::pin::Pin;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use ingestia_common::error::Result;
use ingestia_project::project::Lake;
use ingestia_sql::query::{PlannedQuery, convert_error};
use ingestia_table::delta::Storage;

use crate::options::Options;

/// Runs one `SELECT`, `EXPLAIN`, `DESCRIBE` or `SHOW TABLES` in DataFusion's SQL.
///
/// Tables are named `catalog.schema.name`. The catalog `main` may be left out, and so may the schema of a name that
/// only one table has. Unquoted names match in any letter case. Nothing but the lake's tables can be read, and nothing
/// can be written.
///
/// # Errors
///
/// Fails if the statement is invalid or not read-only, if a table cannot be opened, or if the call is cancelled. Errors
/// during execution are items of the stream.
pub async fn query(lake: &Lake, sql: &str, options: &Options) -> Result<QueryResult> {
    let config = &options.config();
    let start = async {
        let planned = PlannedQuery::over(&Storage::real(), &lake.tables()?, sql, config).await?;
        planned.frame.execute_stream().await.map_err(convert_error)
    };
    let batches = config.stop.cut_short(start).await??;
    Ok(QueryResult { schema: batches.schema(), batches: config.stop.guard(batches.map_err(convert_error)) })
}

/// The rows of a [`query`], as a stream of Arrow batches.
pub struct QueryResult {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl QueryResult {
    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Stream for QueryResult {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}
