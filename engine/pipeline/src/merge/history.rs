//! Resolves a key in scd2 by placing its versions on a timeline. Each row is valid until the next point.
//!
//! A point starts at its version, with two exceptions:
//! - A snapshot brings a key back with a version from before the key was closed. The point starts at the snapshot's
//!   time, so that the history keeps the gap.
//! - A database row's version has gone back. The point starts where the timeline ended.

use super::decide::{Decisions, EditAction, Event, Key, RowAction, StoredRow, Version, Versions};

/// One version of the key: a row, a delete, or a row that was deleted at its own version.
#[derive(Clone, Copy)]
struct Point {
    version: Version,
    start: Version,
    stored: Option<StoredRow>,
    upsert: Option<u32>,
    /// The incoming delete, if it was the last event at this version.
    delete: Option<u32>,
    /// An end that no later point accounts for: that of a missing key, or of a delete at this same version.
    closed: Option<Version>,
}

impl Point {
    fn new(version: Version, start: Version) -> Self {
        Self { version, start, stored: None, upsert: None, delete: None, closed: None }
    }
}

/// Resolves one key. `time_of` returns the time of the snapshot that contains a row. Returns a row that brings its key
/// back at an unknown time, if there is one.
pub(super) fn resolve(
    decisions: &mut Decisions,
    key: &Key,
    mirrors: bool,
    time_of: impl Fn(u32) -> Option<Version>,
) -> Option<u32> {
    let mut points = stored_points(&decisions.versions, key);
    let withdrawn = if mirrors { withdraw(&mut points, &decisions.versions, key) } else { Vec::new() };
    withdrawn.iter().for_each(|stored| decisions.edit(stored, EditAction::Remove, None));
    decisions.observed.withdrawn += withdrawn.len() as u64;
    // A mirror ends up as if loaded from scratch, and so keeps no gaps.
    let untimed_return = add_events(&mut points, &decisions.versions, key, (!mirrors).then_some(time_of));
    let mut is_current = false;
    for (at, point) in points.iter().enumerate() {
        let versions = &decisions.versions;
        let next = points.get(at + 1).map(|next| next.start);
        let end = point.closed.into_iter().chain(next).min_by(|&a, &b| versions.cmp(a, b));
        let end = end.map(|end| if versions.cmp(end, point.start).is_lt() { point.start } else { end });
        is_current = end.is_none() && (point.stored.is_some() || point.upsert.is_some());
        let is_displaced = versions.cmp(point.start, point.version).is_gt();
        if let Some(stored) = &point.stored {
            let same_end =
                stored.end.zip(end).map_or(stored.end == end, |(old, new)| versions.cmp(old, new).is_eq());
            let action = point.upsert.map_or(EditAction::Keep, EditAction::Replace);
            let new_end = (!same_end).then_some(end);
            if action != EditAction::Keep || new_end.is_some() {
                decisions.edit(stored, action, new_end);
            }
        }
        if let Some(row) = point.upsert {
            decisions.set_outcome(
                row,
                if point.stored.is_some() { RowAction::Updated } else { RowAction::Inserted },
            );
            decisions.validity[row as usize] = [is_displaced.then_some(point.start), end];
        }
        if let Some(row) = point.delete {
            decisions.set_outcome(row, RowAction::Deleted);
            decisions.deletes.push(row);
        }
    }
    // A delete is counted as its row's outcome, but a missing key has no incoming row to count.
    let is_ended = |stored: &StoredRow| stored.end.is_none() && !is_current;
    let is_closed = points.iter().filter_map(|point| point.stored.as_ref()).any(is_ended);
    decisions.observed.closed += u64::from(key.stored.iter().any(is_ended));
    decisions.removed +=
        withdrawn.len() as u64 + u64::from(is_closed && points.iter().all(|point| point.delete.is_none()));
    untimed_return
}

fn stored_points(versions: &Versions, key: &Key) -> Vec<Point> {
    let mut points: Vec<_> = key
        .stored
        .iter()
        .map(|stored| Point {
            stored: Some(*stored),
            closed: stored.end,
            ..Point::new(stored.version, stored.start)
        })
        .collect();
    let by_end = |a: Option<Version>, b: Option<Version>| {
        a.zip(b).map_or(b.is_some().cmp(&a.is_some()), |(a, b)| versions.cmp(a, b))
    };
    points.sort_by(|a, b| {
        versions
            .cmp(a.start, b.start)
            .then(by_end(a.closed, b.closed))
            .then(versions.cmp(a.version, b.version))
    });
    points
}

