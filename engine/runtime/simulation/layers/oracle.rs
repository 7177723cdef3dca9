//! Computes the expected table from a list of deliveries, as the docs describe it. It uses no code of the engine.

use std::collections::BTreeMap;

/// A write mode.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// With `on_changed_file: replace`.
    Append,
    Overwrite,
    Merge,
    Scd2,
}

/// A value of `source.order`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Order {
    Path,
    Modified,
    Arrival,
}

/// Where a source row is now.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum RowStatus {
    Accepted,
    /// In quarantine.
    Open,
    /// Removed from the quarantine without being loaded.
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
    pub status: RowStatus,
}

impl Row {
    pub fn new(k: u32, v: &'static str, n: u32) -> Self {
        Self {
            k,
            v,
            n,
            from: n,
            status: if matches!(v, "held" | "bad") { RowStatus::Open } else { RowStatus::Accepted },
        }
    }
}

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", self.k, self.v, self.n)?;
        if self.from == self.n { Ok(()) } else { write!(f, " from {}", self.from) }
    }
}

/// One revision of one file, or the rows of one commit of an external writer.
#[derive(Debug, Clone, Default)]
pub(super) struct Delivery {
    /// The same for all revisions of a file.
    pub file: u32,
    /// The path at which the file was first loaded. Empty for an external writer's rows.
    pub name: String,
    pub day: u32,
    pub modified: u64,
    pub rows: Vec<Row>,
    /// Changes when the rows are loaded again, or when an external writer deletes some.
    pub edition: (usize, usize),
    /// The position in the order of arrival, in which a changed file is the newest.
    pub arrival: usize,
}

impl Delivery {
    pub fn accepted(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.status == RowStatus::Accepted)
    }

    pub fn lists(&self, k: u32) -> bool {
        self.rows.iter().any(|row| row.k == k)
    }
}

/// A row of a table, with the `_valid_to` of a closed scd2 version.
pub(super) type TableRow = (Row, Option<u32>);

/// The settings of a dictionary that determine how incoming rows combine with stored rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    pub mode: Mode,
    pub has_versions: bool,
    pub has_snapshots: bool,
    /// Whether a snapshot reveals its day, by `snapshot_time` or by its versions.
    pub is_dated: bool,
    pub has_declared_time: bool,
    pub order: Option<Order>,
}

impl Rules {
    pub fn upserts(&self) -> bool {
        matches!(self.mode, Mode::Merge | Mode::Scd2)
    }

    /// Returns a delivery's rank. The greater rank wins, and a tie goes to the delivery that was loaded later.
    pub fn rank(&self, delivery: &Delivery) -> (u64, String) {
        match self.order {
            _ if self.is_dated => (delivery.day.into(), String::new()),
            Some(Order::Path) => (0, natural(&delivery.name)),
            Some(Order::Modified) => (delivery.modified, String::new()),
            Some(Order::Arrival) | None => Default::default(),
        }
    }

    /// Computes the table's rows. `deliveries` must be in load order.
    pub fn table(&self, deliveries: &[Delivery]) -> Vec<TableRow> {
        if !self.upserts() {
            return deliveries.iter().flat_map(Delivery::accepted).map(|row| (row.clone(), None)).collect();
        }
        let mut ranked = Vec::from_iter(deliveries);
        if self.mode == Mode::Merge && self.is_dated && !self.has_declared_time {
            // Only declared times sort the snapshots of one run. Without them, each snapshot that is older than an
            // earlier one is skipped.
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

    fn winner(&self, k: u32, ranked: &[&Delivery]) -> Vec<TableRow> {
        let since_missing =
            ranked.rsplit(|delivery| self.has_snapshots && !delivery.lists(k)).next().unwrap();
        let rows = since_missing.iter().flat_map(|delivery| delivery.accepted()).filter(|row| row.k == k);
        let winner = rows.max_by_key(|row| self.has_versions.then_some(row.n));
        Vec::from_iter(winner.filter(|row| row.v != "gone").map(|row| (row.clone(), None)))
    }

    fn history(&self, k: u32, ranked: &[&Delivery]) -> Vec<TableRow> {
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

/// Returns a sort key for natural order, in which 9 sorts before 10.
pub(super) fn natural(path: &str) -> String {
    let pieces = path.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let pad = |piece: &[u8]| {
        let text = str::from_utf8(piece).unwrap();
        if piece[0].is_ascii_digit() { format!("{text:0>9}") } else { text.to_owned() }
    };
    pieces.map(pad).collect()
}

/// Formats the rows as sorted lines, for comparison.
pub(super) fn lines(table: &[TableRow]) -> Vec<String> {
    let line =
        |(row, end): &TableRow| format!("{row:?}{}", end.map(|end| format!(" to {end}")).unwrap_or_default());
    let mut lines = Vec::from_iter(table.iter().map(line));
    lines.sort();
    lines
}
