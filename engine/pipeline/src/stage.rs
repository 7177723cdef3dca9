//! Stages as nodes of a DataFusion plan, with one partition for each worker.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::Work;
use ingestia_common::workers::Crew;

pub type Batches<'a> = BoxStream<'a, Result<RecordBatch>>;

/// One step of a run. All workers run it side by side, and may wait for each other.
pub trait Stage: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// What it will do, for `plan --explain`.
    fn describe(&self) -> String;

    fn schema(&self) -> SchemaRef;

    /// One worker's share. The first stage's input is empty.
    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a>;
}

#[derive(Clone)]
pub struct StageExec {
    stage: Arc<dyn Stage>,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl StageExec {
    pub fn node(
        stage: Arc<dyn Stage>,
        input: Option<Arc<dyn ExecutionPlan>>,
        crew: &Crew,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(stage.schema()),
            Partitioning::UnknownPartitioning(crew.size),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Arc::new(Self { stage, input, properties: Arc::new(properties) })
    }
}

/// Runs all partitions of a plan at once, and collects what it yields.
pub fn drive(plan: &Arc<dyn ExecutionPlan>, work: &Work) -> Result<Vec<RecordBatch>> {
    let (crew, context) = (&work.crew, work.task_context());
    let batches = crew.each(crew.size, async |worker| {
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

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let input = match &self.input {
            Some(input) => input.execute(partition, context)?.map_err(Error::from).boxed(),
            None => stream::empty().boxed(),
        };
        let stage = self.stage.clone();
        let output = async_stream::stream! {
            for await batch in stage.run(input) {
                yield batch.map_err(DataFusionError::from);
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), output)))
    }
}
