//! What the table and its quarantine should hold after some commands, run one after another.

use std::collections::BTreeMap;

use super::site::Command;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// With `on_changed_file: replace`.
    Append,
    Overwrite,
    /// With `delete_when`, and `source.order: arrival`.
    Merge,
}

/// A source row's `k` and `v`. The `v` is unlike any other's, and its start tells its fate.
pub(super) type Source = Vec<(u32, String)>;

#[derive(Debug, Clone, PartialEq)]
struct Row {
    k: u32,
    v: String,
    /// The load that read it, by its place among all loads.
    load: usize,
}

#[derive(Debug, Clone)]
struct Load {
    run_id: Option<String>,
    file: usize,
    source: Source,
    /// The stored and open rows that it took the place of in an append or overwrite.
    removed: Vec<Row>,
    swept: Vec<Row>,
    is_reverted: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Model {
    mode: Mode,
    /// What each source file holds now.
    pub files: Vec<Source>,
    loads: Vec<Load>,
    /// Each key's rows. The last counts; in a merge it may be a delete, and those under it wait for a revert.
    keys: BTreeMap<u32, Vec<Row>>,
    /// With their `_status`.
    held: Vec<(Row, &'static str)>,
}

impl Model {
    pub fn new(mode: Mode) -> Self {
        Self { mode, files: Vec::new(), loads: Vec::new(), keys: BTreeMap::new(), held: Vec::new() }
    }

    /// The table's rows as `k v`, and the quarantine's as `v status`, each in order.
    pub fn content(&self) -> [Vec<String>; 2] {
        let rows = self.keys.values().filter_map(|rows| rows.last()).filter(|row| !row.v.starts_with("gone"));
        let rows = rows.map(|row| format!("{} {}", row.k, row.v)).collect();
        let held = self.held.iter().map(|(row, status)| format!("{} {status}", row.v)).collect();
        [rows, held].map(|mut lines: Vec<_>| {
            lines.sort();
            lines
        })
    }

    pub fn run_ids(&self) -> Vec<&String> {
        self.loads.iter().filter_map(|load| load.run_id.as_ref()).collect()
    }

    pub fn play(&mut self, command: &Command, run_id: Option<String>) {
        match command {
            Command::Load(file) if self.is_pending(*file) || self.mode == Mode::Overwrite => {
                self.load(*file, run_id)
            }
            Command::Rebuild => self.rebuild(),
            Command::Replay => {
                for row in self.sweep(|_| true) {
                    let status = if self.admit(&row, &["bad"]) { "released" } else { "open" };
                    self.held.push((row, status));
                }
            }
            Command::Discard => {
                let rows = self.sweep(|_| true);
                self.held.extend(rows.into_iter().map(|row| (row, "discarded")));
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
    pub fn is_settled(&self, command: &Command) -> bool {
        if let Command::Load(file) = command {
            return !self.is_pending(*file);
        }
        let mut after = self.clone();
        after.play(command, None);
        after.content() == self.content()
    }

    /// Whether a load of `file` takes the place of an earlier one.
    fn replaces(&self, file: usize, earlier: usize) -> bool {
        self.mode == Mode::Overwrite || (self.mode == Mode::Append && self.loads[earlier].file == file)
    }

    fn load(&mut self, file: usize, run_id: Option<String>) {
        let replaced: Vec<_> = (0..self.loads.len()).map(|earlier| self.replaces(file, earlier)).collect();
        let (removed, swept) = (self.remove(|row| replaced[row.load]), self.sweep(|row| replaced[row.load]));
        self.read(Load { run_id, removed, swept, ..self.new_load(file) });
    }

    fn new_load(&self, file: usize) -> Load {
        let source = self.files[file].clone();
        Load { run_id: None, file, source, removed: Vec::new(), swept: Vec::new(), is_reverted: false }
    }

    fn read(&mut self, load: Load) {
        for (k, v) in load.source.clone() {
            let row = Row { k, v, load: self.loads.len() };
            if !self.admit(&row, &["bad", "held"]) {
                self.held.push((row, "open"));
            }
        }
        self.loads.push(load);
    }

    /// False if the row goes to quarantine.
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
        self.sweep(|_| true);
        let mut files: Vec<_> = (0..self.files.len()).collect();
        if self.mode != Mode::Overwrite {
            files.retain(|&file| {
                self.is_pending(file) || self.last_load(file).is_some_and(|load| !load.is_reverted)
            });
            let place = |file: usize| match self.mode {
                Mode::Merge if self.is_pending(file) => None,
                Mode::Merge => self.loads.iter().rposition(|load| load.file == file && !load.is_reverted),
                _ if self.loads.iter().all(|load| load.file != file || load.is_reverted) => None,
                _ => self.loads.iter().position(|load| load.file == file),
            };
            files.sort_by_key(|&file| place(file).unwrap_or(usize::MAX));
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
        self.sweep(|row| row.load == at);
        let Load { removed, swept, .. } = self.loads[at].clone();
        removed.into_iter().for_each(|row| self.keys.entry(row.k).or_default().push(row));
        // A row that was held again and settled is open as before, and there once.
        self.held.retain(|(row, _)| swept.iter().all(|back| back.v != row.v));
        self.held.extend(swept.into_iter().map(|row| (row, "open")));
    }

    /// Takes out stored rows.
    fn remove(&mut self, goes: impl Fn(&Row) -> bool) -> Vec<Row> {
        self.keys.values_mut().filter_map(|rows| rows.pop_if(|row| goes(row))).collect()
    }

    /// Takes out open rows, and gives them in load order.
    fn sweep(&mut self, goes: impl Fn(&Row) -> bool) -> Vec<Row> {
        let swept = self.held.extract_if(.., |(row, status)| *status == "open" && goes(row));
        let mut rows: Vec<_> = swept.map(|(row, _)| row).collect();
        rows.sort_by_key(|row| row.load);
        rows
    }
}
