//! The DataFusion plan node that runs a step, and its codec.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::channel::mpsc;
use futures::{SinkExt, Stream, StreamExt, TryStreamExt};
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::off_runtime;
use parking_lot::Mutex;

use super::envelope::{self, ADDRESS, Addresses, SCHEMA};
use super::failure;
use crate::exchange::{AttemptDeduplicator, Inbox, Message, MessageKind, MessageSender};
use crate::job_spec::{JobSpec, OwnedJobSpec};
use crate::steps::Step;
use crate::tasks::ExecutorContext;

/// The prefix of an encoded [`StepExec`]. None of Ballista's own nodes starts with it.
const MAGIC: &[u8] = b"\0ingestia";

/// Runs one task of a step for each input partition. Its input and output rows are messages.
#[derive(Clone)]
pub(super) struct StepExec {
    step: Step,
    /// The [`JobSpec`] as compressed JSON. Only executors decode it.
    spec: Bytes,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    /// Set by the executor that runs the node.
    pub executor: Option<(Arc<ExecutorContext>, Stop)>,
}

/// Builds a plan that runs the steps in order, with a shuffle before each step but the first.
pub(super) fn plan(spec: &JobSpec, steps: &[Step]) -> Result<Arc<dyn ExecutionPlan>> {
    let task_count = spec.task_splits.len();
    let json = serde_json::to_vec(spec).map_err(Error::internal)?;
    let addresses = Addresses::of(task_count)?;
    let spec = Bytes::from(zstd::encode_all(&json[..], 1).map_err(Error::internal)?);
    let starts = |task_index: usize| {
        steps
            .iter()
            .filter(|step| task_index < step.tasks(task_count))
            .map(|&step| addresses.encode(Message::start(task_index, step)))
            .collect()
    };
    let starts = (0..task_count).map(starts).collect::<Result<Vec<_>>>()?;
    let mut plan: Arc<dyn ExecutionPlan> = MemorySourceConfig::try_new_exec(&starts, SCHEMA.clone(), None)?;
    for (at, &step) in steps.iter().enumerate() {
        if at > 0 {
            let by_address =
                Partitioning::Hash(vec![Arc::new(Column::new(ADDRESS, 0))], step.tasks(task_count));
            plan = Arc::new(RepartitionExec::try_new(plan, by_address)?);
        }
        plan = Arc::new(StepExec::new(step, spec.clone(), plan));
    }
    Ok(plan)
}

impl StepExec {
    fn new(step: Step, spec: Bytes, input: Arc<dyn ExecutionPlan>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(SCHEMA.clone()),
            Partitioning::UnknownPartitioning(input.properties().partitioning.partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Self { step, spec, input, properties: Arc::new(properties), executor: None }
    }

    /// Receives the task's messages, forwards those for later steps, and runs the task. An error from `input` is passed
    /// on unwrapped, so that Ballista recognizes the fetch failure and has the messages sent again.
    fn run(
        self,
        mut input: SendableRecordBatchStream,
        executor: Arc<ExecutorContext>,
        stop: Stop,
    ) -> impl Stream<Item = PlanResult<RecordBatch>> {
        let step = self.step;
        let name = executor.name.clone();
        let wrap_error = move |error: Error| failure::wrap(&error, step, &name);
        async_stream::try_stream! {
            let json = zstd::decode_all(&self.spec[..]).map_err(Error::internal).map_err(&wrap_error)?;
            let spec: OwnedJobSpec = serde_json::from_slice(&json).map_err(Error::internal).map_err(&wrap_error)?;
            let (task_count, mut deduplicator) = (spec.task_splits.len(), AttemptDeduplicator::default());
            let (mut starts, mut senders) = (Vec::new(), HashSet::new());
            let addresses = Addresses::of(task_count).map_err(&wrap_error)?;
            let mut inbox = Inbox::new(executor.task_bytes().map_err(&wrap_error)? / 8, &stop);
            while let Some(rows) = stop.cut_short(input.try_next()).await.map_err(&wrap_error)?? {
                for message in envelope::decode(&rows).filter(|message| deduplicator.admits(message)) {
                    if message.kind == MessageKind::Receipt as u8 {
                        senders.insert(message.sequence >> 32);
                    } else if message.step != step as u8 {
                        yield addresses.encode(message).map_err(&wrap_error)?;
                    } else if message.kind == MessageKind::Start as u8 {
                        starts.push(message.to as usize);
                    } else {
                        inbox.add(message).map_err(&wrap_error)?;
                    }
                }
            }
            // The first step has no senders.
            let task_index = Some(starts).filter(|starts| starts.len() == 1 && [0, task_count].contains(&senders.len()));
            let task_index = task_index.ok_or_else(|| wrap_error(Error::internal("a part of the shuffle is missing")))?[0];
            let (sender, mut messages) = mpsc::channel(2);
            let sender = Mutex::new(sender);
            let deliver = move |message| futures::executor::block_on(sender.lock().send(message)).map_err(|_| Error::interrupted());
            let sender = MessageSender::new(step, task_index, task_count, deliver);
            let task = tokio::spawn(off_runtime(async move || {
                executor.run(step, task_index, spec, inbox, sender.clone(), &stop).await?;
                sender.broadcast(Step::Driver, MessageKind::Receipt, &())
            }));
            while let Some(message) = messages.next().await {
                yield addresses.encode(message).map_err(&wrap_error)?;
            }
            task.await.map_err(Error::internal).flatten().map_err(&wrap_error)?;
        }
    }
}

impl fmt::Debug for StepExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.name(), self.step)
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "StepExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    /// A partition holds the messages of one task, which must stay together.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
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
        let input = children.pop().ok_or_else(|| Error::internal("a step has no input"))?;
        Ok(Arc::new(Self {
            executor: self.executor.clone(),
            ..Self::new(self.step, self.spec.clone(), input)
        }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let (executor, stop) =
            self.executor.clone().ok_or_else(|| Error::internal("a step runs only on an executor"))?;
        let messages = self.clone().run(self.input.execute(partition, context)?, executor, stop);
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), messages)))
    }
}

/// Encodes and decodes [`StepExec`], and delegates all other nodes to Ballista's codec.
#[derive(Debug, Default)]
pub(super) struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let Some(payload) = bytes.strip_prefix(MAGIC) else {
            return self.0.try_decode(bytes, inputs, context, converter);
        };
        let node = payload.split_first().zip(inputs.first()).and_then(|((&step, spec), input)| {
            Some(StepExec::new(
                *Step::ALL.get(usize::from(step))?,
                Bytes::copy_from_slice(spec),
                input.clone(),
            ))
        });
        Ok(Arc::new(node.ok_or_else(|| Error::internal("a step cannot be read"))?))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<()> {
        let Some(exec) = node.downcast_ref::<StepExec>() else {
            return self.0.try_encode(node, bytes, converter);
        };
        bytes.extend([MAGIC, &[exec.step as u8], &exec.spec].concat());
        Ok(())
    }
}
