//! The execution resources of a run: its worker pool, memory budget and DataFusion task context.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryReservation, PeakRecordingPool,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use ingestia_core::diagnostic::{Code, Diagnostic};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::config::ExecConfig;
use crate::error::{Error, Result};
use crate::keys::KeySet;
use crate::spill::{BatchCoalescer, SpillBuffer};
use crate::violations::Violations;
use crate::workers::WorkerPool;

const MIN_LIMIT: usize = 16_000_000;

/// The buffer limit when no memory limit is declared. Larger buffers are no faster.
const DEFAULT_MAX_BUFFER_BYTES: usize = 512 << 20;

/// The approximate memory that a worker needs for itself: one part of a file in its several forms.
const WORKER_BYTES: usize = 32 << 20;

/// The resources that the stages of one attempt share.
pub struct ExecResources {
    pub workers: WorkerPool,
    pub spill_buffer: SpillBuffer,
    /// The bytes that a run aims to stay within.
    pub limit: usize,
    /// The bytes that each kind of buffer may take: open row groups, and rows being sorted.
    pub buffer_limit: usize,
    pub violations: Violations,
    pub memory: MemoryBudget,
}

/// The memory budget of one call. All its runs reserve from one DataFusion memory pool.
#[derive(Clone)]
pub struct MemoryBudget {
    pub limit: usize,
    buffer_limit: usize,
    runtime: Arc<RuntimeEnv>,
}

impl MemoryBudget {
    /// Creates a budget. The default limit is half of the machine's memory.
    pub fn new(declared: Option<u64>) -> Self {
        Self::divided(declared, 1)
    }

    /// Creates the budget of one thread, when `threads` threads each run a task with an equal part of the limit.
    pub fn per_thread(declared: Option<u64>, threads: usize) -> Result<Self> {
        let budget = Self::divided(declared, threads);
        budget.check(threads).map(|()| budget)
    }

    fn divided(declared: Option<u64>, parts: usize) -> Self {
        let limit = usize::try_from(declared.unwrap_or(*DEFAULT_LIMIT)).unwrap_or(usize::MAX) / parts;
        let buffer_limit =
            if declared.is_some() { limit / 4 } else { DEFAULT_MAX_BUFFER_BYTES.min(limit / 4) };
        let runtime = RuntimeEnv {
            memory_pool: Arc::new(PeakRecordingPool::new(Arc::new(GreedyMemoryPool::new(limit)))),
            ..RuntimeEnv::default()
        };
        Self { limit, buffer_limit, runtime: Arc::new(runtime) }
    }

    /// Returns the budget of one of the tables that run at once. They still reserve from one pool.
    pub fn share(&self, share: f64) -> Self {
        let limit = (self.limit as f64 * share) as usize;
        Self { limit, buffer_limit: self.buffer_limit.min(limit / 4), runtime: self.runtime.clone() }
    }

    /// Returns an empty reservation for a buffer that spills when it outgrows its limit.
    pub fn reserve(&self, consumer: &str) -> MemoryReservation {
        MemoryConsumer::new(consumer).with_can_spill(true).register(&self.runtime.memory_pool)
    }

    /// The most that was reserved at once since the last call.
    pub fn take_peak(&self) -> usize {
        PeakRecordingPool::from_pool(&*self.runtime.memory_pool).map_or(0, |pool| {
            let peak = pool.peak_reserved();
            pool.reset_peak();
            peak
        })
    }

    fn check(&self, threads: usize) -> Result<()> {
        let limit = self.limit;
        let (message, help) = match threads {
            _ if limit >= MIN_LIMIT => return Ok(()),
            1 => (
                format!("a memory limit of {limit} bytes is too small to work in"),
                "give --memory-limit 16MB or more, or leave it out",
            ),
            _ => (
                format!(
                    "each of {threads} threads would get {limit} bytes of the memory limit, which is too little"
                ),
                "give --memory-limit 16MB or more for each thread, or fewer --threads",
            ),
        };
        Err(Error::usage(Diagnostic::error(Code::MemoryLimit, message).with_help(help)))
    }
}

impl ExecResources {
    pub fn new(config: &ExecConfig, memory: &MemoryBudget) -> Result<Self> {
        memory.check(1)?;
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let affordable = cores.min(memory.limit / 2 / WORKER_BYTES).max(1);
        Ok(Self::of(config.threads.map_or(affordable, NonZeroUsize::get), memory, config))
    }

    /// The context under which the nodes of a plan run.
    pub fn task_context(&self) -> Arc<TaskContext> {
        Arc::new(TaskContext::default().with_runtime(self.memory.runtime.clone()))
    }

    /// The bytes that all sets of keys may take together.
    pub fn keys(&self) -> usize {
        self.limit / 4
    }

    /// Creates a key set that spills above `bytes`.
    pub fn key_set(&self, bytes: usize) -> KeySet {
        KeySet::new(bytes, self.memory.reserve("keys"))
    }

    /// Returns how many buckets `bytes` of keys need, so that each worker can hold one bucket in memory.
    pub fn buckets_for(&self, bytes: usize) -> usize {
        bytes.div_ceil(self.bucket_bytes()).max(1)
    }

    pub(crate) fn bucket_bytes(&self) -> usize {
        /// Processing a bucket takes about this many times the bytes that its rows take in the spill buffer.
        const WORKING_FACTOR: usize = 4;
        /// Larger buckets are no faster, and more of them keep all threads busy.
        const MAX_BYTES: usize = 16 << 20;
        (self.keys() / self.workers.size / WORKING_FACTOR).clamp(1, MAX_BYTES)
    }

    /// Returns a coalescer that joins short batches until they are worth processing.
    pub fn coalescer(&self) -> BatchCoalescer {
        const LONG_ROWS: usize = 16_384;
        const MAX_BYTES: usize = 16 << 20;
        BatchCoalescer::up_to(LONG_ROWS, (self.buffer_limit / 8 / self.workers.size).min(MAX_BYTES))
    }

    /// Returns resources that ignore a stop, for the work that must follow a commit.
    pub fn unstoppable(&self) -> Arc<Self> {
        Arc::new(Self::of(self.workers.size, &self.memory, &ExecConfig::default()))
    }

    fn of(threads: usize, memory: &MemoryBudget, config: &ExecConfig) -> Self {
        let MemoryBudget { limit, buffer_limit, .. } = *memory;
        let workers = WorkerPool::new(threads, config.stop.clone());
        let spill_buffer = SpillBuffer::new(limit / 4, memory.reserve("spill buffer"), config.stop.clone());
        Self {
            workers,
            spill_buffer,
            limit,
            buffer_limit,
            memory: memory.clone(),
            violations: Violations::of(config.violations.clone(), config.position),
        }
    }
}

/// Half of what the machine or its container has.
static DEFAULT_LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    (total / 2).max(64 << 20)
});
