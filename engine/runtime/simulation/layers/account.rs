//! Which deliveries count for the table that loads files, and when the docs have one of its runs refused.

use super::landing::File;
use super::oracle::{Delivery, Fate, Mode, Order, Row, Rules, lines, natural};

/// The codes with which a run may be refused. With none it must land.
#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub codes: Vec<&'static str>,
    pub must_refuse: bool,
}

impl Verdict {
    pub fn may(&mut self, code: &'static str, applies: bool) {
        self.codes.extend(applies.then_some(code));
    }

    fn must(&mut self, code: &'static str, applies: bool) {
        self.may(code, applies);
        self.must_refuse |= applies;
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    delivery: Delivery,
    revision: u32,
    /// Where the file was last seen.
    path: String,
    run: usize,
    is_reverted: bool,
    /// A snapshot that came after a later one.
    is_old: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Account {
    /// In load order.
    entries: Vec<Entry>,
    /// The id of each run, if it is a load that can be reverted.
    pub runs: Vec<Option<String>>,
    pub is_vacuumed: bool,
}

impl Account {
    /// An append's files keep their first places.
    pub fn deliveries(&self, rules: &Rules) -> Vec<Delivery> {
        let stamp = |(arrival, entry): (usize, &Entry)| Delivery {
            arrival,
            // Replayed rows are a batch of their own.
            edition: (entry.run, entry.delivery.rows.iter().filter(|row| row.v != "held").count()),
            ..entry.delivery.clone()
        };
        let mut counted =
            Vec::from_iter(self.counted(rules).filter(|entry| !entry.is_old).enumerate().map(stamp));
        if rules.mode == Mode::Append {
            counted.sort_by_key(|delivery| self.first_place(delivery.file));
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

    fn first_place(&self, file: u32) -> Option<usize> {
        self.entries.iter().position(|entry| entry.delivery.file == file)
    }

    pub fn has_loaded(&self, file: &File, rules: &Rules) -> bool {
        self.counted(rules).any(|entry| entry.revision == file.revision && entry.path == file.path)
    }

    /// New files at a path whose loaded content is now elsewhere. They may as well be mended, and that be a backup.
    pub fn successors(&self, files: &[File], rules: &Rules) -> Vec<File> {
        let has_moved =
            |entry: &&Entry| files.iter().any(|it| it.revision == entry.revision && it.path != entry.path);
        let succeeds =
            |file: &&File| self.counted(rules).filter(has_moved).any(|entry| entry.path == file.path);
        files.iter().filter(succeeds).cloned().collect()
    }

    /// Late snapshots whose versions do not show their age, since they have a newer one of some stored key.
    pub fn ageless(&self, files: &[File], rules: &Rules) -> Vec<File> {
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
        let is_ageless = |file: &&File| {
            self.entries.iter().all(|entry| entry.revision != file.revision)
                && loaded.iter().any(|delivery| delivery.day > file.day)
                && file.rows.iter().any(is_newer)
        };
        let goes_by_versions = rules.upserts() && rules.is_dated && !rules.has_declared_time;
        files.iter().filter(|_| goes_by_versions).filter(is_ageless).cloned().collect()
    }

    /// Follows the files that moved, and gives the new and changed ones in path order.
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

    /// The account as it is if the run lands.
    pub fn apply(&self, files: &[File], rules: &Rules) -> (Self, Verdict) {
        if rules.mode == Mode::Overwrite {
            return self.rebuild(files, rules);
        }
        let (mut after, mut verdict) = (self.clone(), Verdict::default());
        let (mut new, loaded) = (after.list(files), self.deliveries(rules));
        if rules.upserts() && rules.has_snapshots {
            let latest = loaded.iter().map(|delivery| rules.rank(delivery)).max();
            new.iter_mut().for_each(|entry| entry.is_old = Some(rules.rank(&entry.delivery)) < latest);
            verdict.must("old_snapshot", rules.mode == Mode::Scd2 && new.iter().any(|entry| entry.is_old));
        }
        let arrivals = new.iter().filter(|entry| !entry.is_old).map(|entry| entry.delivery.clone());
        self.doubt(&mut verdict, &loaded, &Vec::from_iter(arrivals), rules);
        let may_be_mended =
            rules.upserts() && rules.order.is_none() && !self.successors(files, rules).is_empty();
        verdict.may("order_in_doubt", may_be_mended);
        after.runs.extend((!new.is_empty()).then_some(None));
        after.entries.extend(new);
        (after, verdict)
    }

    /// The order is in doubt if another reading of it gives another table.
    fn doubt(&self, verdict: &mut Verdict, loaded: &[Delivery], arrivals: &[Delivery], rules: &Rules) {
        if rules.order.is_some() || !rules.upserts() {
            return;
        }
        let table = |parts: &[&[Delivery]]| lines(&rules.table(&parts.concat()));
        let place = |new: &Delivery| loaded.iter().rposition(|old| old.file == new.file).map(|at| at + 1);
        for (changed, at) in arrivals.iter().filter_map(|new| Some((std::slice::from_ref(new), place(new)?)))
        {
            let undoes = table(&[&loaded[..at], changed, &loaded[at..]]) != table(&[loaded, changed]);
            verdict.must("order_in_doubt", undoes && arrivals.len() == 1);
            let deletes = changed[0].accepted().any(|row| row.v == "gone");
            verdict.may(
                "order_in_doubt",
                at < loaded.len() && (self.is_vacuumed || deletes || arrivals.len() > 1),
            );
        }
        let mut new = Vec::from_iter(arrivals.iter().filter(|new| place(new).is_none()).cloned());
        verdict.may("order_in_doubt", may_clash(&new, rules));
        if new.len() == arrivals.len() && !rules.is_dated {
            new.sort_by_key(|delivery| delivery.modified);
            verdict.must("order_in_doubt", table(&[loaded, &new]) != table(&[loaded, arrivals]));
        }
    }

    /// The account as it is if the run lands, and the verdict on a run without `--migrate`.
    pub fn rebuild(&self, files: &[File], rules: &Rules) -> (Self, Verdict) {
        let (mut before, mut verdict) = (self.clone(), Verdict::default());
        let mut read = before.list(files);
        let (waiting, kept) = (read.len(), before.entries.iter().filter(|entry| !entry.is_reverted));
        for entry in kept {
            if let Some(file) = files.iter().find(|file| file.revision == entry.revision) {
                let delivery = Delivery { rows: file.rows.clone(), ..entry.delivery.clone() };
                read.push(Entry { delivery, is_old: false, ..entry.clone() });
            }
        }
        if rules.order == Some(Order::Arrival) && rules.upserts() {
            read.rotate_left(waiting);
        } else {
            read.sort_by_key(|entry| before.first_place(entry.delivery.file).unwrap_or(usize::MAX));
        }
        for old in before.counted(rules).filter(|_| rules.mode != Mode::Overwrite) {
            let again = read.iter().find(|new| new.delivery.file == old.delivery.file);
            let (is_foreign, has_rows) = (old.delivery.name.is_empty(), !old.delivery.rows.is_empty());
            verdict.must("foreign_rows", is_foreign && has_rows);
            verdict.must("loaded_file_gone", !is_foreign && again.is_none() && has_rows && !old.is_old);
            verdict.may("loaded_file_gone", !is_foreign && again.is_none());
            verdict.may(
                "lost_revisions",
                rules.upserts() && again.is_some_and(|new| new.revision != old.revision),
            );
        }
        let is_read = |entry: &Entry| read.iter().any(|new| new.delivery.file == entry.delivery.file);
        // A file that is dropped still holds the place of its path, as a reverted one does.
        before.entries.retain(|entry| !is_read(entry));
        before.entries.iter_mut().for_each(|entry| entry.is_reverted = true);
        before.entries.extend(read.into_iter().map(|entry| Entry { run: self.runs.len(), ..entry }));
        before.runs = vec![None; self.runs.len() + 1];
        (before, verdict)
    }

    /// Whether the rules may be refused for the order of the files that are not loaded yet.
    pub fn has_clashing_arrivals(&self, files: &[File], rules: &Rules) -> bool {
        may_clash(&Vec::from_iter(self.clone().list(files).into_iter().map(|entry| entry.delivery)), rules)
    }

    pub fn revert(&self, run: usize, rules: &Rules) -> (Self, Verdict) {
        let (mut after, mut verdict) = (self.clone(), Verdict::default());
        let is_own = |file| self.entries.iter().any(|own| own.run == run && own.delivery.file == file);
        let mut later = self.entries.iter().filter(|entry| entry.run > run && !entry.is_reverted);
        if rules.upserts() {
            verdict.must("later_run", rules.has_snapshots && later.next().is_some());
            verdict.may("later_run", run + 1 < self.runs.len());
            verdict.may("reverted_before", run + 1 < self.runs.len());
            verdict.may("order_unknown", self.is_vacuumed);
        } else {
            verdict.must("later_run", later.any(|entry| is_own(entry.delivery.file)));
        }
        verdict.may("vacuumed", self.is_vacuumed);
        after.entries.iter_mut().for_each(|entry| entry.is_reverted |= entry.run == run);
        after.runs[run] = None;
        after.runs.push(None);
        (after, verdict)
    }

    /// Replays the `held` rows, or else discards all open ones.
    pub fn settle(&self, replays: bool, rules: &Rules) -> (Self, Verdict) {
        let (mut after, mut verdict, all) = (self.clone(), Verdict::default(), self.deliveries(rules));
        for (at, entry) in after.entries.iter_mut().enumerate().filter(|(at, _)| self.counts(*at, rules)) {
            let rank = rules.rank(&entry.delivery);
            let loaded_after = self.entries[at + 1..].iter().filter(|later| !later.is_reverted);
            let tied = loaded_after.map(|later| &later.delivery).filter(|later| rules.rank(later) == rank);
            let later = Vec::from_iter(all.iter().filter(|other| rules.rank(other) > rank).chain(tied));
            for row in entry.delivery.rows.iter_mut().filter(|row| row.fate == Fate::Open) {
                let is_lacked =
                    rules.upserts() && rules.has_snapshots && later.iter().any(|it| !it.lists(row.k));
                row.fate = match row.v {
                    "held" if replays && !is_lacked => Fate::Accepted,
                    "bad" if replays => Fate::Open,
                    _ => Fate::Closed,
                };
            }
        }
        verdict.may("order_unknown", replays && rules.upserts() && self.is_vacuumed);
        verdict.may("order_unknown", replays && rules.mode == Mode::Scd2 && rules.has_snapshots);
        after.runs.push(None);
        (after, verdict)
    }

    /// The rows that wait in quarantine.
    pub fn open_rows(&self, rules: &Rules) -> Vec<String> {
        let open =
            self.counted(rules).flat_map(|entry| &entry.delivery.rows).filter(|row| row.fate == Fate::Open);
        lines(&Vec::from_iter(open.map(|row| (row.clone(), None))))
    }

    pub fn add_foreign(&mut self, delivery: Delivery) {
        let (revision, run) = (delivery.file, usize::MAX);
        self.entries.push(Entry {
            delivery,
            revision,
            path: String::new(),
            run,
            is_reverted: false,
            is_old: false,
        });
    }

    /// Another tool deletes the stored rows of a key.
    pub fn erase(&mut self, k: u32, rules: &Rules) {
        for at in Vec::from_iter((0..self.entries.len()).filter(|&at| self.counts(at, rules))) {
            self.entries[at].delivery.rows.retain(|row| row.k != k || row.fate != Fate::Accepted);
        }
    }
}

/// Whether, without `source.order`, two of these set one key differently and the later one is the older.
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
