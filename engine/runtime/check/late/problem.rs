//! Turns the keys of incoming and stored rows into the plain numbers that the solver takes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, concat};
use futures::TryStreamExt;
use ingestia_core::plan::{Severity, Test, WriteMode};
use parking_lot::Mutex;

use super::parent_columns;
use super::solve::{Constraint, Kind, NONE, Problem, Replaces, Row};
use crate::check::claims::Claim;
use crate::check::judge::Subject;
use crate::check::judged::Judged;
use crate::check::references::as_child;
use crate::check::rules::Rules;
use crate::error::Result;
use crate::functions::rows_that_are;
use crate::job::Job;
use crate::keys::{KeyIndex, Keys, ranks};
use crate::lake::{StoredRows, View};
use crate::layout::IS_CURRENT;
use crate::ledger::digests;
use crate::write::Partitions;

pub(super) struct Numbering {
    job: Arc<Job>,
    subject: Subject,
    constraints: Vec<Keyed>,
    /// What a run replaces stored rows by: their primary key, or their partition.
    keys: Mutex<KeyIndex>,
    partitions: Partitions,
}

struct Keyed {
    claim: Claim,
    /// For a foreign key to the table itself: the columns that it points at.
    parent: Option<Vec<usize>>,
    values: Mutex<KeyIndex>,
}

/// One chunk's rows.
pub(super) struct Numbered {
    rows: Vec<Row>,
    /// For each constraint: each row's value, and what it offers as a parent.
    values: Vec<(Vec<u32>, Vec<u32>)>,
    versions: Option<ArrayRef>,
}

/// What one stored file contributes.
#[derive(Default)]
struct Found {
    /// For each constraint: the values that its rows hold or offer, each with the row's group.
    values: Vec<Vec<(u32, u32)>>,
    /// Versions of keys that also come in: the array, and its rows with their groups.
    versions: Vec<(ArrayRef, Vec<(usize, u32)>)>,
}

impl Numbering {
    pub fn new(job: Arc<Job>, subject: Subject) -> Self {
        let plan = &job.plan;
        let links = plan.checks.iter().enumerate().filter_map(|(at, check)| match &check.test {
            Test::ForeignKey { columns, .. } => Some((
                Claim { check: at, columns: columns.clone(), per_file: false },
                Some(parent_columns(plan, check)?),
            )),
            _ => None,
        });
        let all = Claim::all(plan).into_iter().map(|claim| (claim, None)).chain(links);
        let constraints =
            all.map(|(claim, parent)| Keyed { claim, parent, values: Mutex::default() }).collect();
        Self {
            constraints,
            keys: Mutex::default(),
            partitions: Partitions::new(&job.layout.helpers),
            subject,
            job,
        }
    }

    pub fn number(&self, judged: &Judged) -> Result<Numbered> {
        let (job, chunk) = (&self.job, &judged.chunk);
        let groups = if job.plan.write_mode.upserts() {
            let keys = Keys::of(&chunk.columns, &job.key)?;
            intern(&self.keys, &keys, &keys.whole)
        } else if job.plan.replaces_partitions() {
            self.partitions.partitioner().ids(&chunk.columns, chunk.len())?
        } else {
            vec![NONE; chunk.len()]
        };
        let row = |(row, group)| Row {
            group,
            file: chunk.file as u32,
            accepted: judged.is_accepted(row) || self.subject.is_stored(),
            rank: 0,
            outranked: false,
        };
        let mut rows: Vec<_> = groups.into_iter().enumerate().map(row).collect();
        let versions = job
            .plan
            .version_column()
            .filter(|_| job.plan.write_mode.upserts())
            .map(|at| chunk.columns[at].clone());
        if let Some(versions) = versions.as_ref().filter(|_| !job.tombstones.is_empty()) {
            let compare = make_comparator(&job.tombstones.versions, versions, SortOptions::default())?;
            let mut digest = digests(&chunk.columns, &job.key);
            for at in judged.valid.set_indices() {
                rows[at].outranked = job
                    .tombstones
                    .of(&digest(at)?)
                    .iter()
                    .any(|&delete| compare(delete as usize, at).is_gt());
            }
        }
        // A replayed row that a later load overrules must not free the stored row's values.
        if let Some(later) = &job.later {
            let overtaken = later.overtaken(job, chunk.file, &chunk.columns, Some(&chunk.lines))?;
            overtaken.into_iter().for_each(|row| rows[row].outranked = true);
        }
        let stays = chunk.deletes.as_ref().map(|deletes| !deletes).or_else(|| self.subject.current(chunk));
        let values = self.constraints.iter().map(|keyed| {
            let (keys, claiming) = keyed.claim.keys(judged)?;
            let offered = self.offered(keyed, &chunk.columns)?.map(|offered| {
                let stays =
                    stays.as_ref().map_or_else(|| offered.whole.clone(), |stays| &offered.whole & stays);
                intern(&keyed.values, &offered, &stays)
            });
            Ok((intern(&keyed.values, &keys, &claiming), offered.unwrap_or_default()))
        });
        Ok(Numbered { rows, values: values.collect::<Result<_>>()?, versions })
    }

