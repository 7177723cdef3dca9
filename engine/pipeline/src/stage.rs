//! Adapts the stages of a run to DataFusion's `ExecutionPlan`, with one partition for each worker.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, SpillMetrics, Time,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ingestia_common::error::{Error, Result};
use ingestia_common::metrics::charging_spills_to;
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::WorkerPool;

/// A stream of record batches between two stages.
pub type Batches<'a> = BoxStream<'a, Result<RecordBatch>>;

/// One step of a run. All workers run a stage concurrently, and may wait for each other.
pub trait Stage: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// Describes the stage for `plan --explain`.
    fn describe(&self) -> String;

    fn schema(&self) -> SchemaRef;

    /// Runs one worker's partition. The first stage's input is empty.
    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a>;
}

/// The `ExecutionPlan` node that runs a [`Stage`] and records its metrics.
#[derive(Clone)]
pub struct StageExec {
    stage: Arc<dyn Stage>,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StageExec {
    pub fn node(
        stage: Arc<dyn Stage>,
        input: Option<Arc<dyn ExecutionPlan>>,
        workers: &WorkerPool,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(stage.schema()),
            Partitioning::UnknownPartitioning(workers.size),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Arc::new(Self {
            stage,
            input,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

/// Runs all partitions of a plan concurrently, and collects their output.
pub fn drive(plan: &Arc<dyn ExecutionPlan>, resources: &ExecResources) -> Result<Vec<RecordBatch>> {
    let workers = &resources.workers;
    let context = resources.task_context();
    let batches = workers.each(workers.size, async |worker| {
        Ok(plan.execute(worker, context.clone())?.try_collect::<Vec<_>>().await?)
    })?;
    Ok(batches.concat())
}

impl fmt::Debug for StageExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.stage.name(), self.stage.describe())
    }
}

impl ExecutionPlan for StageExec {
    fn name(&self) -> &str {
        self.stage.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.pop(), ..Self::clone(&self) }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let input = match &self.input {
            Some(input) => input.execute(partition, context)?.map_err(Error::from).boxed(),
            None => stream::empty().boxed(),
        };
        let in_input = Time::new();
        let stage = self.stage.clone();
        let input = timed(input, in_input.clone());
        let mut output = Box::pin(async_stream::stream! {
            for await batch in stage.run(input) {
                yield batch.map_err(DataFusionError::from);
            }
        });
        let metric = || MetricBuilder::new(&self.metrics);
        let rows = metric().output_rows(partition);
        let compute = metric().elapsed_compute(partition);
        let spills = SpillMetrics {
            spill_file_count: metric().spill_count(partition),
            spilled_bytes: metric().spilled_bytes(partition),
            spilled_rows: Count::new(),
        };
        let span = tracing::debug_span!("node", name = self.stage.name(), partition);
        let measured = stream::poll_fn(move |cx| {
            let started = Instant::now();
            let input_before = in_input.value();
            let polled =
                span.in_scope(|| charging_spills_to(Some(spills.clone()), || output.poll_next_unpin(cx)));
            // A node polls its input on the same thread, so the input's time is subtracted.
            let in_input = Duration::from_nanos((in_input.value() - input_before) as u64);
            compute.add_duration(started.elapsed().saturating_sub(in_input));
            if let Poll::Ready(Some(Ok(batch))) = &polled {
                rows.add(batch.num_rows());
            }
            polled
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), measured)))
    }
}

fn timed(mut batches: Batches<'static>, time: Time) -> Batches<'static> {
    let poll = move |cx: &mut Context<'_>| {
        let _timer = time.timer();
        batches.poll_next_unpin(cx)
    };
    stream::poll_fn(poll).boxed()
}
