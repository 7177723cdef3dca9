//! scd2: one key's versions on a timeline. Each row is valid until the next point on it.

use super::decide::{Action, Decisions, Event, Fate, Key, StoredRow, Version, Versions};

/// One version of the key: a row, a delete, or a row that was deleted at its own version.
#[derive(Clone, Copy)]
struct Point {
    version: Version,
    stored: Option<StoredRow>,
    upsert: Option<u32>,
    /// The incoming delete, if that came last.
    delete: Option<u32>,
    /// An end that no later point accounts for: a missing key's, or a delete's at this very version.
    closed: Option<Version>,
}

impl Point {
    fn at(version: Version) -> Self {
        Self { version, stored: None, upsert: None, delete: None, closed: None }
    }
}

pub(super) fn play(decisions: &mut Decisions, key: &Key) {
    let points = timeline(&decisions.versions, key);
    let mut is_current = false;
    for (at, point) in points.iter().enumerate() {
        let versions = &decisions.versions;
        let next = points.get(at + 1).map(|next| next.version);
        let end = point.closed.into_iter().chain(next).min_by(|&a, &b| versions.cmp(a, b));
        is_current = end.is_none() && (point.stored.is_some() || point.upsert.is_some());
        if let Some(stored) = &point.stored {
            let same_end =
                stored.end.zip(end).map_or(stored.end == end, |(old, new)| versions.cmp(old, new).is_eq());
            let (action, new_end) =
                (point.upsert.map_or(Action::Keep, Action::Replace), (!same_end).then_some(end));
            if action != Action::Keep || new_end.is_some() {
                decisions.edit(stored, action, new_end);
            }
        }
        if let Some(row) = point.upsert {
            decisions.set_fate(row, if point.stored.is_some() { Fate::Updated } else { Fate::Inserted });
            decisions.ends[row as usize] = end;
        }
        if let Some(row) = point.delete {
            decisions.set_fate(row, Fate::Deleted);
            decisions.deletes.push(row);
        }
    }
    // A delete is counted as its row's fate, but a missing key has no row to show that it was closed.
    let was_current = key.stored.iter().any(|stored| stored.end.is_none());
    decisions.removed +=
        u64::from(was_current && !is_current && points.iter().all(|point| point.delete.is_none()));
}

fn timeline(versions: &Versions, key: &Key) -> Vec<Point> {
    let mut points: Vec<_> = key
        .stored
        .iter()
        .map(|stored| Point { stored: Some(*stored), closed: stored.end, ..Point::at(stored.version) })
        .collect();
    points.sort_by(|a, b| versions.cmp(a.version, b.version));
    // The place of a version's point, which is added if it is new.
    let place = |points: &mut Vec<Point>, version: Version| {
        let after = points.partition_point(|point| versions.cmp(point.version, version).is_le());
        if after > 0 && versions.cmp(points[after - 1].version, version).is_eq() {
            return after - 1;
        }
        points.insert(after, Point::at(version));
        after
    };
    key.tombstones.iter().for_each(|&version| _ = place(&mut points, version));
    for &event in key.events {
        match event {
            Event::Upsert(row) => {
                let at = place(&mut points, row);
                let is_last = at + 1 == points.len();
                let point = &mut points[at];
                // The later row wins a tie with a delete, and a key that is back is current again.
                point.closed = point.closed.filter(|&closed| !is_last && versions.cmp(closed, row).is_gt());
                (point.upsert, point.delete) = (Some(row), None);
            }
            Event::Delete(row) => {
                let at = place(&mut points, row);
                (points[at].delete, points[at].closed) = (Some(row), Some(row));
            }
            Event::Missing(when) => {
                if let Some(last) = points.last_mut().filter(|last| last.closed.is_none()) {
                    last.closed = versions.max(when.into_iter().chain([last.version]));
                }
            }
        }
    }
    points
}