    /// About the most that this many rows take while they are solved.
    pub fn memory(&self, rows: usize) -> usize {
        let indexes = self.constraints.iter().map(|keyed| &keyed.values).chain([&self.keys]);
        let keys: usize = indexes.map(|index| index.lock().memory()).sum();
        keys / 2 + rows * (48 + 16 * self.constraints.len())
    }

    fn offered(&self, keyed: &Keyed, columns: &[ArrayRef]) -> Result<Option<Keys>> {
        let parent = keyed
            .parent
            .as_ref()
            .map(|parent| parent.iter().map(|&at| columns[at].clone()).collect::<Vec<_>>());
        parent.map(|parent| as_child(&self.job.plan, &keyed.claim.columns, &parent)).transpose()
    }

    /// `chunks` are in source order.
    pub fn problem(&self, chunks: Vec<Numbered>, rules: &Rules) -> Result<Problem> {
        let job = &self.job;
        let take = |index: &Mutex<KeyIndex>| {
            let mut index = std::mem::take(&mut *index.lock());
            index.prepare_for_lookups();
            index
        };
        let (keys, values) =
            (take(&self.keys), self.constraints.iter().map(|keyed| take(&keyed.values)).collect::<Vec<_>>());
        let groups = keys.len().max(self.partitions.len());
        let mut found = match job.survivors() {
            Some(view) => job
                .work
                .crew
                .each(view.files.len(), async |file| self.find(view, file, &keys, &values, rules).await)?,
            None => Vec::new(),
        };
        let mut rows: Vec<_> = chunks.iter().flat_map(|chunk| chunk.rows.iter().copied()).collect();
        if job.reads_snapshots() {
            let is_merge = job.plan.write_mode == WriteMode::Merge;
            forget_missing(&mut rows, &mut found, groups, job.inputs.len() as u32, is_merge);
        }
        rank_rows(&mut rows, &chunks, &found, groups)?;
        let constraints =
            self.constraints.iter().zip(&values).enumerate().map(|(at, (keyed, values))| Constraint {
                check: keyed.claim.check,
                drops: job.plan.checks[keyed.claim.check].severity != Severity::Warn
                    && !self.subject.is_stored(),
                kind: match keyed.parent {
                    Some(_) => Kind::Link {
                        offered: chunks.iter().flat_map(|chunk| &chunk.values[at].1).copied().collect(),
                    },
                    None if keyed.claim.per_file => Kind::OncePerFile,
                    None => Kind::Unique,
                },
                values: chunks.iter().flat_map(|chunk| &chunk.values[at].0).copied().collect(),
                distinct: values.len(),
                stored: found.iter().flat_map(|found| &found.values[at]).copied().collect(),
            });
        let replaces = if job.plan.write_mode.upserts() { Replaces::Keys } else { Replaces::Partitions };
        Ok(Problem { constraints: constraints.collect(), rows, groups, replaces })
    }

