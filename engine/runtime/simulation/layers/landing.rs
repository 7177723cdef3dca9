//! The landing folder, and the ways in which senders and cleanup jobs change it.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::oracle::Row;
use super::setup::{Setup, pick};

const KEYS: u32 = 4;
/// The first files are `8.csv` and `10.csv`, which only natural order sorts correctly. Late files have odd days.
const FIRST_DAY: u32 = 8;
const LAST_DAY: u32 = 120;

/// A source file in the landing folder.
#[derive(Debug, Clone)]
pub(super) struct File {
    pub path: String,
    /// Unchanged by a move, and changed when the file is rewritten.
    pub revision: u32,
    pub day: u32,
    pub modified: u64,
    pub rows: Vec<Row>,
    /// A column that is not loaded, and makes the file's bytes unique.
    serial: u32,
    /// A file that changes both its name and its time rightly counts as a new delivery, so no file changes both.
    is_renamed: bool,
    is_touched: bool,
}

/// Generates source files and keeps track of them.
pub(super) struct LandingFolder {
    root: PathBuf,
    pub files: Vec<File>,
    /// The content of the sender's own table on each day. Key 0 changes daily, so the greatest version is the day.
    truth: Vec<Vec<Row>>,
    days: Vec<u32>,
    /// The files that have moved, as they were before the move.
    vacated: Vec<File>,
    ticks: u32,
}

impl LandingFolder {
    pub fn new(root: PathBuf, rng: &mut Rng) -> Self {
        let mut keys = Vec::from_iter((0..=KEYS).map(|k| (Row::new(k, "a", 0), true)));
        let on_day = |day| {
            for (row, is_there) in &mut keys {
                match if row.k == 0 { 0 } else { rng.u8(..8) } {
                    0 | 1 => (*row, *is_there) = (Row::new(row.k, pick(rng, &["a", "b", "c"]), day), true),
                    2 => *is_there = !*is_there,
                    _ => {}
                }
            }
            keys.iter().filter(|(_, is_there)| *is_there).map(|(row, _)| row.clone()).collect()
        };
        let truth = (0..LAST_DAY).map(on_day).collect();
        Self { root, files: Vec::new(), truth, days: Vec::new(), vacated: Vec::new(), ticks: 0 }
    }

