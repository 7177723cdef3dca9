//! What happened in a seeded history: as a story to read when it fails, and as counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fault_injector::FaultInjector;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Journal {
    /// It has no random id in it.
    pub story: String,
    pub counts: BTreeMap<String, u64>,
}

impl Journal {
    pub fn tell(&mut self, line: String) {
        self.story += &(line + "\n");
    }

    pub fn count(&mut self, event: impl Into<String>) {
        *self.counts.entry(event.into()).or_default() += 1;
    }

    pub fn count_heat(&mut self, taps: &[Arc<FaultInjector>]) {
        self.count(format!("writers: {}", taps.len()));
        for (_, trouble) in taps.iter().filter_map(|injector| injector.troubled_call().and(injector.trouble))
        {
            self.count(format!("trouble: {}", format!("{trouble:?}").split(' ').next().unwrap()));
        }
    }
}
