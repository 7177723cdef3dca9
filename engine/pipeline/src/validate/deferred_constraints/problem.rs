//! The solver's input: the keys of a run as lists of integers.

use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_common::spill::PagedArray;
use ingestia_core::plan::{Severity, WriteMode};

use super::bits::Bits;
use super::numberer::{Entries, STORED};
use super::numbering::{NumberedChunk, NumberedConstraint, Numbering};
use crate::context::Input;
use crate::validate::rules::Rules;

pub(super) const NONE: u32 = u32::MAX;

/// Each list has an item for each row, in source order.
pub(super) struct Problem<'a> {
    pub resources: &'a ExecResources,
    /// The memory that each list may take.
    list_bytes: usize,
    pub rows: u32,
    /// Each row's group, which identifies the stored rows that it would replace: those of its key or partition. `NONE`
    /// in an append.
    pub groups: PagedArray,
    pub files: PagedArray,
    /// The rank of each row's version within its group.
    pub ranks: PagedArray,
    /// Whether each row has passed the other checks.
    pub accepted: Bits,
    /// Whether each row will be superseded, whatever the solver decides.
    pub outranked: Bits,
    pub constraints: Vec<Constraint>,
    pub replaces: Replaces,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replaces {
    Nothing,
    /// One row of each group is written.
    Keys,
    /// Every row is written.
    Partitions,
}

pub(super) struct Constraint {
    pub check: usize,
    /// Whether a failing row is dropped. False if the constraint only warns.
    pub drops: bool,
    pub kind: Kind,
    /// Each row's value, or NONE if the constraint does not apply to it.
    pub values: PagedArray,
    /// For a foreign key: each row's parent key.
    pub offered: PagedArray,
    /// The unique values or parent keys of the stored rows, and those rows' groups.
    stored: (PagedArray, PagedArray),
    stored_rows: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Unique,
    OncePerFile,
    /// A foreign key to the table itself.
    Link,
}

impl Constraint {
    pub fn stored(&self) -> impl Iterator<Item = Result<(u32, u32)>> {
        (0..self.stored_rows).map(|at| Ok((self.stored.0.get(at)?, self.stored.1.get(at)?)))
    }
}

impl Problem<'_> {
    /// Creates a list filled with `blank`. Every pass over the rows begins with a new list, so this also checks for
    /// cancellation.
    pub fn list(&self, blank: u32) -> Result<PagedArray> {
        self.resources.workers.check().map(|()| PagedArray::new(blank, self.list_bytes))
    }
}

