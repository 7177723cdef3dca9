//! Reads the result of a query on the lake as a stream of batches.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::DataFrame;
use futures::channel::mpsc::channel;
use futures::executor::block_on_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_sql::query;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::reader::{Batches, OpenFile, ReadOptions, open_batches};
use crate::split::{BatchSource, Checksum, Content};

/// A schema, and the batches that have it.
pub type RowStream = (SchemaRef, BoxStream<'static, Result<RecordBatch>>);

/// The result of a query on the lake, as a source. The query is built lazily, since most inputs turn out to be loaded
/// already.
pub struct LakeRows {
    start: Box<dyn Fn() -> Result<RowStream> + Send + Sync>,
    has_checksum: bool,
    runtime: Handle,
}

impl BatchSource for LakeRows {
    fn open(self: Arc<Self>, read_options: &ReadOptions, stop: &Stop) -> Result<(OpenFile, Content)> {
        let (rows, checksum) = self.read(stop)?;
        Ok((open_batches(rows, read_options)?, Content::Rows(checksum)))
    }
}

impl LakeRows {
    pub fn new(query: impl Fn() -> Result<DataFrame> + Send + Sync + 'static) -> Self {
        Self::of_stream(move || Ok(stream_of(query()?, DataFrame::execute_stream)))
    }

    /// As [`Self::new`], for a query that is worth running on several threads.
    pub fn in_parts(query: DataFrame) -> Self {
        Self::of_stream(move || Ok(stream_of(query.clone(), query::execute_in_parts)))
    }

    pub fn of_stream(start: impl Fn() -> Result<RowStream> + Send + Sync + 'static) -> Self {
        Self { start: Box::new(start), has_checksum: false, runtime: Handle::current() }
    }

    pub fn with_checksum(self) -> Self {
        Self { has_checksum: true, ..self }
    }

    /// Starts the query. The returned checksum is complete once the batches have ended.
    fn read(&self, stop: &Stop) -> Result<(Batches, Option<Arc<Mutex<Checksum>>>)> {
        let (schema, batches) = (self.start)()?;
        let checksum = self.has_checksum.then(Arc::<Mutex<Checksum>>::default);
        let total = checksum.clone();
        let add_up = move |batch: RecordBatch| {
            if let Some(total) = &total {
                let sum = Checksum::of_rows(&batch)?.into_iter().sum();
                let mut total = total.lock();
                *total = *total + sum;
            }
            Ok(batch)
        };
        let (sender, receiver) = channel(2);
        let batches = stop.guard(batches).map(move |batch| batch.and_then(&add_up));
        self.runtime.spawn(batches.map(Ok).forward(sender));
        let batches = block_on_stream(receiver)
            .map(|batch| batch.map_err(|error| ArrowError::ExternalError(Box::new(error))));
        Ok((Box::new(RecordBatchIterator::new(batches, schema)), checksum))
    }
}

fn stream_of<F>(query: DataFrame, execute: impl FnOnce(DataFrame) -> F) -> RowStream
where
    F: Future<Output = Result<SendableRecordBatchStream, DataFusionError>> + Send + 'static,
{
    let schema = query.schema().inner().clone();
    let started = execute(query).map_err(query::convert_error);
    (schema, started.map_ok(|batches| batches.map_err(while_running)).try_flatten_stream().boxed())
}

/// Maps an execution error. A query that was planned successfully can only fail on its data, so a usage error becomes a
/// rejection. The message omits the value, which may be sensitive.
fn while_running(error: DataFusionError) -> Error {
    let error = query::convert_error(error);
    if error.kind() != ErrorKind::Usage {
        return error;
    }
    let help = "`ingestia query` with the same SQL shows the cause; `try_cast` and `nullif` may avoid it";
    Error::rejected(
        Diagnostic::error(Code::QueryFailed, "the query failed on a value that it read").with_help(help),
    )
}
