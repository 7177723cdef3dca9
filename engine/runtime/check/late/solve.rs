//! Finds the rows that must fail so that the table is whole afterwards, working on plain numbers.
//!
//! A failure can cause others: a row that fails leaves its children without a parent, and leaves
//! the stored row that it would have replaced in place, with its keys. So rounds repeat until one
//! finds nothing new. Failures only accumulate, which ends it.

use std::collections::BTreeMap;

use crate::check::judged::Cause;

pub(super) const NONE: u32 = u32::MAX;

pub(super) struct Problem {
    /// In source order.
    pub rows: Vec<Row>,
    pub constraints: Vec<Constraint>,
    pub groups: usize,
    pub replaces: Replaces,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// The stored rows that it would replace: those of its key or partition. NONE in an append.
    pub group: u32,
    pub file: u32,
    /// Whether it has passed the other checks.
    pub accepted: bool,
    /// Its version's rank.
    pub rank: u32,
    /// Whether it will be superseded whatever happens here.
    pub outranked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replaces {
    /// One row of each group lands.
    Keys,
    /// Every row lands.
    Partitions,
}

pub(super) struct Constraint {
    pub check: usize,
    /// False if it only warns.
    pub drops: bool,
    pub kind: Kind,
    /// Each row's value, or NONE if the constraint does not apply to it.
    pub values: Vec<u32>,
    pub distinct: usize,
    /// The values that stored rows hold or offer, each with that row's group.
    pub stored: Vec<(u32, u32)>,
}

pub(super) enum Kind {
    Unique,
    OncePerFile,
    /// A foreign key to the table itself, with what each row offers as a parent.
    Link {
        offered: Vec<u32>,
    },
}

/// By row and check.
pub(super) type Failures = BTreeMap<(usize, usize), Cause>;

/// The table as it would be.
struct Round {
    failures: Failures,
    lands: Vec<bool>,
    /// The groups whose stored rows go.
    replaced: Vec<bool>,
}

pub(super) fn solve(problem: &Problem) -> Failures {
    let mut standing: Vec<_> = problem.rows.iter().map(|row| row.accepted).collect();
    let mut orphans = Failures::new();
    loop {
        // First the rows that have no parent however the keys fall, so that they claim none.
        problem.cascade(&mut standing, &mut orphans);
        let round = problem.settle_keys(standing.clone());
        let mut dropped = false;
        let mut warned = Failures::new();
        for (link, offered) in problem.links() {
            let parents = link.parents(offered, &round.lands, |group| !round.is_replaced(group));
            for row in (0..standing.len())
                .filter(|&row| link.values[row] != NONE && parents[link.values[row] as usize] == 0)
            {
                let falls = link.drops && std::mem::take(&mut standing[row]);
                dropped |= falls;
                if falls { &mut orphans } else { &mut warned }.insert((row, link.check), Cause::Unmet);
            }
        }
        if !dropped {
            return round.failures.into_iter().chain(orphans).chain(warned).collect();
        }
    }
}

impl Round {
    fn is_replaced(&self, group: u32) -> bool {
        group != NONE && self.replaced[group as usize]
    }
}

impl Constraint {
    /// How many of these rows, and of the stored rows that stay, offer each value.
    fn parents(&self, offered: &[u32], rows: &[bool], stays: impl Fn(u32) -> bool) -> Vec<u32> {
        let mut counts = vec![0; self.distinct];
        let stored = self.stored.iter().filter(|(_, group)| stays(*group)).map(|(value, _)| value);
        let incoming = offered
            .iter()
            .zip(rows)
            .filter(|(value, is_in)| **is_in && **value != NONE)
            .map(|(value, _)| value);
        stored.chain(incoming).for_each(|&value| counts[value as usize] += 1);
        counts
    }
}

impl Problem {
    fn links(&self) -> impl Iterator<Item = (&Constraint, &[u32])> {
        self.constraints.iter().filter_map(|constraint| match &constraint.kind {
            Kind::Link { offered } => Some((constraint, offered.as_slice())),
            _ => None,
        })
    }

