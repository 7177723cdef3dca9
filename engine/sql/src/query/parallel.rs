//! Runs the aggregates of a single-partition plan on several threads, with a result that does not depend on them.
//!
//! An aggregate's one input stream is divided by a fixed hash of the group. Each group therefore gets its rows in the
//! order of the input, so that sums of floats and ties come out the same. The parts' results follow each other in a
//! fixed order.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, InputOrderMode, Partitioning, execute_stream,
    replace_children_if_necessary,
};
use datafusion::prelude::DataFrame;
use futures::{StreamExt, stream};

/// It decides the order of the groups, and so must not depend on the machine.
const PARTS: usize = 8;

/// Starts a query that was planned for one partition.
pub async fn execute_in_parts(frame: DataFrame) -> Result<SendableRecordBatchStream> {
    let context = Arc::new(frame.task_ctx());
    let plan = frame.create_physical_plan().await?;
    // A recursive query runs parts of its plan again, which it cannot do with the nodes that `Parts` hides.
    let is_recursive = plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))?;
    execute_stream(if is_recursive { plan } else { plan.transform_up(divide).data()? }, context)
}

fn divide(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let is_divisible = |aggregate: &&AggregateExec| {
        *aggregate.mode() == AggregateMode::Single
            && *aggregate.input_order_mode() == InputOrderMode::Linear
            && aggregate.limit_options().is_none()
            && aggregate.group_expr().is_single()
            && !aggregate.group_expr().is_empty()
            && aggregate.input().output_partitioning().partition_count() == 1
            && node.output_ordering().is_none()
    };
    let Some(aggregate) = node.downcast_ref::<AggregateExec>().filter(is_divisible) else {
        return Ok(Transformed::no(node));
    };
    let by_group = Partitioning::Hash(aggregate.group_expr().input_exprs(), PARTS);
    let input = Arc::new(RepartitionExec::try_new(aggregate.input().clone(), by_group)?);
    let parts =
        Parts { schema: node.schema(), plan: replace_children_if_necessary(node.clone(), vec![input])? };
    Ok(Transformed::yes(Arc::new(StreamingTableExec::try_new(
        node.schema(),
        vec![Arc::new(parts)],
        None,
        [],
        false,
        None,
    )?)))
}

/// Runs all partitions of a plan at once, and returns their rows one partition after another.
#[derive(Debug)]
struct Parts {
    schema: SchemaRef,
    plan: Arc<dyn ExecutionPlan>,
}

impl PartitionStream for Parts {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let start = |part: usize| {
            let mut output = RecordBatchReceiverStream::builder(self.schema.clone(), 1);
            let (sender, batches) = (output.tx(), self.plan.execute(part, context.clone()));
            output.spawn(async move {
                let mut batches = batches?;
                while let Some(batch) = batches.next().await
                    && sender.send(batch).await.is_ok()
                {}
                Ok(())
            });
            output.build()
        };
        let parts = Vec::from_iter((0..PARTS).map(start));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter(parts).flatten()))
    }
}
