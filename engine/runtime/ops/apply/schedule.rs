//! Decides which tables of one `apply` run side by side, and how they share the memory limit.
//!
//! There are as many *slots* as jobs, and each stands for an equal part of the memory. The tables that are ready divide
//! the free slots between them, so a table that runs alone has all the memory.

use std::num::NonZeroUsize;

use ingestia_common::config::Placement;
use ingestia_common::resources::MemoryBudget;
use ingestia_project::project::Table;
use ingestia_storage::location::Location;

use crate::options::Options;

/// Small tables mostly wait for the store, so the default is well above the number of cores.
const DEFAULT_JOBS: usize = 16;

/// The least memory for each table, by default and when the number of jobs is given.
const DEFAULT_JOB_BYTES: usize = 256 << 20;
const MIN_JOB_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    /// The table did not fit in its share, and waits for all the memory.
    WaitingForAll,
    Running {
        slots: usize,
    },
    Ended,
}

pub(super) struct Schedule {
    /// For each table, the earlier tables that it reads or references.
    inputs: Vec<Vec<usize>>,
    /// For each table, the earlier tables that must end before it starts.
    predecessors: Vec<Vec<usize>>,
    states: Vec<State>,
    slots: usize,
    free: usize,
}

impl Schedule {
    /// `tables` must be in dependency order.
    pub fn new(tables: &[Table], options: &Options) -> Self {
        let memory = MemoryBudget::new(options.memory_limit).limit;
        let is_on_cluster = match options.placement {
            Placement::Local => false,
            Placement::AsProfile => tables.iter().any(Table::has_cluster),
            _ => true,
        };
        let slots = match options.jobs.map(NonZeroUsize::get) {
            Some(jobs) => jobs.min(memory / MIN_JOB_BYTES),
            // Every table has threads of its own, and one table keeps a cluster busy.
            None if options.threads.is_some() || is_on_cluster => 1,
            None => DEFAULT_JOBS.min(memory / DEFAULT_JOB_BYTES),
        };
        let references = Vec::from_iter(tables.iter().map(|table| table.plan().references()));
        let reads = |reader: usize, other: usize| {
            let name = &tables[other].plan().table;
            references[reader].iter().any(|needed| needed.matches(name) || needed.matches(&name.quarantine()))
        };
        let sources =
            Vec::from_iter(tables.iter().map(|table| resolved(table.source_location().ok().flatten())));
        let own_folders = |table: &Table| {
            let folder = table.location().ok();
            [resolved(folder.as_ref().map(Location::quarantine)), resolved(folder)]
        };
        let folders = Vec::from_iter(tables.iter().map(own_folders));
        let reads_folder = |reader: usize, other: usize| {
            sources[reader].is_some() && folders[other].contains(&sources[reader])
        };
        let meet = |a, b| reads(a, b) || reads(b, a) || reads_folder(a, b) || reads_folder(b, a);
        let earlier = |test: &dyn Fn(usize, usize) -> bool| {
            Vec::from_iter((0..tables.len()).map(|at| (0..at).filter(|&other| test(at, other)).collect()))
        };
        let slots = slots.clamp(1, tables.len().max(1));
        Self {
            inputs: earlier(&reads),
            predecessors: earlier(&meet),
            states: vec![State::Waiting; tables.len()],
            slots,
            free: slots,
        }
    }

    pub fn inputs_of(&self, table: usize) -> impl Iterator<Item = usize> {
        self.inputs[table].iter().copied()
    }

    /// Returns the tables that start now, each with its share of the memory.
    pub fn start(&mut self) -> Vec<(usize, f64)> {
        let has_ended = |&other: &usize| self.states[other] == State::Ended;
        let is_ready =
            |&at: &usize| self.states[at] == State::Waiting && self.predecessors[at].iter().all(has_ended);
        let ready = match self.states.iter().position(|&state| state == State::WaitingForAll) {
            Some(at) => Vec::from_iter((self.free == self.slots).then_some(at)),
            None => Vec::from_iter((0..self.states.len()).filter(is_ready).take(self.free)),
        };
        let slots = self.free / ready.len().max(1);
        self.free -= slots * ready.len();
        ready.iter().for_each(|&at| self.states[at] = State::Running { slots });
        ready.into_iter().map(|at| (at, slots as f64 / self.slots as f64)).collect()
    }

    /// Frees a table's slots. Returns false if it will run again, because it lacked memory that others had.
    pub fn end(&mut self, table: usize, is_out_of_memory: bool) -> bool {
        let State::Running { slots } = self.states[table] else { return true };
        let has_ended = !is_out_of_memory || slots == self.slots;
        self.states[table] = if has_ended { State::Ended } else { State::WaitingForAll };
        self.free += slots;
        has_ended
    }
}

/// Resolves `..` and links in a local path, as far as the path exists.
fn resolved(location: Option<Location>) -> Option<Location> {
    let Some(Location::Local(path)) = &location else { return location };
    let real = path
        .ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    real.map(Location::Local).or(location)
}
