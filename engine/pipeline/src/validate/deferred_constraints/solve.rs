//! Finds the rows that must fail so that the table satisfies its constraints afterwards.
//!
//! A failure can cause others: a failed row leaves its children without a parent, and leaves the stored row that it
//! would have replaced in place, with its keys. So rounds repeat until one finds no new failure. Failures only
//! accumulate, so the loop terminates.

use ingestia_common::error::Result;
use ingestia_common::spill::PagedArray;

use super::bits::Bits;
use super::problem::{Constraint, Kind, NONE, Problem, Replaces};
use crate::validate::validated::Cause;

/// The rows that fail one constraint.
pub(super) struct Failures {
    pub check: usize,
    is_link: bool,
    rows: Bits,
    by_stored: Bits,
}

impl Failures {
    pub fn cause(&self, row: u32) -> Option<Cause> {
        let taken = || Cause::Taken { by_stored: self.by_stored.get(row) };
        self.rows.get(row).then(|| if self.is_link { Cause::Unmet } else { taken() })
    }

    fn add(&mut self, row: u32, by_stored: bool) {
        self.rows.set(row, true);
        self.by_stored.set(row, by_stored);
    }

    fn copy(&mut self, other: &Self, row: u32) {
        if other.rows.get(row) {
            self.add(row, other.by_stored.get(row));
        }
    }
}

/// The state of the table that one round would produce.
struct Round {
    /// The failures of each constraint.
    failures: Vec<Failures>,
    written: Bits,
    /// The groups whose stored rows are replaced.
    replaced: Bits,
}

pub(super) fn solve(problem: &Problem) -> Result<Vec<Failures>> {
    let mut remaining = problem.accepted.clone();
    let mut orphans = problem.no_failures();
    loop {
        // First drop the rows that have no parent however the unique keys resolve, so that they take no key.
        problem.cascade(&mut remaining, &mut orphans)?;
        let mut round = problem.resolve_keys(remaining.clone())?;
        let mut dropped = false;
        for (at, link) in problem.of_kind(Kind::Link) {
            let parents = problem.parents(link, &round.written, &round.replaced)?;
            for row in 0..problem.rows {
                let value = link.values.get(row)?;
                if value != NONE && parents.get(value)? == 0 {
                    let is_dropped = link.drops && remaining.set(row, false);
                    dropped |= is_dropped;
                    if is_dropped { &mut orphans[at] } else { &mut round.failures[at] }.add(row, false);
                }
            }
        }
        if !dropped {
            round.failures.iter_mut().zip(&orphans).for_each(|(all, orphans)| all.rows.add(&orphans.rows));
            return Ok(round.failures);
        }
    }
}

/// The parent counts and child lists of one foreign key, which are updated as rows are dropped.
struct ChildIndex<'a> {
    at: usize,
    link: &'a Constraint,
    parents: PagedArray,
    /// A linked list of the rows that reference each value: its head by value, and `next_child` by row.
    first_child: PagedArray,
    next_child: PagedArray,
}

