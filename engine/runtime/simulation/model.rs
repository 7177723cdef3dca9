//! The reference model for `races`: what the table and its quarantine should contain after a serial order of commands.

use std::collections::BTreeMap;

use super::site::Command;

/// The table's write mode.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// With `on_changed_file: replace`.
    Append,
    Overwrite,
    /// With `delete_when`, and `source.order: arrival`.
    Merge,
}

/// The `k` and `v` of each row of a source file. Every `v` is unique, and its prefix determines the row's outcome.
pub(super) type Source = Vec<(u32, String)>;

#[derive(Debug, Clone, PartialEq)]
struct Row {
    k: u32,
    v: String,
    /// The index of the load that read the row.
    load: usize,
}

#[derive(Debug, Clone)]
struct Load {
    run_id: Option<String>,
    file: usize,
    source: Source,
    /// The stored rows, and below them the open quarantined rows, that this load replaced in an append or overwrite.
    removed: Vec<Row>,
    dequarantined: Vec<Row>,
    is_reverted: bool,
}

/// The expected state of one table, its quarantine and its source files.
#[derive(Debug, Clone)]
pub(super) struct Model {
    mode: Mode,
    /// The current content of each source file.
    pub files: Vec<Source>,
    loads: Vec<Load>,
    /// The rows of each key. The last one is current, and in a merge it may be a delete. The earlier ones are kept for
    /// reverts.
    keys: BTreeMap<u32, Vec<Row>>,
    /// The quarantined rows, each with its `_status`.
    quarantined: Vec<(Row, &'static str)>,
}

impl Model {
    pub fn new(mode: Mode) -> Self {
        Self { mode, files: Vec::new(), loads: Vec::new(), keys: BTreeMap::new(), quarantined: Vec::new() }
    }

    /// Returns the table's rows as `k v`, and the quarantine's as `v status`, both sorted.
    pub fn content(&self) -> [Vec<String>; 2] {
        let rows = self.keys.values().filter_map(|rows| rows.last()).filter(|row| !row.v.starts_with("gone"));
        let rows = rows.map(|row| format!("{} {}", row.k, row.v)).collect();
        let quarantined =
            self.quarantined.iter().map(|(row, status)| format!("{} {status}", row.v)).collect();
        [rows, quarantined].map(|mut lines: Vec<_>| {
            lines.sort();
            lines
        })
    }

    pub fn run_ids(&self) -> Vec<&String> {
        self.loads.iter().filter_map(|load| load.run_id.as_ref()).collect()
    }

    pub fn apply(&mut self, command: &Command, run_id: Option<String>) {
        match command {
            Command::Load(file) if self.is_pending(*file) || self.mode == Mode::Overwrite => {
                self.load(*file, run_id)
            }
            Command::Rebuild => self.rebuild(),
            Command::Replay => {
                for row in self.take_open_rows(|_| true) {
                    let status = if self.admit(&row, &["bad"]) { "released" } else { "open" };
                    self.quarantined.push((row, status));
                }
            }
            Command::Discard => {
                let rows = self.take_open_rows(|_| true);
                self.quarantined.extend(rows.into_iter().map(|row| (row, "discarded")));
            }
            Command::Revert(id) => {
                self.revert(self.loads.iter().position(|load| load.run_id.as_ref() == Some(id)).unwrap())
            }
            Command::Load(_) | Command::Optimize | Command::Vacuum => {}
            Command::Apply | Command::RebuildWithoutConsent => unreachable!("no race has {command:?}"),
        }
    }

    fn last_load(&self, file: usize) -> Option<&Load> {
        self.loads.iter().rfind(|load| load.file == file)
    }

    fn is_pending(&self, file: usize) -> bool {
        self.last_load(file).is_none_or(|load| load.source != self.files[file])
    }

    /// Whether the command has nothing to do.
    pub fn is_noop(&self, command: &Command) -> bool {
        if let Command::Load(file) = command {
            return !self.is_pending(*file);
        }
        let mut after = self.clone();
        after.apply(command, None);
        after.content() == self.content()
    }

