//! Tracks which deliveries are in effect for the table that loads files, and predicts which runs the docs say are
//! refused.

use super::landing::File;
use super::oracle::{Delivery, Mode, Order, Row, RowStatus, Rules, lines, natural};

/// The diagnostic codes with which a run may be refused. If there are none, the run must succeed.
#[derive(Debug, Default)]
pub(super) struct ExpectedRefusals {
    pub codes: Vec<&'static str>,
    pub must_refuse: bool,
}

impl ExpectedRefusals {
    pub fn may(&mut self, code: &'static str, applies: bool) {
        self.codes.extend(applies.then_some(code));
    }

    fn must(&mut self, code: &'static str, applies: bool) {
        self.may(code, applies);
        self.must_refuse |= applies;
    }
}

/// A loaded delivery, with the run that loaded it.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    delivery: Delivery,
    revision: u32,
    /// Where the file was last seen.
    path: String,
    run: usize,
    is_reverted: bool,
    /// Whether this is a snapshot that arrived after a newer one.
    is_old: bool,
}

/// The model's counterpart of the run log.
#[derive(Debug, Clone, Default)]
pub(super) struct LoadLog {
    /// In load order.
    entries: Vec<Entry>,
    /// The id of each run, if it is a load that can be reverted.
    pub runs: Vec<Option<String>>,
    pub is_vacuumed: bool,
}

impl LoadLog {
    /// Returns the deliveries in effect, in load order. In an append table, a changed file keeps its first position.
    pub fn deliveries(&self, rules: &Rules) -> Vec<Delivery> {
        let stamp = |(arrival, entry): (usize, &Entry)| Delivery {
            arrival,
            // Replayed rows count as a separate loaded file.
            edition: (entry.run, entry.delivery.rows.iter().filter(|row| row.v != "held").count()),
            ..entry.delivery.clone()
        };
        let mut counted =
            Vec::from_iter(self.counted(rules).filter(|entry| !entry.is_old).enumerate().map(stamp));
        if rules.mode == Mode::Append {
            counted.sort_by_key(|delivery| self.first_position(delivery.file));
        }
        counted
    }

    fn counted(&self, rules: &Rules) -> impl Iterator<Item = &Entry> {
        self.entries.iter().enumerate().filter(|(at, _)| self.counts(*at, rules)).map(|(_, entry)| entry)
    }

    fn counts(&self, at: usize, rules: &Rules) -> bool {
        let replaces =
            |later: &Entry| later.delivery.file == self.entries[at].delivery.file && !later.is_reverted;
        !self.entries[at].is_reverted && (rules.upserts() || !self.entries[at + 1..].iter().any(replaces))
    }

    fn first_position(&self, file: u32) -> Option<usize> {
        self.entries.iter().position(|entry| entry.delivery.file == file)
    }

    pub fn has_loaded(&self, file: &File, rules: &Rules) -> bool {
        self.counted(rules).any(|entry| entry.revision == file.revision && entry.path == file.path)
    }

    /// Returns the new files at a path whose loaded content has moved. Such a file could equally be a correction, and
    /// the moved file its backup.
    pub fn successors(&self, files: &[File], rules: &Rules) -> Vec<File> {
        let has_moved =
            |entry: &&Entry| files.iter().any(|it| it.revision == entry.revision && it.path != entry.path);
        let succeeds =
            |file: &&File| self.counted(rules).filter(has_moved).any(|entry| entry.path == file.path);
        files.iter().filter(succeeds).cloned().collect()
    }

