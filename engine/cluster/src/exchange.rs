//! Messages between tasks. Each is addressed to one task of a later step, and the steps in between forward it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt8Array, UInt32Array};
use arrow::buffer::Buffer;
use arrow::datatypes::{UInt8Type, UInt32Type};
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::MemoryBudget;
use ingestia_common::spill::{
    BatchCoalescer, SpillBuffer, SpillHandle, compact, footprint, pack, pick, unnamed, unpack,
};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::steps::Step;

/// The approximate size of a message of rows, unless there are very many tasks.
const TARGET_MESSAGE_BYTES: usize = 1 << 20;
const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// What the body of a [`Message`] contains.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MessageKind {
    /// Sent by the driver to tell a task its index.
    Start,
    /// Sent by each task to every task of the next step, which can then verify that no messages are missing.
    Receipt,
    ExecutorInfo,
    SplitPoints,
    StoredCheckResult,
    KeyBatches,
    KeyRanges,
    ScanChecksum,
    RunFlags,
    StoredKeys,
    MatchedRows,
    KeyFailures,
    RowOutcomes,
    Validity,
    Edits,
    Unchanged,
    TaskOutput,
    RunResult,
    StagedFiles,
    Violations,
}

/// One unit of data from a task or the driver, for the task with index `to`.
pub(super) struct Message {
    pub to: u32,
    /// The numbers of the destination [`Step`] and of the [`MessageKind`].
    pub step: u8,
    pub kind: u8,
    /// The sender's task index in the high 32 bits, and the sender's message counter in the low 32 bits.
    pub sequence: u64,
    /// The sender's step in the top byte, followed by a random number that identifies the task attempt.
    pub attempt: u64,
    pub body: Vec<u8>,
}

impl Message {
    pub fn start(task_index: usize, step: Step) -> Self {
        let sequence = (task_index as u64) << 32 | step as u64;
        let attempt = (Step::Driver as u64) << 56;
        Self {
            to: task_index as u32,
            step: step as u8,
            kind: MessageKind::Start as u8,
            sequence,
            attempt,
            body: Vec::new(),
        }
    }
}

/// Admits the messages of only one attempt at each task, and each message once. When Ballista reruns a whole step, the
/// next step also receives what the surviving executors sent the first time.
#[derive(Default)]
pub(super) struct AttemptDeduplicator {
    /// The admitted attempt, by step and task index.
    attempts: HashMap<(u64, u64), u64>,
    seen: HashSet<(u64, u64)>,
}

impl AttemptDeduplicator {
    pub fn admits(&mut self, &Message { sequence, attempt, .. }: &Message) -> bool {
        *self.attempts.entry((attempt >> 56, sequence >> 32)).or_insert(attempt) == attempt
            && self.seen.insert((attempt, sequence))
    }
}

/// The messages that one task, or the driver, has received. They spill to disk beyond a memory limit.
pub(super) struct Inbox {
    spill_buffer: SpillBuffer,
    messages: Vec<(u8, u64, SpillHandle)>,
}

impl Inbox {
    pub fn new(bytes_in_memory: usize, stop: &Stop) -> Self {
        let reservation = MemoryBudget::new(Some(bytes_in_memory as u64)).reserve("inbox");
        Self {
            spill_buffer: SpillBuffer::new(bytes_in_memory, reservation, stop.clone()),
            messages: Vec::new(),
        }
    }

    pub fn add(&mut self, message: Message) -> Result<()> {
        let body = unnamed([Arc::new(UInt8Array::from(message.body)) as ArrayRef])?;
        self.messages.push((message.kind, message.sequence, self.spill_buffer.put(&body)?));
        Ok(())
    }

    /// Removes and returns the bodies of one kind of message, ordered by sender. Each is freed once it is read.
    pub fn take(&mut self, kind: MessageKind) -> impl Iterator<Item = Result<Buffer>> + Send + '_ {
        let mut messages: Vec<_> = self.messages.extract_if(.., |(own, ..)| *own == kind as u8).collect();
        messages.sort_by_key(|(_, sequence, _)| *sequence);
        let spill_buffer = &self.spill_buffer;
        messages.into_iter().map(move |(.., slot)| {
            Ok(spill_buffer.get(&slot)?.column(0).as_primitive::<UInt8Type>().values().inner().clone())
        })
    }

    pub fn rows(&mut self, kind: MessageKind) -> impl Iterator<Item = Result<RecordBatch>> + Send + '_ {
        self.take(kind).map(|body| unpack(body?))
    }

    pub fn values<T: DeserializeOwned>(&mut self, kind: MessageKind) -> impl Iterator<Item = Result<T>> + '_ {
        self.take(kind).map(|body| serde_json::from_slice(&body?).map_err(Error::internal))
    }

    pub fn only<T: DeserializeOwned>(&mut self, kind: MessageKind) -> Result<T> {
        let mut values = self.values(kind);
        let only = values.next().filter(|_| values.next().is_none());
        only.unwrap_or_else(|| Err(Error::internal(format!("expected exactly one message of kind {kind:?}"))))
    }
}

/// Sends the messages of one task attempt.
pub(super) struct MessageSender {
    pub task_count: usize,
    from: usize,
    attempt: u64,
    sent: AtomicU32,
    /// Blocks while the shuffle applies backpressure.
    deliver: Box<dyn Fn(Message) -> Result<()> + Send + Sync>,
}