impl Numbering {
    /// `chunks` are in source order.
    pub fn problem(&self, chunks: &[NumberedChunk], rules: &Rules) -> Result<Problem<'_>> {
        let plan = &self.load.table.plan;
        let resources = &*self.load.run.resources;
        self.add_stored(rules)?;
        let list_bytes = resources.keys() / (6 + 5 * self.constraints.len());
        let mut problem = Problem {
            resources,
            list_bytes,
            rows: chunks.last().map_or(0, |chunk| chunk.first + chunk.accepted.len() as u32),
            groups: PagedArray::new(NONE, list_bytes),
            files: PagedArray::new(0, list_bytes),
            ranks: PagedArray::new(0, list_bytes),
            accepted: Bits::default(),
            outranked: Bits::default(),
            constraints: Vec::new(),
            replaces: match plan.write_mode.upserts() {
                true => Replaces::Keys,
                false if plan.replaces_partitions() => Replaces::Partitions,
                false => Replaces::Nothing,
            },
        };
        for chunk in chunks {
            for (row, accepted) in (0..).zip(&chunk.accepted) {
                problem.files.set(chunk.first + row, chunk.file)?;
                problem.accepted.set(chunk.first + row, accepted);
                problem.outranked.set(chunk.first + row, chunk.outranked.get(row));
            }
        }
        let groups = self.groups.finish(resources)?;
        let lasting = self.rank_rows(&mut problem, &groups)?;
        for keyed in &self.constraints {
            let constraint = self.constraint(&problem, keyed, &groups, lasting.as_ref())?;
            problem.constraints.push(constraint);
        }
        Ok(problem)
    }

    /// Fills in the groups and ranks, and marks the rows that a stored version outranks. If all inputs are complete
    /// snapshots, returns the groups whose stored rows remain.
    fn rank_rows(&self, problem: &mut Problem, groups: &Entries) -> Result<Option<Bits>> {
        let mut newest = problem.list(0)?;
        for range in groups.ranges() {
            for entry in groups.within(problem.resources, range)? {
                if let Ok(row) = u32::try_from(entry.position) {
                    problem.groups.set(row, entry.number)?;
                    problem.ranks.set(row, entry.rank)?;
                } else if entry.rank > newest.get(entry.number)? {
                    newest.set(entry.number, entry.rank)?;
                }
            }
        }
        let load = &self.load;
        let is_whole = |input: &Input| input.role.is_snapshot && input.role.held_keys.is_empty();
        let lasting = (load.ends_missing_keys && load.inputs.iter().all(is_whole))
            .then(|| {
                forget_missing(
                    problem,
                    load.inputs.len() as u32,
                    load.table.plan.write_mode == WriteMode::Merge,
                )
            })
            .transpose()?;
        for row in 0..problem.rows {
            let group = problem.groups.get(row)?;
            if problem.ranks.get(row)? < newest.get(group)?
                && lasts(lasting.as_ref(), group)
                && load.mirror().is_none()
                && !load.reads_database()
            {
                problem.outranked.set(row, true);
            }
        }
        Ok(lasting)
    }

    fn constraint(
        &self,
        problem: &Problem,
        keyed: &NumberedConstraint,
        groups: &Entries,
        lasting: Option<&Bits>,
    ) -> Result<Constraint> {
        let check = keyed.constraint.check;
        let mut made = Constraint {
            check,
            drops: self.load.table.plan.checks[check].severity != Severity::Warn && !self.subject.is_stored(),
            kind: match keyed.parent {
                Some(_) => Kind::Link,
                None if keyed.constraint.per_file => Kind::OncePerFile,
                None => Kind::Unique,
            },
            values: problem.list(NONE)?,
            offered: problem.list(NONE)?,
            stored: (problem.list(NONE)?, problem.list(NONE)?),
            stored_rows: 0,
        };
        let values = keyed.values.finish(problem.resources)?;
        for range in values.ranges() {
            let entries = values.within(problem.resources, range.clone())?;
            if range.start < STORED {
                for entry in entries {
                    let list = if entry.position % 2 == 0 { &mut made.offered } else { &mut made.values };
                    list.set((entry.position / 2) as u32, entry.number)?;
                }
                continue;
            }
            let groups = groups.within(problem.resources, range)?;
            for entry in entries {
                let found = groups.binary_search_by_key(&entry.position, |group| group.position);
                let group = found.map_or(NONE, |at| groups[at].number);
                if lasts(lasting, group) {
                    made.stored.0.set(made.stored_rows, entry.number)?;
                    made.stored.1.set(made.stored_rows, group)?;
                    made.stored_rows += 1;
                }
            }
        }
        Ok(made)
    }
}

fn lasts(lasting: Option<&Bits>, group: u32) -> bool {
    lasting.is_none_or(|lasting| lasting.get(group))
}

/// Marks the rows that snapshots will remove, so that they hold no unique value and are no parent. Returns the groups
/// whose stored rows remain.
///
/// A key that the last snapshot lacks loses all its rows. If `starts_anew`, a key also loses the rows from before any
/// snapshot that lacks it.
fn forget_missing(problem: &mut Problem, files: u32, starts_anew: bool) -> Result<Bits> {
    // For each key: the last unbroken range of files that contain it.
    let mut starts = problem.list(0)?;
    let mut ends = problem.list(0)?;
    for row in 0..problem.rows {
        let group = problem.groups.get(row)?;
        let file = problem.files.get(row)?;
        if group != NONE {
            if starts_anew && file > ends.get(group)? {
                starts.set(group, file)?;
            }
            ends.set(group, file + 1)?;
        }
    }
    let mut lasting = Bits::default();
    for row in 0..problem.rows {
        let group = problem.groups.get(row)?;
        let start = starts.get(group)?;
        let is_in_last = ends.get(group)? == files;
        if !is_in_last || start > problem.files.get(row)? {
            problem.outranked.set(row, true);
        }
        lasting.set(group, is_in_last && start == 0);
    }
    Ok(lasting)
}