impl Problem<'_> {
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (usize, &Constraint)> {
        self.constraints.iter().enumerate().filter(move |(_, constraint)| constraint.kind == kind)
    }

    fn no_failures(&self) -> Vec<Failures> {
        let none = |constraint: &Constraint| Failures {
            check: constraint.check,
            is_link: constraint.kind == Kind::Link,
            rows: Bits::default(),
            by_stored: Bits::default(),
        };
        self.constraints.iter().map(none).collect()
    }

    /// Counts, for each value, the rows that have it as their parent key, among `rows` and the stored rows that stay.
    fn parents(&self, link: &Constraint, rows: &Bits, replaced: &Bits) -> Result<PagedArray> {
        let mut counts = self.list(0)?;
        let incoming =
            (0..self.rows).filter(|&row| rows.get(row)).map(|row| Ok((link.offered.get(row)?, NONE)));
        for offer in link.stored().chain(incoming) {
            let (value, group) = offer?;
            if value != NONE && !replaced.get(group) {
                counts.set(value, counts.get(value)? + 1)?;
            }
        }
        Ok(counts)
    }

    /// Drops the rows whose parent is neither stored nor remaining, and then their descendants, in linear time.
    fn cascade(&self, remaining: &mut Bits, orphans: &mut [Failures]) -> Result<()> {
        let mut indexes = Vec::new();
        for (at, link) in self.of_kind(Kind::Link).filter(|(_, link)| link.drops) {
            let parents = self.parents(link, remaining, &Bits::default())?;
            indexes.push(ChildIndex {
                at,
                link,
                parents,
                first_child: self.list(NONE)?,
                next_child: self.list(NONE)?,
            });
        }
        // A stack of the dropped rows whose children have not been visited yet.
        let mut dropped_rows = self.list(NONE)?;
        let mut count = 0;
        let mut orphan = |at: usize, row: u32, dropped_rows: &mut PagedArray, count: &mut u32| {
            orphans[at].add(row, false);
            if remaining.set(row, false) {
                dropped_rows.set(std::mem::replace(count, *count + 1), row)?;
            }
            Result::<()>::Ok(())
        };
        for children in &mut indexes {
            for row in 0..self.rows {
                match children.link.values.get(row)? {
                    NONE => {}
                    value if children.parents.get(value)? == 0 => {
                        orphan(children.at, row, &mut dropped_rows, &mut count)?
                    }
                    value => {
                        children.next_child.set(row, children.first_child.get(value)?)?;
                        children.first_child.set(value, row)?;
                    }
                }
            }
        }
        while count > 0 {
            count -= 1;
            let row = dropped_rows.get(count)?;
            for children in &mut indexes {
                let value = children.link.offered.get(row)?;
                let Some(left) = children.parents.get(value)?.checked_sub(1) else { continue };
                children.parents.set(value, left)?;
                let mut child = if left == 0 { children.first_child.get(value)? } else { NONE };
                while child != NONE {
                    orphan(children.at, child, &mut dropped_rows, &mut count)?;
                    child = children.next_child.get(child)?;
                }
            }
        }
        Ok(())
    }

    fn resolve_keys(&self, mut remaining: Bits) -> Result<Round> {
        let mut lost = self.no_failures();
        loop {
            let mut round = self.select_winners(&remaining)?;
            let was_written = round.written.clone();
            self.assign_unique_values(&remaining, &mut round)?;
            let has_losers = (0..self.rows).any(|row| was_written.get(row) && !round.written.get(row));
            if !has_losers || self.replaces == Replaces::Nothing {
                for (all, lost) in round.failures.iter_mut().zip(&lost) {
                    (0..self.rows).for_each(|row| all.copy(lost, row));
                }
                return Ok(round);
            }
            if self.replaces == Replaces::Keys {
                self.follow_chains(&remaining, &was_written, &mut round)?;
            }
            for row in (0..self.rows).filter(|&row| was_written.get(row) && !round.written.get(row)) {
                remaining.set(row, false);
                lost.iter_mut().zip(&round.failures).for_each(|(lost, now)| lost.copy(now, row));
            }
        }
    }

    /// Fails the rows whose unique value a stored row keeps because its only replacement has failed, and so on down the
    /// chain. Each link would otherwise take a round of its own.
    fn follow_chains(&self, remaining: &Bits, was_written: &Bits, round: &mut Round) -> Result<()> {
        let mut candidates = self.list(0)?;
        for row in (0..self.rows).filter(|&row| remaining.get(row)) {
            let group = self.groups.get(row)?;
            if group != NONE {
                candidates.set(group, candidates.get(group)? + 1)?;
            }
        }
        // For each constraint: a stored value of each group, and the written row that has each value.
        let mut links = Vec::new();
        for (at, unique) in self.of_kind(Kind::Unique).filter(|(_, unique)| unique.drops) {
            let (mut stored, mut claimed_by) = (self.list(NONE)?, self.list(NONE)?);
            for pair in unique.stored() {
                let (value, group) = pair?;
                if group != NONE {
                    stored.set(group, value)?;
                }
            }
            for row in (0..self.rows).filter(|&row| round.written.get(row)) {
                let value = unique.values.get(row)?;
                if value != NONE {
                    claimed_by.set(value, row)?;
                }
            }
            links.push((at, stored, claimed_by));
        }
        let (mut failed, mut count) = (self.list(NONE)?, 0);
        for row in (0..self.rows).filter(|&row| was_written.get(row) && !round.written.get(row)) {
            failed.set(count, row)?;
            count += 1;
        }
        while count > 0 {
            count -= 1;
            let group = self.groups.get(failed.get(count)?)?;
            if candidates.get(group)? != 1 {
                continue;
            }
            for (at, stored, claimed_by) in &links {
                let row = claimed_by.get(stored.get(group)?)?;
                if row != NONE && round.written.set(row, false) {
                    round.failures[*at].add(row, true);
                    failed.set(count, row)?;
                    count += 1;
                }
            }
        }
        Ok(())
    }

    /// Determines which rows would be written, and which stored rows they would replace, if no unique value were
    /// contested.
    fn select_winners(&self, remaining: &Bits) -> Result<Round> {
        let mut round =
            Round { failures: self.no_failures(), written: remaining.clone(), replaced: Bits::default() };
        for (at, key) in self.of_kind(Kind::OncePerFile) {
            let mut claimed_in = self.list(NONE)?;
            for row in 0..self.rows {
                let value = key.values.get(row)?;
                let file = self.files.get(row)?;
                if claimed_in.get(value)? == file {
                    round.failures[at].add(row, false);
                    round.written.set(row, round.written.get(row) && !key.drops);
                } else if value != NONE && remaining.get(row) {
                    claimed_in.set(value, file)?;
                }
            }
        }
        let mut winners = self.list(NONE)?;
        for row in 0..self.rows {
            let group = self.groups.get(row)?;
            if group == NONE || !round.written.get(row) {
                continue;
            }
            if self.outranked.get(row) {
                round.written.set(row, false);
                continue;
            }
            round.replaced.set(group, true);
            match winners.get(group)? {
                _ if self.replaces == Replaces::Partitions => {}
                winner if self.ranks.get(winner)? > self.ranks.get(row)? => _ = round.written.set(row, false),
                beaten => {
                    round.written.set(beaten, false);
                    winners.set(group, row)?;
                }
            }
        }
        Ok(round)
    }

    /// Assigns each unique value to the stored row that stays, or else to the first row that is written.
    fn assign_unique_values(&self, remaining: &Bits, round: &mut Round) -> Result<()> {
        let mut uniques = self
            .of_kind(Kind::Unique)
            .map(|(at, unique)| self.owners(at, unique, round))
            .collect::<Result<Vec<_>>>()?;
        for row in 0..self.rows {
            let is_superseded = remaining.get(row) && !round.written.get(row);
            if is_superseded {
                continue;
            }
            let group = self.groups.get(row)?;
            for owners in &uniques {
                let value = owners.unique.values.get(row)?;
                if owners.is_taken.get(value)
                    && (self.replaces != Replaces::Keys || owners.groups.get(value)? != group)
                {
                    round.failures[owners.at].add(row, owners.by_stored.get(value));
                    round.written.set(row, round.written.get(row) && !owners.unique.drops);
                }
            }
            for owners in uniques.iter_mut().filter(|_| round.written.get(row)) {
                let value = owners.unique.values.get(row)?;
                if value != NONE && !owners.is_taken.set(value, true) {
                    owners.groups.set(value, group)?;
                }
            }
        }
        Ok(())
    }

    /// Builds the initial owners of a constraint's values, which are the stored rows.
    fn owners<'a>(&self, at: usize, unique: &'a Constraint, round: &Round) -> Result<ValueOwners<'a>> {
        // An update that leaves a value unchanged keeps owning it.
        let mut kept = self.list(NONE)?;
        for row in (0..self.rows).filter(|&row| self.replaces == Replaces::Keys && round.written.get(row)) {
            let group = self.groups.get(row)?;
            if group != NONE {
                kept.set(group, unique.values.get(row)?)?;
            }
        }
        let mut is_taken = Bits::default();
        let mut groups = self.list(NONE)?;
        for stored in unique.stored() {
            let (value, group) = stored?;
            if !round.replaced.get(group) || kept.get(group)? == value {
                // Under WARN several rows can have the same value, and then no group owns it.
                let is_shared = is_taken.set(value, true) && groups.get(value)? != group;
                groups.set(value, if is_shared { NONE } else { group })?;
            }
        }
        Ok(ValueOwners { at, unique, by_stored: is_taken.clone(), is_taken, groups })
    }
}

/// The owner of each value of one unique constraint.
struct ValueOwners<'a> {
    at: usize,
    unique: &'a Constraint,
    is_taken: Bits,
    by_stored: Bits,
    groups: PagedArray,
}