/// Removes and returns the stored rows that a mirrored source has retracted. The source is authoritative from its first
/// version of the key on, and earlier versions are history.
fn withdraw(points: &mut Vec<Point>, versions: &Versions, key: &Key) -> Vec<StoredRow> {
    let mut given: Vec<_> = key.events.iter().filter_map(Event::row).collect();
    given.sort_by(|&a, &b| versions.cmp(a, b));
    let has = |all: &[Version], version| all.binary_search_by(|&other| versions.cmp(other, version)).is_ok();
    let is_covered = |version| given.first().is_some_and(|&first| versions.cmp(first, version).is_le());
    // A failed row produces no event, so its key stays unchanged.
    let is_withdrawn = |point: &mut Point| {
        let is_in_doubt = point.stored.is_some_and(|stored| stored.is_in_doubt) && !key.events.is_empty();
        (is_in_doubt || is_covered(point.version)) && !has(&given, point.version)
    };
    let withdrawn: Vec<_> = points.extract_if(.., is_withdrawn).filter_map(|point| point.stored).collect();
    let gone: Vec<_> = withdrawn.iter().map(|stored| stored.version).collect();
    for point in points.iter_mut().filter(|_| !given.is_empty()) {
        point.closed = point.closed.filter(|&end| !is_covered(point.version) && !has(&gone, end));
    }
    withdrawn
}

fn add_events(
    points: &mut Vec<Point>,
    versions: &Versions,
    key: &Key,
    time_of: Option<impl Fn(u32) -> Option<Version>>,
) -> Option<u32> {
    // Finds the index of a version's point, and adds the point if it is new.
    let point_index = |points: &mut Vec<Point>, version: Version| {
        let after = points.partition_point(|point| versions.cmp(point.version, version).is_le());
        if after > 0 && versions.cmp(points[after - 1].version, version).is_eq() {
            return after - 1;
        }
        let start = versions.max(points[..after].last().map(|last| last.start).into_iter().chain([version]));
        points.insert(after, Point::new(version, start.unwrap_or(version)));
        after
    };
    // A database may have undone a delete, or made it at a lower version. It returns the rows that it still has again.
    let settled = points.last().filter(|_| key.is_present_state).map(|last| last.start);
    let current = points.last().filter(|last| last.closed.is_none()).map(|last| last.version);
    for &version in key.tombstones {
        let is_after = |other: Version| versions.cmp(version, other).is_gt();
        if settled.is_none_or(is_after) && !current.is_some_and(is_after) {
            point_index(points, version);
        }
    }
    if !key.is_present_state {
        add_points_at_once(points, versions, key);
    }
    let present = versions.max(key.events.iter().filter_map(Event::row)).filter(|_| key.is_present_state);
    let point_index = |points: &mut Vec<Point>, row: Version| match points.last() {
        Some(last) if versions.cmp(last.version, row).is_eq() => points.len() - 1,
        Some(last) if present == Some(row) => {
            points.push(Point::new(row, versions.max([row, last.start]).unwrap_or(row)));
            points.len() - 1
        }
        _ => point_index(points, row),
    };
    let mut untimed_return = None;
    for &event in key.events {
        match event {
            Event::Upsert(row) => {
                let absent_since = points
                    .last()
                    .filter(|last| versions.cmp(last.version, row).is_le())
                    .and_then(|last| last.closed)
                    .filter(|&closed| versions.cmp(row, closed).is_lt());
                match absent_since.zip(time_of.as_ref().map(|time_of| time_of(row))) {
                    Some((closed, Some(time))) if versions.cmp(closed, time).is_lt() => {
                        points.push(Point::new(row, time));
                    }
                    Some((_, None)) => untimed_return = Some(row),
                    _ => {}
                }
                let at = point_index(points, row);
                let is_last = at + 1 == points.len();
                let point = &mut points[at];
                // The later row wins a tie with a delete, and a key that is back is current again.
                point.closed = point.closed.filter(|&closed| !is_last && versions.cmp(closed, row).is_gt());
                (point.upsert, point.delete) = (Some(row), None);
            }
            Event::Delete(row) => {
                let at = point_index(points, row);
                (points[at].delete, points[at].closed) = (Some(row), Some(row));
            }
            Event::Missing(_, when) => {
                if let Some(last) = points.last_mut().filter(|last| last.closed.is_none()) {
                    last.closed = versions.max(when.into_iter().chain([last.start]));
                }
            }
        }
    }
    untimed_return
}

/// Adds an empty point for each new version of a key that has many, since inserting them one by one takes quadratic
/// time. It adds none if the order of the events matters, as it does once the key is closed.
fn add_points_at_once(points: &mut Vec<Point>, versions: &Versions, key: &Key) {
    const FEW: usize = 8;
    let is_in_order = |a: &Point, b: &Point| versions.cmp(a.version, b.version).is_le();
    if key.events.len() <= FEW
        || points.last().is_some_and(|last| last.closed.is_some())
        || !points.is_sorted_by(is_in_order)
    {
        return;
    }
    let Some(mut new) = key.events.iter().map(Event::row).collect::<Option<Vec<_>>>() else { return };
    new.sort_by(|&a, &b| versions.cmp(a, b));
    let mut known = std::mem::take(points).into_iter().peekable();
    for version in new {
        points.extend(std::iter::from_fn(|| {
            known.next_if(|point| versions.cmp(point.version, version).is_le())
        }));
        let last = points.last();
        if last.is_none_or(|last| versions.cmp(last.version, version).is_lt()) {
            let start = versions.max(last.map(|last| last.start).into_iter().chain([version]));
            points.push(Point::new(version, start.unwrap_or(version)));
        }
    }
    points.extend(known);
}
