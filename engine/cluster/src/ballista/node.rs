//! A step as a node of a DataFusion plan, and that node as bytes.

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
use crate::exchange::{AttemptDeduplicator, Inbox, Kind, Message, MessageSender};
use crate::job_spec::{JobSpec, ReceivedJob};
use crate::steps::Step;
use crate::tasks::ExecutorContext;

/// What our nodes begin with, and none of Ballista's.
const MAGIC: &[u8] = b"\0ingestia";

#[derive(Clone)]
pub(super) struct StepExec {
    step: Step,
    /// The [`JobSpec`], as compressed JSON. Only an executor reads it.
    order: Bytes,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    /// Given by the executor that runs it.
    pub means: Option<(Arc<ExecutorContext>, Stop)>,
}

/// The steps one after another, with a shuffle before each but the first.
pub(super) fn plan(order: &JobSpec, steps: &[Step]) -> Result<Arc<dyn ExecutionPlan>> {
    let (shares, json) = (order.task_splits.len(), serde_json::to_vec(order).map_err(Error::internal)?);
    let (addresses, order) =
        (Addresses::of(shares)?, Bytes::from(zstd::encode_all(&json[..], 1).map_err(Error::internal)?));
    let starts = |share: usize| {
        steps
            .iter()
            .filter(|step| share < step.tasks(shares))
            .map(|&step| addresses.seal(Message::start(share, step)))
            .collect()
    };
    let starts = (0..shares).map(starts).collect::<Result<Vec<_>>>()?;
    let mut plan: Arc<dyn ExecutionPlan> = MemorySourceConfig::try_new_exec(&starts, SCHEMA.clone(), None)?;
    for (at, &step) in steps.iter().enumerate() {
        if at > 0 {
            let by_address = Partitioning::Hash(vec![Arc::new(Column::new(ADDRESS, 0))], step.tasks(shares));
            plan = Arc::new(RepartitionExec::try_new(plan, by_address)?);
        }
        plan = Arc::new(StepExec::new(step, order.clone(), plan));
    }
    Ok(plan)
}

impl StepExec {
    fn new(step: Step, order: Bytes, input: Arc<dyn ExecutionPlan>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(SCHEMA.clone()),
            Partitioning::UnknownPartitioning(input.properties().partitioning.partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Self { step, order, input, properties: Arc::new(properties), means: None }
    }

    /// A failure to fetch the mail stays Ballista's own, by which it knows to have that sent again.
    fn run(
        self,
        mut mail: SendableRecordBatchStream,
        means: Arc<ExecutorContext>,
        stop: Stop,
    ) -> impl Stream<Item = PlanResult<RecordBatch>> {
        let (step, name) = (self.step, means.name.clone());
        let ours = move |error: Error| failure::wrap(&error, step, &name);
        async_stream::try_stream! {
            let json = zstd::decode_all(&self.order[..]).map_err(Error::internal).map_err(&ours)?;
            let order: ReceivedJob = serde_json::from_slice(&json).map_err(Error::internal).map_err(&ours)?;
            let (shares, mut sieve) = (order.task_splits.len(), AttemptDeduplicator::default());
            let (mut starts, mut senders) = (Vec::new(), HashSet::new());
            let addresses = Addresses::of(shares).map_err(&ours)?;
            let mut inbox = Inbox::new(means.task_bytes().map_err(&ours)? / 8, &stop);
            while let Some(rows) = stop.cut_short(mail.try_next()).await.map_err(&ours)?? {
                for message in envelope::open(&rows).filter(|message| sieve.admits(message)) {
                    if message.kind == Kind::Receipt as u8 {
                        senders.insert(message.order >> 32);
                    } else if message.step != step as u8 {
                        yield addresses.seal(message).map_err(&ours)?;
                    } else if message.kind == Kind::Start as u8 {
                        starts.push(message.to as usize);
                    } else {
                        inbox.add(message).map_err(&ours)?;
                    }
                }
            }
            // The first step has no senders.
            let share = Some(starts).filter(|starts| starts.len() == 1 && [0, shares].contains(&senders.len()));
            let share = share.ok_or_else(|| ours(Error::internal("a part of the shuffle is missing")))?[0];
            let (sender, mut messages) = mpsc::channel(2);
            let sender = Mutex::new(sender);
            let deliver = move |message| futures::executor::block_on(sender.lock().send(message)).map_err(|_| Error::interrupted());
            let sender = MessageSender::new(step, share, shares, deliver);
            let task = tokio::spawn(off_runtime(async move || {
                means.run(step, share, order, inbox, sender.clone(), &stop).await?;
                sender.tell_all(Step::Driver, Kind::Receipt, &())
            }));
            while let Some(message) = messages.next().await {
                yield addresses.seal(message).map_err(&ours)?;
            }
            task.await.map_err(Error::internal).flatten().map_err(&ours)?;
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

    /// A partition is a share's mail, which must stay together.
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
        Ok(Arc::new(Self { means: self.means.clone(), ..Self::new(self.step, self.order.clone(), input) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let (means, stop) =
            self.means.clone().ok_or_else(|| Error::internal("a step runs only on an executor"))?;
        let messages = self.clone().run(self.input.execute(partition, context)?, means, stop);
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), messages)))
    }
}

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
        let Some(ours) = bytes.strip_prefix(MAGIC) else {
            return self.0.try_decode(bytes, inputs, context, converter);
        };
        let node = ours.split_first().zip(inputs.first()).and_then(|((&step, order), input)| {
            Some(StepExec::new(
                *Step::ALL.get(usize::from(step))?,
                Bytes::copy_from_slice(order),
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
        let Some(ours) = node.downcast_ref::<StepExec>() else {
            return self.0.try_encode(node, bytes, converter);
        };
        bytes.extend([MAGIC, &[ours.step as u8], &ours.order].concat());
        Ok(())
    }
}
