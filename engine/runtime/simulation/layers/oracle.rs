//! The table that some deliveries call for, computed afresh as the docs describe it. It uses nothing of the engine.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// With `on_changed_file: replace`.
    Append,
    Overwrite,
    Merge,
    Scd2,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Order {
    Path,
    Modified,
    Arrival,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Accepted,
    /// In quarantine.
    Open,
    /// Out of quarantine, but not loaded.
    Closed,
}

pub(super) const VALUES: [&str; 8] = ["a", "b", "c", "x", "y", "gone", "held", "bad"];

/// `n` is the version. A `v` of `gone` marks a delete, and `held` and `bad` go to quarantine.
#[derive(Clone, PartialEq)]
pub(super) struct Row {
    pub k: u32,
    pub v: &'static str,
    pub n: u32,
    /// In scd2: its `_valid_from`.
    pub from: u32,
    pub fate: Fate,
}

impl Row {
    pub fn new(k: u32, v: &'static str, n: u32) -> Self {
        Self { k, v, n, from: n, fate: if matches!(v, "held" | "bad") { Fate::Open } else { Fate::Accepted } }
    }
}

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", self.k, self.v, self.n)?;
        if self.from == self.n { Ok(()) } else { write!(f, " from {}", self.from) }
    }
}

/// One revision of one file, or the rows of one commit of another tool.
#[derive(Debug, Clone, Default)]
pub(super) struct Delivery {
    /// The same for all revisions of a file.
    pub file: u32,
    /// The path at which the file was first loaded. Empty for another tool's rows.
    pub name: String,
    pub day: u32,
    pub modified: u64,
    pub rows: Vec<Row>,
    /// It differs once the rows were loaded again, or another tool deleted some.
    pub edition: (usize, usize),
    /// Its place in the order of arrival, in which a changed file is the newest.
    pub arrival: usize,
}

impl Delivery {
    pub fn accepted(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.fate == Fate::Accepted)
    }

    pub fn lists(&self, k: u32) -> bool {
        self.rows.iter().any(|row| row.k == k)
    }
}

/// A row of a table, with the `_valid_to` of a closed scd2 version.
pub(super) type Kept = (Row, Option<u32>);

/// What a dictionary says of how rows meet.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    pub mode: Mode,
    pub has_versions: bool,
    pub has_snapshots: bool,
    /// Whether a snapshot tells its day, by `snapshot_time` or by its versions.
    pub is_dated: bool,
    pub has_declared_time: bool,
    pub order: Option<Order>,
}

impl Rules {
    pub fn upserts(&self) -> bool {
        matches!(self.mode, Mode::Merge | Mode::Scd2)
    }

    /// The greater wins, and of equals the one that was loaded later.
    pub fn rank(&self, delivery: &Delivery) -> (u64, String) {
        match self.order {
            _ if self.is_dated => (delivery.day.into(), String::new()),
            Some(Order::Path) => (0, natural(&delivery.name)),
            Some(Order::Modified) => (delivery.modified, String::new()),
            Some(Order::Arrival) | None => Default::default(),
        }
    }

    /// `deliveries` are in load order.
    pub fn table(&self, deliveries: &[Delivery]) -> Vec<Kept> {
        if !self.upserts() {
            return deliveries.iter().flat_map(Delivery::accepted).map(|row| (row.clone(), None)).collect();
        }
        let mut ranked = Vec::from_iter(deliveries);
        if self.mode == Mode::Merge && self.is_dated && !self.has_declared_time {
            // Only declared times sort the snapshots of one run. Others are found old as they come.
            let mut latest = 0;
            ranked.retain(|delivery| {
                latest = delivery.day.max(latest);
                delivery.day == latest
            });
        }
        ranked.sort_by_key(|delivery| self.rank(delivery));
        let last = ranked.iter().flat_map(|delivery| &delivery.rows).map(|row| row.k).max();
        let of_key =
            |k| if self.mode == Mode::Merge { self.winner(k, &ranked) } else { self.history(k, &ranked) };
        (0..=last.unwrap_or(0)).flat_map(of_key).collect()
    }

    fn winner(&self, k: u32, ranked: &[&Delivery]) -> Vec<Kept> {
        let since_missing =
            ranked.rsplit(|delivery| self.has_snapshots && !delivery.lists(k)).next().unwrap();
        let rows = since_missing.iter().flat_map(|delivery| delivery.accepted()).filter(|row| row.k == k);
        let winner = rows.max_by_key(|row| self.has_versions.then_some(row.n));
        Vec::from_iter(winner.filter(|row| row.v != "gone").map(|row| (row.clone(), None)))
    }

    fn history(&self, k: u32, ranked: &[&Delivery]) -> Vec<Kept> {
        // For each version and its start: its last row, and when a delete or a snapshot ended it.
        let mut versions = BTreeMap::<(u32, u32), (Option<&Row>, Option<u32>)>::new();
        for delivery in ranked {
            for row in delivery.accepted().filter(|row| row.k == k) {
                let is_back = versions.last_key_value().is_some_and(|(&(n, _), &(_, end))| {
                    row.v != "gone" && n <= row.n && end.is_some_and(|end| row.n < end && end < delivery.day)
                });
                let earlier = versions.range(..(row.n + 1, 0)).next_back().map_or(0, |((_, from), _)| *from);
                let from = if is_back { delivery.day } else { row.n.max(earlier) };
                let version = versions.entry((row.n, from)).or_default();
                *version = if row.v == "gone" { (version.0, Some(from)) } else { (Some(row), None) };
            }
            if let Some(mut last) = versions.last_entry().filter(|_| self.has_snapshots && !delivery.lists(k))
            {
                let (_, began) = *last.key();
                last.get_mut().1.get_or_insert(delivery.day.max(began));
            }
        }
        let kept = versions.iter().filter_map(|(&(n, from), (row, end))| {
            let next = versions.range((n, from + 1)..).next().map(|((_, next), _)| *next);
            Some((Row { from, ..(*row)?.clone() }, next.into_iter().chain(*end).min()))
        });
        kept.collect()
    }
}

/// A key under which 9 sorts before 10.
pub(super) fn natural(path: &str) -> String {
    let pieces = path.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let pad = |piece: &[u8]| {
        let text = str::from_utf8(piece).unwrap();
        if piece[0].is_ascii_digit() { format!("{text:0>9}") } else { text.to_owned() }
    };
    pieces.map(pad).collect()
}

/// The rows in a form that can be compared.
pub(super) fn lines(table: &[Kept]) -> Vec<String> {
    let line =
        |(row, end): &Kept| format!("{row:?}{}", end.map(|end| format!(" to {end}")).unwrap_or_default());
    let mut lines = Vec::from_iter(table.iter().map(line));
    lines.sort();
    lines
}
