//! The means of a run: its threads, its memory and the DataFusion nodes that share them.

mod crew;
mod gathered;
mod node;
mod packed;
mod paged;
mod shelves;
mod spool;

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use ingestia_core::diagnostic::Diagnostic;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub(crate) use self::crew::{Crew, Cursor, Meeting, Turnstile, off_runtime, with_deep_stack};
pub(crate) use self::gathered::Gathered;
pub(crate) use self::node::{Batches, Stage, StageExec, drive};
pub(crate) use self::packed::{Packed, pack, unpack};
pub(crate) use self::paged::Paged;
pub(crate) use self::shelves::{ByKey, ByPosition, exactly, numbers};
pub(crate) use self::spool::{Lease, Slot, Spool, compact, footprint, is_constant, pick, unnamed};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::report::Violations;

const LEAST_LIMIT: usize = 16_000_000;

/// Larger buffers buy no speed, so without a declared limit they stop here.
const LARGEST_SHARE: usize = 512 << 20;

/// About what a worker holds of its own: a part of a file in its several forms.
const WORKER_BYTES: usize = 32 << 20;

/// What the stages of one attempt share.
pub(crate) struct Work {
    pub crew: Crew,
    pub spool: Spool,
    /// The bytes that a run aims to stay within.
    pub limit: usize,
    /// The bytes that each kind of buffer may take: open row groups, and rows being sorted.
    pub share: usize,
    pub violations: Violations,
}

impl Work {
    pub fn new(options: &Options) -> Result<Self> {
        let (limit, share) = Self::memory(options, 1)?;
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = options.threads.map_or(cores.min(limit / 2 / WORKER_BYTES).max(1), NonZeroUsize::get);
        Ok(Self::of(threads, limit, share, options))
    }

    /// One thread, and its part of the memory that so many have together.
    pub fn one_of(threads: usize, options: &Options) -> Result<Self> {
        let (limit, share) = Self::memory(options, threads)?;
        Ok(Self::of(1, limit, share, options))
    }

    /// The limit and the share of each of some runs.
    fn memory(options: &Options, runs: usize) -> Result<(usize, usize)> {
        let limit =
            usize::try_from(options.memory_limit.unwrap_or(*DEFAULT_LIMIT)).unwrap_or(usize::MAX) / runs;
        if limit < LEAST_LIMIT {
            let (message, help) = match runs {
                1 => (
                    format!("a memory limit of {limit} bytes is too small to work in"),
                    "give --memory-limit 16MB or more, or leave it out",
                ),
                _ => (
                    format!(
                        "each of {runs} threads would get {limit} bytes of the memory limit, which is too little"
                    ),
                    "give --memory-limit 16MB or more for each thread, or fewer --threads",
                ),
            };
            return Err(Error::usage(Diagnostic::error("memory_limit", message).with_help(help)));
        }
        Ok((limit, if options.memory_limit.is_some() { limit / 4 } else { LARGEST_SHARE.min(limit / 4) }))
    }

    /// The bytes that all sets of keys may take together.
    pub fn keys(&self) -> usize {
        self.limit / 4
    }

    /// Over how many buckets keys of this size are spread, so that each worker can hold one.
    pub fn buckets_for(&self, bytes: usize) -> usize {
        bytes.div_ceil(self.bucket_bytes()).max(1)
    }

    fn bucket_bytes(&self) -> usize {
        /// Working on a bucket takes about this many times the bytes that its rows take in the spool.
        const WORKING_FACTOR: usize = 4;
        /// Larger buckets are no faster, and more of them keep all threads busy.
        const MOST_BYTES: usize = 16 << 20;
        (self.keys() / self.crew.size / WORKING_FACTOR).clamp(1, MOST_BYTES)
    }

    /// The same means, for what must follow a commit whatever was asked meanwhile.
    pub fn unstoppable(&self) -> Arc<Self> {
        Arc::new(Self::of(self.crew.size, self.limit, self.share, &Options::default()))
    }

    fn of(threads: usize, limit: usize, share: usize, options: &Options) -> Self {
        let (crew, spool) =
            (Crew::new(threads, options.stop.clone()), Spool::new(limit / 4, options.stop.clone()));
        Self { crew, spool, limit, share, violations: Violations::of(options) }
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
