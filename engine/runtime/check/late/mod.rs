//! Keys that cannot be decided as the rows stream by, because a later row can change the answer:
//! a foreign key to the table itself, and keys among stored rows that the run may replace.
//!
//! The chunks wait in the spool while their keys are numbered, solved and handed back.

mod problem;
mod solve;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::{Check, Plan, Severity, Test};
use parking_lot::Mutex;

use self::problem::{Numbered, Numbering};
use super::claims::Claim;
use super::judge::Subject;
use super::judged::{Cause, Judged};
use super::roster::Roster;
use super::rules::Rules;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::source::Original;
use crate::words::counted;
use crate::work::{Lease, Meeting, Slot, footprint, unnamed};

pub(super) fn is_needed(job: &Job) -> bool {
    let plan = &job.plan;
    let contested = |claim: &Claim| match plan.write_mode.upserts() {
        true => !claim.per_file,
        false => job.plan.replaces_partitions() && claim.meets_stored(job),
    };
    plan.checks.iter().any(|check| parent_columns(plan, check).is_some())
        || Claim::all(plan).iter().any(contested)
}

/// The columns that a foreign key to the table itself points at.
pub(super) fn parent_columns(plan: &Plan, check: &Check) -> Option<Vec<usize>> {
    let position =
        |name: &String| plan.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
    match &check.test {
        Test::ForeignKey { table, referenced, .. } if *table == plan.table => {
            referenced.iter().map(position).collect()
        }
        _ => None,
    }
}

pub(super) struct Late {
    job: Arc<Job>,
    numbering: Numbering,
    rows: AtomicUsize,
    held: Mutex<Vec<(Held, Numbered)>>,
    settled: Meeting<Settled>,
}

/// A chunk that waits. On disk, its columns are followed by each row's JSON if any may be quarantined.
struct Held {
    judged: Judged,
    home: Home,
}

enum Home {
    Memory { _lease: Lease },
    Spool { slot: Slot, columns: usize },
}

/// The chunks still to hand back, each with its rows' new failures.
pub(super) struct Settled(Mutex<std::vec::IntoIter<(Held, NewFailures)>>);

/// Each is a row, a check and the cause.
type NewFailures = Vec<(usize, usize, Cause)>;

impl Late {
    pub fn new(job: Arc<Job>, subject: Subject) -> Self {
        Self {
            numbering: Numbering::new(job.clone(), subject),
            rows: AtomicUsize::new(0),
            held: Mutex::default(),
            settled: Meeting::new(&job.work.crew),
            job,
        }
    }

    pub fn hold(&self, mut judged: Judged) -> Result<()> {
        let (plan, spool) = (&self.job.plan, &self.job.work.spool);
        let numbered = self.numbering.number(&judged)?;
        self.weigh(judged.chunk.len())?;
        // Twice its columns, for the source's own bytes that it keeps alive.
        let home = match spool.lease(2 * footprint(&judged.chunk.columns)) {
            Some(_lease) => Home::Memory { _lease },
            None => {
                let chunk = &mut judged.chunk;
                let mut columns = std::mem::take(&mut chunk.columns);
                let own = columns.len();
                let original =
                    std::mem::replace(&mut chunk.original, Arc::new(Rendered(StringViewArray::new_null(0))));
                let mut severities =
                    plan.checks.iter().map(|check| check.severity).chain([plan.on_invalid_row]);
                // The sample of a malformed row shows it as it came.
                let has_invalid = judged.valid.count_set_bits() < chunk.len();
                if has_invalid || severities.any(|severity| severity == Severity::Quarantine) {
                    columns.push(Arc::new(StringViewArray::from_iter_values(
                        (0..chunk.len()).map(|row| original.json(row)),
                    )));
                }
                Home::Spool { slot: spool.put(&unnamed(columns)?)?, columns: own }
            }
        };
        self.held.lock().push((Held { judged, home }, numbered));
        Ok(())
    }

    /// The solver's numbers cannot spill, so input that would take them past the limit is refused.
    fn weigh(&self, rows: usize) -> Result<()> {
        let rows = self.rows.fetch_add(rows, Relaxed) + rows;
        if self.numbering.memory(rows) <= self.job.work.limit {
            return Ok(());
        }
        let message = format!(
            "the memory limit is too small for the keys of more than {}: with `unique` in a merge or over \
             partitions, or a foreign key to the table itself, they are all held at once",
            counted(rows as u64, "row")
        );
        let help = "raise --memory-limit, or load fewer rows in one run";
        Err(Error::usage(Diagnostic::error("memory_limit", message).with_help(help)))
    }

    /// Waits until all input is held.
    pub async fn settle(&self, rules: &Rules) -> Result<&Settled> {
        let solve = async {
            let mut held = std::mem::take(&mut *self.held.lock());
            held.sort_by_key(|(held, _)| held.judged.chunk.sequence);
            let (held, numbered): (Vec<_>, Vec<_>) = held.into_iter().unzip();
            let mut failures = solve::solve(&self.numbering.problem(numbered, rules)?).into_iter().peekable();
            let mut start = 0;
            let chunks = held.into_iter().map(|held| {
                let end = start + held.judged.chunk.len();
                let own = std::iter::from_fn(|| failures.next_if(|((row, _), _)| *row < end));
                let own = own.map(|((row, check), cause)| (row - start, check, cause)).collect();
                start = end;
                (held, own)
            });
            Ok(Settled(Mutex::new(chunks.collect::<Vec<_>>().into_iter())))
        };
        self.settled.attend(&self.job.work.crew, solve).await
    }
}

impl Settled {
    pub fn next(&self, job: &Job, roster: &Roster) -> Result<Option<Judged>> {
        let Some((Held { mut judged, home }, failures)) = self.0.lock().next() else { return Ok(None) };
        if let Home::Spool { slot, columns } = home {
            let mut all: Vec<ArrayRef> = job.work.spool.get(&slot)?.columns().to_vec();
            if let Some(json) = all.split_off(columns).pop() {
                judged.chunk.original = Arc::new(Rendered(json.as_string_view().clone()));
            }
            judged.chunk.columns = all;
        }
        failures.into_iter().for_each(|(row, check, cause)| judged.fail(roster, row, check, cause));
        Ok(Some(judged))
    }
}

struct Rendered(StringViewArray);

impl Original for Rendered {
    fn json(&self, row: usize) -> String {
        self.0.value(row).to_owned()
    }
}