    async fn find(
        &self,
        view: &View,
        file: usize,
        keys: &KeyIndex,
        values: &[KeyIndex],
        rules: &Rules,
    ) -> Result<Found> {
        let job = &self.job;
        let (current, version) = (job.layout.position(IS_CURRENT), job.plan.version_column());
        let mut wanted: Vec<_> = job.key.iter().copied().chain(current).chain(version).collect();
        wanted.extend(job.layout.helpers.iter().map(|helper| helper.column));
        for keyed in &self.constraints {
            wanted.extend(keyed.parent.as_ref().unwrap_or(&keyed.claim.columns));
            wanted.extend(rules.scope_columns(keyed.claim.check));
        }
        let mut found = Found { values: vec![Vec::new(); values.len()], ..Found::default() };
        let mut batches = view.read(file, wanted);
        while let Some(rows) = batches.try_next().await? {
            job.work.crew.check()?;
            let groups = self.groups_of(&rows, keys)?;
            if let Some(version) = version.filter(|_| job.plan.write_mode.upserts()) {
                let matched = groups
                    .iter()
                    .copied()
                    .enumerate()
                    .filter(|(_, group)| *group != NONE)
                    .collect::<Vec<_>>();
                found
                    .versions
                    .extend((!matched.is_empty()).then(|| (rows.columns[version].clone(), matched)));
            }
            let live = current.map_or_else(
                || BooleanBuffer::new_set(rows.len),
                |at| rows_that_are(true, &rows.columns[at]),
            );
            for (at, keyed) in self.constraints.iter().enumerate().filter(|(_, keyed)| !keyed.claim.per_file)
            {
                let (held, scope) = match self.offered(keyed, &rows.columns)? {
                    Some(offered) => (offered, live.clone()),
                    None => {
                        let scope = &live & &rules.scope(keyed.claim.check, &rows.columns, rows.len)?;
                        (Keys::of(&rows.columns, &keyed.claim.columns)?, scope)
                    }
                };
                let scope = &scope & &held.whole;
                found.values[at].extend(
                    scope
                        .set_indices()
                        .filter_map(|row| Some((values[at].find(held.get(row))?, groups[row]))),
                );
            }
        }
        Ok(found)
    }

    /// NONE for a stored row that no incoming row could replace.
    fn groups_of(&self, rows: &StoredRows, keys: &KeyIndex) -> Result<Vec<u32>> {
        if self.job.plan.replaces_partitions() {
            let own = Partitions::new(&self.job.layout.helpers);
            let ids = own.partitioner().ids(&rows.columns, rows.len)?;
            let groups: Vec<_> = (0..own.len() as u32)
                .map(|id| self.partitions.find(&own.values(id)).unwrap_or(NONE))
                .collect();
            return Ok(ids.into_iter().map(|id| groups[id as usize]).collect());
        }
        if !self.job.plan.write_mode.upserts() {
            return Ok(vec![NONE; rows.len]);
        }
        let own = Keys::of(&rows.columns, &self.job.key)?;
        Ok((0..rows.len).map(|row| keys.find(own.get(row)).unwrap_or(NONE)).collect())
    }
}

fn intern(index: &Mutex<KeyIndex>, keys: &Keys, rows: &BooleanBuffer) -> Vec<u32> {
    let mut index = index.lock();
    (0..keys.len()).map(|row| if rows.value(row) { index.intern(keys.get(row)) } else { NONE }).collect()
}

/// Ranks the incoming versions, and marks the rows that a stored version outranks.
fn rank_rows(rows: &mut [Row], chunks: &[Numbered], found: &[Found], groups: usize) -> Result<()> {
    let stored = || found.iter().flat_map(|found| &found.versions);
    let incoming = chunks.iter().filter_map(|chunk| chunk.versions.as_ref());
    let arrays: Vec<&dyn Array> =
        incoming.chain(stored().map(|(versions, _)| versions)).map(AsRef::as_ref).collect();
    if arrays.is_empty() {
        return Ok(());
    }
    let ranks = ranks(&concat(&arrays)?)?;
    let (mut newest, mut start) = (vec![0; groups], rows.len());
    for (versions, matched) in stored() {
        for &(row, group) in matched {
            newest[group as usize] = ranks[start + row].max(newest[group as usize]);
        }
        start += versions.len();
    }
    for (row, rank) in rows.iter_mut().zip(ranks).filter(|(row, _)| row.group != NONE) {
        row.rank = rank;
        row.outranked |= rank < newest[row.group as usize];
    }
    Ok(())
}

/// A key that the last snapshot lacks will be gone, so none of its rows holds or offers anything.
/// If `starts_anew`, the same goes for all that a key had before any snapshot that lacks it.
fn forget_missing(rows: &mut [Row], found: &mut [Found], groups: usize, files: u32, starts_anew: bool) {
    // For each key: the files of its last unbroken presence.
    let mut present = vec![0..0; groups];
    for row in rows.iter().filter(|row| row.group != NONE) {
        let files = &mut present[row.group as usize];
        *files = if starts_anew && row.file > files.end { row.file } else { files.start }..row.file + 1;
    }
    let lasts_from = |group: u32, file: u32| {
        present.get(group as usize).is_some_and(|present| present.start <= file && present.end == files)
    };
    rows.iter_mut().for_each(|row| row.outranked |= !lasts_from(row.group, row.file));
    for found in found {
        found.values.iter_mut().for_each(|values| values.retain(|&(_, group)| lasts_from(group, 0)));
        found.versions.iter_mut().for_each(|(_, rows)| rows.retain(|&(_, group)| lasts_from(group, 0)));
    }
}