    /// Returns the late snapshots whose versions do not reveal their age, because they have a newer version of some
    /// stored key.
    pub fn undatable(&self, files: &[File], rules: &Rules) -> Vec<File> {
        let loaded = self.deliveries(rules);
        let stored = rules.table(&loaded);
        let is_newer = |row: &Row| {
            stored
                .iter()
                .filter(|(it, _)| it.k == row.k)
                .map(|(it, end)| end.unwrap_or(it.n))
                .max()
                .is_some_and(|last| row.n > last)
        };
        let is_undatable = |file: &&File| {
            self.entries.iter().all(|entry| entry.revision != file.revision)
                && loaded.iter().any(|delivery| delivery.day > file.day)
                && file.rows.iter().any(is_newer)
        };
        let goes_by_versions = rules.upserts() && rules.is_dated && !rules.has_declared_time;
        files.iter().filter(|_| goes_by_versions).filter(is_undatable).cloned().collect()
    }

    /// Updates the paths of moved files, and returns the new and changed files in path order.
    fn list(&mut self, files: &[File]) -> Vec<Entry> {
        let known = |file: &File| self.entries.iter().find(|entry| entry.revision == file.revision);
        let found =
            Vec::from_iter(files.iter().filter_map(|file| Some((known(file)?.delivery.file, &file.path))));
        let mut waiting = Vec::from_iter(files.iter().filter(|file| known(file).is_none()));
        for entry in &mut self.entries {
            match found.iter().find(|(file, _)| *file == entry.delivery.file) {
                Some((_, path)) => entry.path.clone_from(path),
                None if found.iter().any(|(_, path)| **path == entry.path) => entry.path.clear(),
                None => {}
            }
        }
        let mut entries = Vec::from_iter(waiting.drain(..).map(|file| self.entry(file, files)));
        entries.sort_by_key(|entry| (natural(&entry.delivery.name), natural(&entry.path)));
        entries
    }

    fn entry(&self, file: &File, files: &[File]) -> Entry {
        let File { path, revision, day, modified, rows, .. } = file.clone();
        let was_repacked = |entry: &&Entry| {
            entry.path.trim_end_matches(".gz") == path.trim_end_matches(".gz")
                && files.iter().all(|other| other.path != entry.path)
        };
        let in_place = self.entries.iter().find(|entry| entry.path == path);
        let earlier =
            in_place.or_else(|| self.entries.iter().find(was_repacked)).map(|entry| &entry.delivery);
        let (file, name) = earlier.map_or((revision, path.clone()), |first| (first.file, first.name.clone()));
        let delivery = Delivery { file, name, day, modified, rows, ..Delivery::default() };
        Entry { delivery, revision, path, run: self.runs.len(), is_reverted: false, is_old: false }
    }

    /// Returns the state after a successful `apply`, and the refusals that are expected.
    pub fn apply(&self, files: &[File], rules: &Rules) -> (Self, ExpectedRefusals) {
        if rules.mode == Mode::Overwrite {
            return self.rebuild(files, rules);
        }
        let mut after = self.clone();
        let mut refusals = ExpectedRefusals::default();
        let mut new = after.list(files);
        let loaded = self.deliveries(rules);
        if rules.upserts() && rules.has_snapshots {
            let latest = loaded.iter().map(|delivery| rules.rank(delivery)).max();
            new.iter_mut().for_each(|entry| entry.is_old = Some(rules.rank(&entry.delivery)) < latest);
            refusals.must("old_snapshot", rules.mode == Mode::Scd2 && new.iter().any(|entry| entry.is_old));
        }
        let arrivals = new.iter().filter(|entry| !entry.is_old).map(|entry| entry.delivery.clone());
        self.expect_order_in_doubt(&mut refusals, &loaded, &Vec::from_iter(arrivals), rules);
        let may_be_corrected =
            rules.upserts() && rules.order.is_none() && !self.successors(files, rules).is_empty();
        refusals.may("order_in_doubt", may_be_corrected);
        after.runs.extend((!new.is_empty()).then_some(None));
        after.entries.extend(new);
        (after, refusals)
    }

