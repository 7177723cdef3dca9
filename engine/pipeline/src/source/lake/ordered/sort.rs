//! Sorts a stream of batches with DataFusion's external sort, within a part of the memory limit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::SessionConfig;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::MemoryBudget;
use ingestia_common::spill::{compact, footprint};
use ingestia_sql::query;
use parking_lot::Mutex;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The sort's memory holds this many of its batches.
const BATCHES_IN_MEMORY: usize = 64;
const MAX_BATCH_ROWS: usize = 8192;

/// Sorts by these columns, with NULL last.
pub(super) async fn by_columns(
    mut batches: Batches,
    columns: [usize; 2],
    config: &ExecConfig,
) -> Result<Batches> {
    let Some(first) = batches.try_next().await? else { return Ok(batches) };
    let schema = first.schema();
    let memory = MemoryBudget::new(config.memory_limit).limit / 4;
    let row_bytes = footprint(compacted(&first)?.columns()) / first.num_rows().max(1);
    let batch_rows = (memory / BATCHES_IN_MEMORY / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS);
    let pieces = stream::iter([Ok(first)]).chain(batches).map_ok(move |batch| {
        let rows = batch.num_rows();
        stream::iter((0..rows).step_by(batch_rows))
            .map(move |start| compacted(&batch.slice(start, batch_rows.min(rows - start))))
    });
    let input =
        Arc::new(Input { schema: schema.clone(), batches: Mutex::new(Some(pieces.try_flatten().boxed())) });
    let input = StreamingTableExec::try_new(schema.clone(), vec![input], None, [], false, None)?;
    let options = SortOptions { descending: false, nulls_first: false };
    let order =
        columns.map(|at| PhysicalSortExpr::new(Arc::new(Column::new(schema.field(at).name(), at)), options));
    let order = LexOrdering::new(order).ok_or_else(|| Error::internal("a sort has no columns"))?;
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory))).build_arc()?;
    let settings =
        SessionConfig::new().with_batch_size(batch_rows).with_sort_spill_reservation_bytes(memory / 4);
    let context = TaskContext::default().with_session_config(settings).with_runtime(runtime);
    let sorted = SortExec::new(order, Arc::new(input)).execute(0, Arc::new(context))?;
    Ok(sorted.map_err(query::convert_error).boxed())
}

/// Copies a batch, so that the sort is charged only for its own rows and not for the buffers that they share.
fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let rows = 0..batch.num_rows() as u32;
    let columns = ingestia_common::spill::pick(batch.columns(), rows)?;
    Ok(RecordBatch::try_new(batch.schema(), columns.iter().map(compact).collect())?)
}

/// A stream as the input of a plan that runs once.
struct Input {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("upstream rows")
    }
}

impl PartitionStream for Input {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.batches.lock().take()).flatten();
        let batches = batches.map_err(|error| DataFusionError::External(Box::new(error)));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