impl MessageSender {
    pub fn new(
        step: Step,
        task_index: usize,
        task_count: usize,
        deliver: impl Fn(Message) -> Result<()> + Send + Sync + 'static,
    ) -> Arc<Self> {
        // The violations that the final step finds must sort after those of all rows.
        let from = if step == Step::Conclude { task_count } else { task_index };
        let attempt = (step as u64) << 56 | uuid::Uuid::new_v4().as_u64_pair().1 << 8 >> 8;
        Arc::new(Self { task_count, from, attempt, sent: AtomicU32::new(0), deliver: Box::new(deliver) })
    }

    fn send(&self, to: usize, step: Step, kind: MessageKind, body: Vec<u8>) -> Result<()> {
        let sequence = (self.from as u64) << 32 | u64::from(self.sent.fetch_add(1, Relaxed));
        (self.deliver)(Message {
            to: to as u32,
            step: step as u8,
            kind: kind as u8,
            sequence,
            attempt: self.attempt,
            body,
        })
    }

    /// Sends a value to the task with the same index in `step`. All of a task's reports take this one route, so they
    /// all come from the same attempt.
    pub fn report(&self, step: Step, kind: MessageKind, value: &impl Serialize) -> Result<()> {
        self.send(
            self.from % self.task_count,
            step,
            kind,
            serde_json::to_vec(value).map_err(Error::internal)?,
        )
    }

    /// Sends a value to every task of a step.
    pub fn broadcast(&self, step: Step, kind: MessageKind, value: &impl Serialize) -> Result<()> {
        let body = serde_json::to_vec(value).map_err(Error::internal)?;
        (0..self.task_count).try_for_each(|to| self.send(to, step, kind, body.clone()))
    }

    /// Returns a writer that reports its bytes in chunks. The caller must flush it.
    pub fn writer(&self, step: Step, kind: MessageKind) -> impl io::Write {
        struct ChunkWriter<'a>(&'a MessageSender, Step, MessageKind);
        impl io::Write for ChunkWriter<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                let Self(sender, step, kind) = *self;
                sender
                    .send(sender.from % sender.task_count, step, kind, bytes.to_vec())
                    .map_err(io::Error::other)?;
                Ok(bytes.len())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        io::BufWriter::with_capacity(TARGET_MESSAGE_BYTES, ChunkWriter(self, step, kind))
    }

    pub fn shuffle(self: &Arc<Self>, step: Step, kind: MessageKind) -> ShuffleWriter {
        let bytes = (self.task_count * TARGET_MESSAGE_BYTES).min(MAX_BUFFERED_BYTES);
        ShuffleWriter {
            sender: self.clone(),
            step,
            kind,
            coalescer: Mutex::new(BatchCoalescer::up_to(usize::MAX, bytes)),
        }
    }
}

/// Partitions rows among the tasks of one step. Rows keep their order, and are coalesced to keep messages few.
pub(super) struct ShuffleWriter {
    sender: Arc<MessageSender>,
    step: Step,
    kind: MessageKind,
    coalescer: Mutex<BatchCoalescer>,
}

impl ShuffleWriter {
    /// Buffers rows. `targets` yields the index of each row's destination task.
    pub fn add(&self, columns: &[ArrayRef], targets: impl Iterator<Item = usize>) -> Result<()> {
        let targets: ArrayRef = Arc::new(UInt32Array::from_iter_values(targets.map(|target| target as u32)));
        let mut coalescer = self.coalescer.lock();
        coalescer
            .add(unnamed(columns.iter().map(compact).chain([targets]))?)?
            .map_or(Ok(()), |rows| self.send(rows))
    }

    pub fn flush(&self) -> Result<()> {
        self.coalescer.lock().take()?.map_or(Ok(()), |rows| self.send(rows))
    }

    fn send(&self, mut batch: RecordBatch) -> Result<()> {
        let targets = batch.remove_column(batch.num_columns() - 1);
        let mut rows = vec![Vec::new(); self.sender.task_count];
        let targets = targets.as_primitive::<UInt32Type>().values();
        targets.iter().zip(0..).for_each(|(&target, row)| rows[target as usize].push(row));
        for (to, rows) in rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let own = unnamed(pick(batch.columns(), rows.into_iter())?.iter().map(compact))?;
            self.sender.send(to, self.step, self.kind, pack(&own, footprint(own.columns()))?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(task_index: usize) -> Vec<Message> {
        let (sender, sent) = std::sync::mpsc::channel();
        let sender = MessageSender::new(Step::Write, task_index, 2, move |message| {
            sender.send(message).map_err(Error::internal)
        });
        (0..2).for_each(|number| sender.report(Step::Conclude, MessageKind::TaskOutput, &number).unwrap());
        sent.try_iter().collect()
    }

    #[test]
    fn of_two_attempts_at_a_task_only_the_first_to_arrive_counts() {
        let first = messages(0);
        let second = messages(0);
        let other = messages(1);
        let mut deduplicator = AttemptDeduplicator::default();
        let arriving = [&second[0], &first[0], &first[1], &second[0], &other[0], &second[1]];
        assert_eq!(
            arriving.map(|message| deduplicator.admits(message)),
            [true, false, false, false, true, true]
        );
    }
}