    /// Expects `order_in_doubt` if another plausible order of the files gives a different table.
    fn expect_order_in_doubt(
        &self,
        refusals: &mut ExpectedRefusals,
        loaded: &[Delivery],
        arrivals: &[Delivery],
        rules: &Rules,
    ) {
        if rules.order.is_some() || !rules.upserts() {
            return;
        }
        let table = |parts: &[&[Delivery]]| lines(&rules.table(&parts.concat()));
        let position = |new: &Delivery| loaded.iter().rposition(|old| old.file == new.file).map(|at| at + 1);
        for (changed, at) in
            arrivals.iter().filter_map(|new| Some((std::slice::from_ref(new), position(new)?)))
        {
            let undoes = table(&[&loaded[..at], changed, &loaded[at..]]) != table(&[loaded, changed]);
            refusals.must("order_in_doubt", undoes && arrivals.len() == 1);
            let deletes = changed[0].accepted().any(|row| row.v == "gone");
            refusals.may(
                "order_in_doubt",
                at < loaded.len() && (self.is_vacuumed || deletes || arrivals.len() > 1),
            );
        }
        let mut new = Vec::from_iter(arrivals.iter().filter(|new| position(new).is_none()).cloned());
        refusals.may("order_in_doubt", may_clash(&new, rules));
        if new.len() == arrivals.len() && !rules.is_dated {
            new.sort_by_key(|delivery| delivery.modified);
            refusals.must("order_in_doubt", table(&[loaded, &new]) != table(&[loaded, arrivals]));
        }
    }

    /// Returns the state after a successful rebuild, and the refusals that are expected without `--migrate`.
    pub fn rebuild(&self, files: &[File], rules: &Rules) -> (Self, ExpectedRefusals) {
        let mut before = self.clone();
        let mut refusals = ExpectedRefusals::default();
        let mut read = before.list(files);
        let waiting = read.len();
        let kept = before.entries.iter().filter(|entry| !entry.is_reverted);
        for entry in kept {
            if let Some(file) = files.iter().find(|file| file.revision == entry.revision) {
                let delivery = Delivery { rows: file.rows.clone(), ..entry.delivery.clone() };
                read.push(Entry { delivery, is_old: false, ..entry.clone() });
            }
        }
        if rules.order == Some(Order::Arrival) && rules.upserts() {
            read.rotate_left(waiting);
        } else {
            read.sort_by_key(|entry| before.first_position(entry.delivery.file).unwrap_or(usize::MAX));
        }
        for old in before.counted(rules).filter(|_| rules.mode != Mode::Overwrite) {
            let again = read.iter().find(|new| new.delivery.file == old.delivery.file);
            let is_foreign = old.delivery.name.is_empty();
            let has_rows = !old.delivery.rows.is_empty();
            refusals.must("foreign_rows", is_foreign && has_rows);
            refusals.must("loaded_file_gone", !is_foreign && again.is_none() && has_rows && !old.is_old);
            refusals.may("loaded_file_gone", !is_foreign && again.is_none());
            refusals.may(
                "lost_revisions",
                rules.upserts() && again.is_some_and(|new| new.revision != old.revision),
            );
        }
        let is_read = |entry: &Entry| read.iter().any(|new| new.delivery.file == entry.delivery.file);
        // A dropped file keeps the position of its path, as a reverted file does.
        before.entries.retain(|entry| !is_read(entry));
        before.entries.iter_mut().for_each(|entry| entry.is_reverted = true);
        before.entries.extend(read.into_iter().map(|entry| Entry { run: self.runs.len(), ..entry }));
        before.runs = vec![None; self.runs.len() + 1];
        (before, refusals)
    }

    /// Whether a run may be refused because of the order of the pending files.
    pub fn has_clashing_arrivals(&self, files: &[File], rules: &Rules) -> bool {
        may_clash(&Vec::from_iter(self.clone().list(files).into_iter().map(|entry| entry.delivery)), rules)
    }

