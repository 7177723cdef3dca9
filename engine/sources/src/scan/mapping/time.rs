//! Determines a snapshot's time, from its rows or from its file name alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::Array;
use ingestia_common::cast;
use ingestia_common::error::Result;
use ingestia_core::plan::Plan;
use ingestia_eval::Environment;
use parking_lot::Mutex;

use super::assemble::PartContext;
use super::{ColumnMapping, reads_of, with_dependencies};
use crate::reader::{Rows, SourceRecords};
use crate::scan::findings::Findings;
use crate::split::folders_of;

/// Evaluates a file's time from its name, without reading the file.
pub struct NameReader {
    mapping: ColumnMapping,
    /// The reads that the time depends on.
    reads: BTreeSet<usize>,
}

impl NameReader {
    pub fn new(plan: &Plan, environment: Environment) -> Result<Self> {
        let mapping = ColumnMapping::new(plan.unfiltered().into(), environment)?;
        let (columns, mut reads) = match &mapping.snapshot_time {
            Some(time) => (time.columns.clone(), BTreeSet::from_iter(time.reads.clone())),
            None => (Vec::from_iter(plan.version_column()), BTreeSet::new()),
        };
        let columns = with_dependencies(&mapping.computed, &columns);
        reads.extend(reads_of(&mapping.read, &mapping.computed, &columns));
        Ok(Self { mapping, reads })
    }

    /// Evaluates `snapshot_time`, or else the version, from the name and its partition folders. None if it depends on
    /// row values.
    pub fn time_of(&self, identity: &str) -> Option<String> {
        struct NoValues;
        impl SourceRecords for NoValues {
            fn members(&self, _: usize) -> Vec<(String, String)> {
                Vec::new()
            }
        }
        let mapping = &self.mapping;
        let findings = Mutex::<Findings>::default();
        let folders = &Arc::from(folders_of(identity));
        let in_folders = mapping.projection.in_folders(folders);
        if self.reads.iter().any(|&read| in_folders[mapping.projection.reads[read].input].is_none()) {
            return None;
        }
        let row = Rows {
            lines: vec![1],
            values: mapping.projection.reads.iter().map(|_| None).collect(),
            malformed: Vec::new(),
            extra: Vec::new(),
            seen: None,
            source_records: Arc::new(NoValues),
        };
        let chunk =
            mapping.chunk(row, &PartContext { file: 0, identity, folders, findings: &findings }).ok()?;
        match mapping.snapshot_time {
            Some(_) => findings.lock().snapshot_time(),
            None => cast::text(&chunk.columns[mapping.plan.version_column()?], 0),
        }
    }
}

/// Returns the first two distinct times in a part, each with its first line. None stands for an otherwise valid row
/// that has no time.
pub(super) fn times_by_line(
    times: &dyn Array,
    lines: &[i64],
    is_invalid: impl Fn(usize) -> bool,
) -> Result<Vec<(Option<String>, u64)>> {
    let compare = arrow::array::make_comparator(times, times, Default::default())?;
    let mut rows = (0..lines.len()).filter(|&row| times.is_valid(row) || !is_invalid(row));
    let Some(first) = rows.next() else { return Ok(Vec::new()) };
    let other = rows.find(|&row| compare(first, row).is_ne());
    Ok([first].into_iter().chain(other).map(|row| (cast::text(times, row), lines[row] as u64)).collect())
}
