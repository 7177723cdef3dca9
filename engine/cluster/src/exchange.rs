//! What tasks tell each other. A letter is for one task of a later step, and the steps between pass it on.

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

/// About what a letter of rows holds, unless there are very many tasks.
const LETTER_BYTES: usize = 1 << 20;
const MOST_GATHERED_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// From the driver. It tells a task which share is its own.
    Start,
    /// From each task to all of the next step, which then know that no mail is missing.
    Receipt,
    Executor,
    Surveys,
    Tried,
    SlimRows,
    KeyRanges,
    Trail,
    News,
    StoredKeys,
    FoundRows,
    KeyFailures,
    Fates,
    Validity,
    Edits,
    Unchanged,
    Done,
    Ended,
    StagedFiles,
    Violations,
}

pub(super) struct Message {
    pub to: u32,
    /// A [`Step`] and a [`Kind`], by their numbers.
    pub step: u8,
    pub kind: u8,
    /// The sender's share, and then the letter's number among the sender's.
    pub order: u64,
    /// The sender's step in the top byte, and a random number of that attempt at its task.
    pub attempt: u64,
    pub body: Vec<u8>,
}

impl Message {
    pub fn start(share: usize, step: Step) -> Self {
        let (order, attempt) = ((share as u64) << 32 | step as u64, (Step::Driver as u64) << 56);
        Self { to: share as u32, step: step as u8, kind: Kind::Start as u8, order, attempt, body: Vec::new() }
    }
}

/// Lets one attempt's letters through for each task, and each of them once. When Ballista runs a whole step again,
/// the next one also gets what the surviving executors sent the first time.
#[derive(Default)]
pub(super) struct AttemptDeduplicator {
    /// By step and share.
    attempts: HashMap<(u64, u64), u64>,
    seen: HashSet<(u64, u64)>,
}

impl AttemptDeduplicator {
    pub fn admits(&mut self, &Message { order, attempt, .. }: &Message) -> bool {
        *self.attempts.entry((attempt >> 56, order >> 32)).or_insert(attempt) == attempt
            && self.seen.insert((attempt, order))
    }
}

/// The letters of one task, or of the driver.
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
        self.messages.push((message.kind, message.order, self.spill_buffer.put(&body)?));
        Ok(())
    }

    /// The letters of a kind, in the order of their senders. Each is let go once it is read.
    pub fn take(&mut self, kind: Kind) -> impl Iterator<Item = Result<Buffer>> + Send + '_ {
        let mut messages: Vec<_> = self.messages.extract_if(.., |(own, ..)| *own == kind as u8).collect();
        messages.sort_by_key(|(_, order, _)| *order);
        let spill_buffer = &self.spill_buffer;
        messages.into_iter().map(move |(.., slot)| {
            Ok(spill_buffer.get(&slot)?.column(0).as_primitive::<UInt8Type>().values().inner().clone())
        })
    }

    pub fn rows(&mut self, kind: Kind) -> impl Iterator<Item = Result<RecordBatch>> + Send + '_ {
        self.take(kind).map(|body| unpack(body?))
    }

    pub fn values<T: DeserializeOwned>(&mut self, kind: Kind) -> impl Iterator<Item = Result<T>> + '_ {
        self.take(kind).map(|body| serde_json::from_slice(&body?).map_err(Error::internal))
    }

    pub fn only<T: DeserializeOwned>(&mut self, kind: Kind) -> Result<T> {
        let mut values = self.values(kind);
        let only = values.next().filter(|_| values.next().is_none());
        only.unwrap_or_else(|| Err(Error::internal(format!("there is not one letter of the kind {kind:?}"))))
    }
}

/// A task's way to send letters.
pub(super) struct MessageSender {
    pub shares: usize,
    from: usize,
    attempt: u64,
    sent: AtomicU32,
    /// It blocks while the shuffle is busy.
    deliver: Box<dyn Fn(Message) -> Result<()> + Send + Sync>,
}

impl MessageSender {
    pub fn new(
        step: Step,
        share: usize,
        shares: usize,
        deliver: impl Fn(Message) -> Result<()> + Send + Sync + 'static,
    ) -> Arc<Self> {
        // The verdict's violations follow those of all rows.
        let from = if step == Step::Conclude { shares } else { share };
        let attempt = (step as u64) << 56 | uuid::Uuid::new_v4().as_u64_pair().1 << 8 >> 8;
        Arc::new(Self { shares, from, attempt, sent: AtomicU32::new(0), deliver: Box::new(deliver) })
    }