    pub fn revert(&self, run: usize, rules: &Rules) -> (Self, ExpectedRefusals) {
        let mut after = self.clone();
        let mut refusals = ExpectedRefusals::default();
        let is_own = |file| self.entries.iter().any(|own| own.run == run && own.delivery.file == file);
        let mut later = self.entries.iter().filter(|entry| entry.run > run && !entry.is_reverted);
        if rules.upserts() {
            refusals.must("later_run", rules.has_snapshots && later.next().is_some());
            refusals.may("later_run", run + 1 < self.runs.len());
            refusals.may("reverted_before", run + 1 < self.runs.len());
            refusals.may("order_unknown", self.is_vacuumed);
        } else {
            refusals.must("later_run", later.any(|entry| is_own(entry.delivery.file)));
        }
        refusals.may("vacuumed", self.is_vacuumed);
        after.entries.iter_mut().for_each(|entry| entry.is_reverted |= entry.run == run);
        after.runs[run] = None;
        after.runs.push(None);
        (after, refusals)
    }

    /// Replays the rows whose `v` is `held`, or else discards all open rows.
    pub fn replay_or_discard(&self, replays: bool, rules: &Rules) -> (Self, ExpectedRefusals) {
        let mut after = self.clone();
        let mut refusals = ExpectedRefusals::default();
        let all = self.deliveries(rules);
        for (at, entry) in after.entries.iter_mut().enumerate().filter(|(at, _)| self.counts(*at, rules)) {
            let rank = rules.rank(&entry.delivery);
            let loaded_after = self.entries[at + 1..].iter().filter(|later| !later.is_reverted);
            let tied = loaded_after.map(|later| &later.delivery).filter(|later| rules.rank(later) == rank);
            let later = Vec::from_iter(all.iter().filter(|other| rules.rank(other) > rank).chain(tied));
            for row in entry.delivery.rows.iter_mut().filter(|row| row.status == RowStatus::Open) {
                let is_lacked =
                    rules.upserts() && rules.has_snapshots && later.iter().any(|it| !it.lists(row.k));
                row.status = match row.v {
                    "held" if replays && !is_lacked => RowStatus::Accepted,
                    "bad" if replays => RowStatus::Open,
                    _ => RowStatus::Closed,
                };
            }
        }
        refusals.may("order_unknown", replays && rules.upserts() && self.is_vacuumed);
        refusals.may("order_unknown", replays && rules.mode == Mode::Scd2 && rules.has_snapshots);
        after.runs.push(None);
        (after, refusals)
    }

    /// Returns the open rows of the quarantine.
    pub fn open_rows(&self, rules: &Rules) -> Vec<String> {
        let open = self
            .counted(rules)
            .flat_map(|entry| &entry.delivery.rows)
            .filter(|row| row.status == RowStatus::Open);
        lines(&Vec::from_iter(open.map(|row| (row.clone(), None))))
    }

    pub fn add_foreign(&mut self, delivery: Delivery) {
        let revision = delivery.file;
        let run = usize::MAX;
        self.entries.push(Entry {
            delivery,
            revision,
            path: String::new(),
            run,
            is_reverted: false,
            is_old: false,
        });
    }

    /// Records that an external writer deleted the stored rows of a key.
    pub fn erase(&mut self, k: u32, rules: &Rules) {
        for at in Vec::from_iter((0..self.entries.len()).filter(|&at| self.counts(at, rules))) {
            self.entries[at].delivery.rows.retain(|row| row.k != k || row.status != RowStatus::Accepted);
        }
    }
}

/// Whether, without `source.order`, two deliveries set one key differently and the later one is the older file.
pub(super) fn may_clash(deliveries: &[Delivery], rules: &Rules) -> bool {
    let clash = |first: &Delivery, second: &Delivery| {
        let differ =
            first.accepted().any(|a| second.accepted().any(|b| (a.k, a.n) == (b.k, b.n) && a.v != b.v));
        second.modified < first.modified && (differ || (rules.has_snapshots && !rules.is_dated))
    };
    let mut firsts = deliveries.iter().enumerate();
    rules.upserts()
        && rules.order.is_none()
        && firsts.any(|(at, first)| deliveries[at + 1..].iter().any(|second| clash(first, second)))
}