    /// Makes one random change, and returns its name. Returns `None` if the chosen change is not possible now.
    pub fn random_change(&mut self, setup: &Setup, rng: &mut Rng) -> Option<&'static str> {
        let source_rules = setup.source_rules();
        let roll = if self.files.is_empty() { 0 } else { rng.u8(..24) };
        let next = self.days.iter().max().map_or(FIRST_DAY, |last| last + 2);
        let at = rng.usize(..self.files.len().max(1));
        match roll {
            0..6 => self.send(next, None, setup, rng).then_some("new"),
            6..9 if !setup.arrives_in_order => {
                let day = rng.choice(Vec::from_iter(
                    (5..next - 2).step_by(2).filter(|day| !self.days.contains(day)),
                ))?;
                self.send(day, None, setup, rng).then_some("late")
            }
            9..14 if !setup.arrives_in_order || self.files[at].day + 2 == next => {
                let File { day, path, is_renamed, is_touched, .. } = self.files.remove(at);
                let file = File { is_renamed, is_touched, ..self.draft(day, path, setup, rng) };
                self.put(file);
                Some("corrected")
            }
            14..20 => self.move_file(at, rng),
            20 | 21 if !source_rules.is_dated => {
                let File { day, path, .. } = self.vacated.pop()?;
                self.send(day, Some(path), setup, rng).then_some("path taken again")
            }
            22 if self.files.len() > 1 => {
                self.take(&self.files[at].path.clone());
                Some("removed")
            }
            23 if source_rules.upserts() && !source_rules.is_dated => {
                let File { rows, serial, day, .. } = self.files[at].clone();
                let file =
                    File { rows, serial, day, ..self.draft(next, format!("in/{next}.csv"), setup, rng) };
                self.days.push(next);
                self.put(file);
                Some("content sent again")
            }
            _ => None,
        }
    }

    fn send(&mut self, day: u32, path: Option<String>, setup: &Setup, rng: &mut Rng) -> bool {
        let mut file = self.draft(day, path.unwrap_or(format!("in/{day}.csv")), setup, rng);
        // The file was written long ago, and was delayed in transit.
        if rng.u8(..5) == 0 && !setup.arrives_in_order {
            file.modified -= 500_000;
        }
        let is_free = self.files.iter().all(|other| other.path != file.path);
        if is_free {
            self.days.push(day);
            self.put(file);
        }
        is_free
    }

    fn move_file(&mut self, at: usize, rng: &mut Rng) -> Option<&'static str> {
        let old = self.files[at].clone();
        let now = self.tick();
        let (folder, name) = old.path.rsplit_once('/').unwrap();
        let (how, path) = match rng.u8(..5) {
            0 | 1 => ("archived", format!("{folder}/archive/{name}")),
            2 if name.ends_with(".csv") => ("packed", format!("{}.gz", old.path)),
            3 if name.ends_with(".csv") => ("marked done", format!("{}.done", old.path)),
            4 if !old.is_touched => ("renamed", format!("{folder}/old-{name}")),
            _ => return None,
        };
        if self.files.iter().chain(&self.vacated).any(|other| other.path == path) {
            return None;
        }
        let mut file = File { path, is_renamed: old.is_renamed || how == "renamed", ..old.clone() };
        if !file.is_renamed && rng.bool() {
            (file.modified, file.is_touched) = (now, true);
        }
        std::fs::remove_file(self.root.join(&old.path)).unwrap();
        self.vacated.push(self.files.remove(at));
        self.put(file);
        Some(how)
    }

    /// Writes a copy of a file without adding it to [`Self::files`], and returns the copy's path.
    pub fn copy(&mut self, file: &File) -> PathBuf {
        let (folder, name) = file.path.rsplit_once('/').unwrap();
        let copy = File { path: format!("{folder}/copy{}/{name}", self.tick()), ..file.clone() };
        self.write(&copy)
    }

    /// Advances the clock. Any two times are over a minute apart.
    fn tick(&mut self) -> u64 {
        self.ticks += 1;
        1_000_000 + 100 * u64::from(self.ticks)
    }

    fn draft(&mut self, day: u32, path: String, setup: &Setup, rng: &mut Rng) -> File {
        let rows = if setup.source_rules().has_snapshots {
            self.snapshot(day, setup, rng)
        } else {
            changes(setup, rng)
        };
        let modified = self.tick();
        let serial = self.ticks;
        File { path, revision: serial, day, modified, rows, serial, is_renamed: false, is_touched: false }
    }

    fn snapshot(&self, day: u32, setup: &Setup, rng: &mut Rng) -> Vec<Row> {
        let may_hold = setup.arrives_in_order || setup.time.is_some() || !setup.source_rules().has_versions;
        let sent = |row: &Row| match rng.u8(..12) {
            0 if row.k > 0 => None,
            1..4 if row.k > 0 && may_hold => {
                Some(Row::new(row.k, pick(rng, &["held", "held", "bad"]), row.n))
            }
            _ => Some(row.clone()),
        };
        self.truth[day as usize].iter().filter_map(sent).collect()
    }

    pub fn take(&mut self, path: &str) {
        std::fs::remove_file(self.root.join(path)).unwrap();
        self.files.retain(|file| file.path != path);
    }

    pub fn put(&mut self, file: File) {
        self.write(&file);
        self.files.push(file);
    }

    fn write(&self, file: &File) -> PathBuf {
        let line = |row: &Row| format!("{},{},{},{},{}\n", row.k, row.v, row.n, file.day, file.serial);
        let text = format!("k,v,n,day,serial\n{}", String::from_iter(file.rows.iter().map(line)));
        let path = self.root.join(&file.path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut written = std::fs::File::create(&path).unwrap();
        if file.path.ends_with(".gz") {
            let mut packer = GzEncoder::new(&written, Compression::fast());
            packer.write_all(text.as_bytes()).unwrap();
            packer.finish().unwrap();
        } else {
            written.write_all(text.as_bytes()).unwrap();
        }
        written.set_modified(UNIX_EPOCH + Duration::from_secs(file.modified)).unwrap();
        path
    }
}

/// Generates change rows. There are few keys, values and versions, so that rows often tie or repeat.
fn changes(setup: &Setup, rng: &mut Rng) -> Vec<Row> {
    let count = rng.usize(1..=3);
    let mut rows = Vec::new();
    for k in rng.choose_multiple(0..KEYS, count) {
        let n = if setup.source_rules().has_versions { rng.u32(1..4) } else { 0 };
        let values = match rng.u8(..8) {
            0 | 1 if setup.source_rules().has_versions => vec!["gone", pick(rng, &["a", "b", "held"])],
            2 if setup.source_rules().has_versions => vec![pick(rng, &["a", "held"]), "gone"],
            _ => vec![pick(rng, &["a", "a", "b", "b", "c", "gone", "gone", "held", "bad"])],
        };
        rows.extend(values.into_iter().map(|v| Row::new(k, v, n)));
    }
    rows
}