    fn send(&self, to: usize, step: Step, kind: Kind, body: Vec<u8>) -> Result<()> {
        let order = (self.from as u64) << 32 | u64::from(self.sent.fetch_add(1, Relaxed));
        (self.deliver)(Message {
            to: to as u32,
            step: step as u8,
            kind: kind as u8,
            order,
            attempt: self.attempt,
            body,
        })
    }

    /// To the same share's task. All that a task reports takes this one way, so all of it is from one of its attempts.
    pub fn report(&self, step: Step, kind: Kind, value: &impl Serialize) -> Result<()> {
        self.send(self.from % self.shares, step, kind, serde_json::to_vec(value).map_err(Error::internal)?)
    }

    /// To all tasks of a step.
    pub fn tell_all(&self, step: Step, kind: Kind, value: &impl Serialize) -> Result<()> {
        let body = serde_json::to_vec(value).map_err(Error::internal)?;
        (0..self.shares).try_for_each(|to| self.send(to, step, kind, body.clone()))
    }

    /// Reports the bytes that are written to it, which must be flushed.
    pub fn writer(&self, step: Step, kind: Kind) -> impl io::Write {
        struct Pieces<'a>(&'a MessageSender, Step, Kind);
        impl io::Write for Pieces<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                let Self(sender, step, kind) = *self;
                sender
                    .send(sender.from % sender.shares, step, kind, bytes.to_vec())
                    .map_err(io::Error::other)?;
                Ok(bytes.len())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        io::BufWriter::with_capacity(LETTER_BYTES, Pieces(self, step, kind))
    }

    pub fn shuffle(self: &Arc<Self>, step: Step, kind: Kind) -> ShuffleWriter {
        let bytes = (self.shares * LETTER_BYTES).min(MOST_GATHERED_BYTES);
        ShuffleWriter {
            sender: self.clone(),
            step,
            kind,
            gathered: Mutex::new(BatchCoalescer::up_to(usize::MAX, bytes)),
        }
    }
}

/// Rows for the tasks of one step. They are gathered, so that letters are few, and keep their order.
pub(super) struct ShuffleWriter {
    sender: Arc<MessageSender>,
    step: Step,
    kind: Kind,
    gathered: Mutex<BatchCoalescer>,
}

impl ShuffleWriter {
    /// `shares` has one for each row.
    pub fn add(&self, columns: &[ArrayRef], shares: impl Iterator<Item = usize>) -> Result<()> {
        let shares: ArrayRef = Arc::new(UInt32Array::from_iter_values(shares.map(|share| share as u32)));
        let mut gathered = self.gathered.lock();
        gathered
            .add(unnamed(columns.iter().map(compact).chain([shares]))?)?
            .map_or(Ok(()), |rows| self.send(rows))
    }

    pub fn flush(&self) -> Result<()> {
        self.gathered.lock().take()?.map_or(Ok(()), |rows| self.send(rows))
    }

    fn send(&self, mut batch: RecordBatch) -> Result<()> {
        let (shares, mut rows) =
            (batch.remove_column(batch.num_columns() - 1), vec![Vec::new(); self.sender.shares]);
        let shares = shares.as_primitive::<UInt32Type>().values();
        shares.iter().zip(0..).for_each(|(&share, row)| rows[share as usize].push(row));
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

    fn messages(share: usize) -> Vec<Message> {
        let (sender, sent) = std::sync::mpsc::channel();
        let sender = MessageSender::new(Step::Write, share, 2, move |message| {
            sender.send(message).map_err(Error::internal)
        });
        (0..2).for_each(|number| sender.report(Step::Conclude, Kind::Done, &number).unwrap());
        sent.try_iter().collect()
    }

    #[test]
    fn of_two_attempts_at_a_task_only_the_first_to_arrive_counts() {
        let (first, second, other, mut sieve) =
            (messages(0), messages(0), messages(1), AttemptDeduplicator::default());
        let arriving = [&second[0], &first[0], &first[1], &second[0], &other[0], &second[1]];
        assert_eq!(arriving.map(|message| sieve.admits(message)), [true, false, false, false, true, true]);
    }
}
