//! The means of a run: its threads, its memory and the DataFusion nodes that share them.

mod crew;
mod node;
mod spool;

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub(crate) use self::crew::{Crew, Cursor, Meeting, Turnstile, off_runtime};
pub(crate) use self::node::{Batches, Stage, StageExec, drive};
pub(crate) use self::spool::{Lease, Slot, Spool, compact, footprint, is_constant};
use crate::options::Options;
use crate::report::Violations;

const MEGABYTE: u64 = 1 << 20;

/// What the stages of one attempt share.
pub(crate) struct Work {
    pub crew: Crew,
    pub spool: Spool,
    /// The bytes that each kind of buffer may take: spooled rows, open row groups, rows being sorted.
    pub share: usize,
    pub violations: Violations,
}

impl Work {
    pub fn new(options: &Options) -> Self {
        let threads = options.threads.or_else(|| std::thread::available_parallelism().ok());
        let limit = options.memory_limit.unwrap_or(*DEFAULT_LIMIT);
        let share = usize::try_from(limit / 4).unwrap_or(usize::MAX);
        Self::of(threads.map_or(1, NonZeroUsize::get), share, options)
    }

    /// The same means, for what must follow a commit whatever was asked meanwhile.
    pub fn unstoppable(&self) -> Arc<Self> {
        Arc::new(Self::of(self.crew.size, self.share, &Options::default()))
    }

    fn of(threads: usize, share: usize, options: &Options) -> Self {
        let (crew, spool) =
            (Crew::new(threads, options.stop.clone()), Spool::new(share, options.stop.clone()));
        Self { crew, spool, share, violations: Violations::of(options) }
    }
}

/// Half of what the machine or its container has. Buffers beyond 2 GB buy no speed.
static DEFAULT_LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    (total / 2).clamp(128 * MEGABYTE, 2048 * MEGABYTE)
});
