//! Attributes spill metrics to the plan node that causes the spill.
//!
//! The nodes of a plan share their spill files and threads, so a thread-local records which node a thread is working
//! for.

use std::cell::RefCell;

use datafusion::physical_plan::metrics::SpillMetrics;

thread_local! {
    static CURRENT: RefCell<Option<SpillMetrics>> = const { RefCell::new(None) };
}

/// The metrics of the node that this thread is working for.
pub fn current_spill_metrics() -> Option<SpillMetrics> {
    CURRENT.with_borrow(Clone::clone)
}

/// Runs `work`, and charges what it spills to `metrics`.
pub fn charging_spills_to<T>(metrics: Option<SpillMetrics>, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(metrics);
    let done = work();
    CURRENT.set(outer);
    done
}

pub(crate) fn record_spill(bytes: usize) {
    if let Some(metrics) = current_spill_metrics() {
        metrics.spill_file_count.add(1);
        metrics.spilled_bytes.add(bytes);
    }
}
