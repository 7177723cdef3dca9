//! Runs a single-partition plan on several threads, with a result that does not depend on them.
//!
//! An operator's one input stream is divided into a fixed number of parts, and their results are combined in a fixed
//! order. Aggregates and windows are divided by a hash of the group, so each group gets its rows in the order of the
//! input, and sums of floats and ties come out the same. The probe side of a join is divided batch by batch.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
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
    let (mut state, plan) = frame.into_parts();
    let options = state.config_mut().options_mut();
    // The rows that such a filter drops depend on timing, and with them the batches of each part.
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    options.execution.sort_spill_reservation_bytes /= PARTS;
    let context = state.task_ctx();
    let plan = state.create_physical_plan(&plan).await?;
    // A recursive query runs parts of its plan again, which it cannot do with the nodes that `Parts` hides.
    let is_recursive = plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))?;
    execute_stream(if is_recursive { plan } else { plan.transform_up(divide).data()? }, context)
}

type Node = Arc<dyn ExecutionPlan>;

fn divide(node: Node) -> Result<Transformed<Node>> {
    if node.children().iter().any(|child| child.output_partitioning().partition_count() > 1) {
        return Ok(Transformed::no(node));
    }
    let mut children = Vec::from_iter(node.children().into_iter().cloned());
    let last = children.pop();
    let input = match (last, node.downcast_ref::<AggregateExec>(), node.downcast_ref::<HashJoinExec>()) {
        (None, ..) => None,
        (Some(input), Some(aggregate), _) if is_by_group(aggregate) && node.output_ordering().is_none() => {
            Some(repartition(input, Partitioning::Hash(aggregate.group_expr().input_exprs(), PARTS))?)
        }
        (Some(input), _, Some(join)) if streams_probe_side(join) && node.output_ordering().is_none() => {
            Some(repartition(input, Partitioning::RoundRobinBatch(PARTS))?)
        }
        (Some(input), ..) => sorted_by_window(&node, &input)?,
    };
    let Some(input) = input else { return Ok(Transformed::no(node)) };
    children.push(input);
    let parts = replace_children_if_necessary(node.clone(), children)?;
    Ok(Transformed::yes(match node.output_ordering() {
        Some(order) => merged(order, parts),
        None => {
            let parts = Arc::new(Parts { schema: node.schema(), plan: parts });
            Arc::new(StreamingTableExec::try_new(node.schema(), vec![parts], None, [], false, None)?)
        }
    }))
}

fn is_by_group(aggregate: &AggregateExec) -> bool {
    *aggregate.mode() == AggregateMode::Single
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.limit_options().is_none()
        && aggregate.group_expr().is_single()
        && !aggregate.group_expr().is_empty()
}

/// Other joins end with rows of their build side, which come from whichever part happens to finish last.
fn streams_probe_side(join: &HashJoinExec) -> bool {
    *join.partition_mode() == PartitionMode::CollectLeft
        && join.fetch().is_none()
        && matches!(
            join.join_type(),
            JoinType::Inner | JoinType::Right | JoinType::RightSemi | JoinType::RightAnti
        )
}

/// If `node` is a window with `PARTITION BY` over a sort, returns that sort divided by the window's partitions.
fn sorted_by_window(node: &Node, input: &Node) -> Result<Option<Node>> {
    let keys = (node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::partition_keys))
        .or_else(|| node.downcast_ref::<WindowAggExec>().map(WindowAggExec::partition_keys))
        .filter(|keys| !keys.is_empty() && node.output_ordering().is_some());
    let sort = input.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none());
    let Some((keys, sort)) = keys.zip(sort) else { return Ok(None) };
    let rows = repartition(sort.input().clone(), Partitioning::Hash(keys, PARTS))?;
    Ok(Some(Arc::new(SortExec::new(sort.expr().clone(), rows).with_preserve_partitioning(true))))
}

fn repartition(input: Node, partitioning: Partitioning) -> Result<Node> {
    Ok(Arc::new(RepartitionExec::try_new(input, partitioning)?))
}

/// Merges sorted parts. A tie goes to the first part.
fn merged(order: &LexOrdering, parts: Node) -> Node {
    Arc::new(SortPreservingMergeExec::new(order.clone(), parts).with_round_robin_repartition(false))
}

/// Runs all partitions of a plan at once, and takes a batch from each in turn.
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
        let batches = stream::unfold(VecDeque::from_iter((0..PARTS).map(start)), async |mut parts| {
            loop {
                let mut part = parts.pop_front()?;
                if let Some(batch) = part.next().await {
                    parts.push_back(part);
                    return Some((batch, parts));
                }
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
