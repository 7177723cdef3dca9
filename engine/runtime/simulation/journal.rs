//! Records what happened in a seeded history: as a trace to read after a failure, and as event counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fault_injector::FaultInjector;

/// The trace and the event counts of one seed.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Journal {
    /// Contains no random ids, so that the same seed gives the same trace.
    pub trace: String,
    pub counts: BTreeMap<String, u64>,
}

impl Journal {
    pub fn record(&mut self, line: String) {
        self.trace += &(line + "\n");
    }

    pub fn count(&mut self, event: impl Into<String>) {
        *self.counts.entry(event.into()).or_default() += 1;
    }

    pub fn count_race(&mut self, injectors: &[Arc<FaultInjector>]) {
        self.count(format!("writers: {}", injectors.len()));
        for (_, fault) in injectors.iter().filter_map(|injector| injector.faulted_call().and(injector.fault))
        {
            self.count(format!("fault: {}", format!("{fault:?}").split(' ').next().unwrap()));
        }
    }
}