    /// Drops the rows whose parent is neither stored nor standing, and then their children, in linear time.
    fn cascade(&self, standing: &mut [bool], orphans: &mut Failures) {
        let links: Vec<_> = self.links().filter(|(link, _)| link.drops).collect();
        let mut parents: Vec<_> =
            links.iter().map(|(link, offered)| link.parents(offered, standing, |_| true)).collect();
        let mut children = Vec::new();
        for (at, (link, _)) in links.iter().enumerate() {
            children.extend(
                (0..standing.len())
                    .filter(|&row| link.values[row] != NONE)
                    .map(|row| (at, link.values[row], row)),
            );
        }
        children.sort_unstable();
        let mut falling: Vec<_> =
            children.iter().copied().filter(|&(at, value, _)| parents[at][value as usize] == 0).collect();
        while let Some((at, _, row)) = falling.pop() {
            orphans.insert((row, links[at].0.check), Cause::Unmet);
            if !std::mem::take(&mut standing[row]) {
                continue;
            }
            for (at, (_, offered)) in
                links.iter().enumerate().filter(|(_, (_, offered))| offered[row] != NONE)
            {
                let value = offered[row];
                parents[at][value as usize] -= 1;
                if parents[at][value as usize] == 0 {
                    let first = children.partition_point(|&child| child < (at, value, 0));
                    falling.extend(
                        children[first..].iter().take_while(|child| (child.0, child.1) == (at, value)),
                    );
                }
            }
        }
    }

    fn settle_keys(&self, mut standing: Vec<bool>) -> Round {
        let mut lost = Failures::new();
        loop {
            let mut round = self.land(&standing);
            let losers = self.claim(&standing, &mut round);
            if losers.is_empty() || self.groups == 0 {
                round.failures.extend(lost);
                return round;
            }
            for row in losers {
                standing[row] = false;
                lost.extend(
                    round
                        .failures
                        .range((row, 0)..(row + 1, 0))
                        .map(|(place, cause)| (*place, cause.clone())),
                );
            }
        }
    }

    /// Which rows would land, and which stored rows they would replace, if no unique value were contested.
    fn land(&self, standing: &[bool]) -> Round {
        let mut round =
            Round { failures: Failures::new(), lands: standing.to_vec(), replaced: vec![false; self.groups] };
        for key in self.constraints.iter().filter(|constraint| matches!(constraint.kind, Kind::OncePerFile)) {
            let mut claimed_in = vec![NONE; key.distinct];
            for (at, row) in self.rows.iter().enumerate().filter(|(at, _)| key.values[*at] != NONE) {
                let claimed_in = &mut claimed_in[key.values[at] as usize];
                if *claimed_in == row.file {
                    round.failures.insert((at, key.check), Cause::Taken { by_stored: false });
                    round.lands[at] &= !key.drops;
                } else if standing[at] {
                    *claimed_in = row.file;
                }
            }
        }
        let mut winners: Vec<Option<usize>> = vec![None; self.groups];
        for (at, row) in self.rows.iter().enumerate().filter(|(_, row)| row.group != NONE) {
            round.lands[at] &= !row.outranked;
            if !round.lands[at] {
                continue;
            }
            round.replaced[row.group as usize] = true;
            match &mut winners[row.group as usize] {
                _ if self.replaces == Replaces::Partitions => {}
                Some(winner) if self.rows[*winner].rank > row.rank => round.lands[at] = false,
                winner => winner.replace(at).into_iter().for_each(|beaten| round.lands[beaten] = false),
            }
        }
        round
    }

    /// Gives each unique value to the stored row that stays, else to the first row that lands.
    /// Returns the rows that thereby land no more.
    fn claim(&self, standing: &[bool], round: &mut Round) -> Vec<usize> {
        let uniques: Vec<_> =
            self.constraints.iter().filter(|constraint| matches!(constraint.kind, Kind::Unique)).collect();
        let mut holders: Vec<Vec<Option<(u32, bool)>>> =
            uniques.iter().map(|unique| vec![None; unique.distinct]).collect();
        for (unique, holders) in uniques.iter().zip(&mut holders) {
            // An update that leaves a value as it is keeps its hold on it.
            let updates =
                (0..self.rows.len()).filter(|&at| self.replaces == Replaces::Keys && round.lands[at]);
            let mut kept = vec![NONE; self.groups];
            updates.for_each(|at| kept[self.rows[at].group as usize] = unique.values[at]);
            for &(value, group) in &unique.stored {
                if !round.is_replaced(group) || kept[group as usize] == value {
                    holders[value as usize] = Some((group, true));
                }
            }
        }
        let mut losers = Vec::new();
        for (at, row) in self.rows.iter().enumerate() {
            let was_landing = round.lands[at];
            let is_superseded = standing[at] && !was_landing;
            let claims = || {
                uniques.iter().enumerate().filter(|(_, unique)| unique.values[at] != NONE && !is_superseded)
            };
            for (index, unique) in claims() {
                if let Some((group, by_stored)) = holders[index][unique.values[at] as usize]
                    && (self.replaces == Replaces::Partitions || group != row.group)
                {
                    round.failures.insert((at, unique.check), Cause::Taken { by_stored });
                    round.lands[at] &= !unique.drops;
                }
            }
            if round.lands[at] {
                claims().for_each(|(index, unique)| {
                    _ = holders[index][unique.values[at] as usize].get_or_insert((row.group, false))
                });
            } else if was_landing {
                losers.push(at);
            }
        }
        losers
    }
}