    /// Whether a load of `file` replaces the load with the index `earlier`.
    fn replaces(&self, file: usize, earlier: usize) -> bool {
        self.mode == Mode::Overwrite || (self.mode == Mode::Append && self.loads[earlier].file == file)
    }

    fn load(&mut self, file: usize, run_id: Option<String>) {
        let replaced: Vec<_> = (0..self.loads.len()).map(|earlier| self.replaces(file, earlier)).collect();
        let removed = self.remove(|row| replaced[row.load]);
        let dequarantined = self.take_open_rows(|row| replaced[row.load]);
        self.read(Load { run_id, removed, dequarantined, ..self.new_load(file) });
    }

    fn new_load(&self, file: usize) -> Load {
        let source = self.files[file].clone();
        Load {
            run_id: None,
            file,
            source,
            removed: Vec::new(),
            dequarantined: Vec::new(),
            is_reverted: false,
        }
    }

    fn read(&mut self, load: Load) {
        for (k, v) in load.source.clone() {
            let row = Row { k, v, load: self.loads.len() };
            if !self.admit(&row, &["bad", "held"]) {
                self.quarantined.push((row, "open"));
            }
        }
        self.loads.push(load);
    }

    /// Applies a row to the table. Returns false if the row must be quarantined.
    fn admit(&mut self, row: &Row, refused: &[&str]) -> bool {
        let rows = self.keys.entry(row.k).or_default();
        if refused.iter().any(|start| row.v.starts_with(start))
            || (self.mode != Mode::Merge && !rows.is_empty())
        {
            return false;
        }
        if rows.last().is_none_or(|stored| stored.load < row.load) {
            rows.push(row.clone());
        }
        true
    }

    fn rebuild(&mut self) {
        self.keys.clear();
        self.take_open_rows(|_| true);
        let mut files: Vec<_> = (0..self.files.len()).collect();
        if self.mode != Mode::Overwrite {
            files.retain(|&file| {
                self.is_pending(file) || self.last_load(file).is_some_and(|load| !load.is_reverted)
            });
            let position = |file: usize| match self.mode {
                Mode::Merge if self.is_pending(file) => None,
                Mode::Merge => self.loads.iter().rposition(|load| load.file == file && !load.is_reverted),
                _ if self.loads.iter().all(|load| load.file != file || load.is_reverted) => None,
                _ => self.loads.iter().position(|load| load.file == file),
            };
            files.sort_by_key(|&file| position(file).unwrap_or(usize::MAX));
        }
        for file in files {
            self.read(self.new_load(file));
        }
    }

    fn revert(&mut self, at: usize) {
        if std::mem::replace(&mut self.loads[at].is_reverted, true) {
            return;
        }
        self.keys.values_mut().for_each(|rows| rows.retain(|row| row.load != at));
        self.take_open_rows(|row| row.load == at);
        let Load { removed, dequarantined, .. } = self.loads[at].clone();
        removed.into_iter().for_each(|row| self.keys.entry(row.k).or_default().push(row));
        // A row that was quarantined again and then closed is reopened, and appears only once.
        self.quarantined.retain(|(row, _)| dequarantined.iter().all(|back| back.v != row.v));
        self.quarantined.extend(dequarantined.into_iter().map(|row| (row, "open")));
    }

    /// Removes and returns the matching stored rows.
    fn remove(&mut self, predicate: impl Fn(&Row) -> bool) -> Vec<Row> {
        self.keys.values_mut().filter_map(|rows| rows.pop_if(|row| predicate(row))).collect()
    }

    /// Removes the matching open quarantined rows, and returns them in load order.
    fn take_open_rows(&mut self, predicate: impl Fn(&Row) -> bool) -> Vec<Row> {
        let dequarantined =
            self.quarantined.extract_if(.., |(row, status)| *status == "open" && predicate(row));
        let mut rows: Vec<_> = dequarantined.map(|(row, _)| row).collect();
        rows.sort_by_key(|row| row.load);
        rows
    }
}
