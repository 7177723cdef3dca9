//! Finds where in a data file the rows of each source file are, from its control columns.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_table::delta::{OpenDataFile, SnapshotReader};

use super::filter::RowFilter;
use super::{BATCH, CONTROL_COLUMNS, FILE, LINE, RUN};

/// A stretch of at least this many rows ends where its lines go back or leave a gap. Shorter ones would be too many.
const MIN_ROWS: usize = 128;
/// A smaller gap is taken for rows that failed, and not for another worker's chunk.
const MIN_GAP: i64 = 64;

/// A row's `_batch_id`, `_ingestion_id` and `_source_file`.
type Origin = [Option<String>; 3];

/// Rows of one origin in one row group.
pub(super) struct Stretch {
    origin: Arc<Origin>,
    pub file: usize,
    pub group: usize,
    /// The live rows from its first row to its last.
    pub rows: Range<usize>,
    /// Its first and last line. None if its lines do not ascend, or if `rows` has other rows too.
    lines: Option<(i64, i64)>,
}

impl Stretch {
    /// The position of the first row in source order.
    pub fn start(&self) -> impl Ord + '_ {
        (&self.origin[FILE], self.lines)
    }

    /// Adds a row, unless it must begin another stretch.
    #[inline]
    fn extend(&mut self, row: usize, line: Option<i64>) -> bool {
        let step = self
            .lines
            .zip(line)
            .map(|((_, last), line)| line.saturating_sub(last))
            .filter(|_| row == self.rows.end);
        if self.lines.is_some()
            && self.rows.len() >= MIN_ROWS
            && !step.is_some_and(|step| (0..MIN_GAP).contains(&step))
        {
            return false;
        }
        self.lines = self.lines.map(|(first, _)| first).zip(line).filter(|_| step >= Some(0));
        self.rows.end = row + 1;
        true
    }
}

/// Whether sorted stretches give their rows in source order.
pub(super) fn follow_each_other(stretches: &[&Stretch]) -> bool {
    let is_before = |a: &&Stretch, b: &&Stretch| {
        a.origin[FILE] != b.origin[FILE] || a.lines.map(|(_, last)| last) <= b.lines.map(|(first, _)| first)
    };
    stretches.iter().all(|stretch| stretch.lines.is_some() && stretch.origin[FILE].is_some())
        && stretches.is_sorted_by(is_before)
}

/// The stretches of one data file.
pub(super) struct FileStretches {
    pub file: OpenDataFile,
    all: Vec<Stretch>,
    /// Indices into `all`, by `_batch_id`.
    by_batch: HashMap<String, Vec<usize>>,
}

impl FileStretches {
    pub async fn find(reader: &SnapshotReader, index: usize) -> Result<Self> {
        let file = reader.open(index).await?;
        let mut all = Vec::<Stretch>::new();
        for (group, span) in Vec::from_iter(file.row_groups()).into_iter().enumerate() {
            // The last stretch of each origin.
            let mut last = HashMap::<Arc<Origin>, usize>::new();
            let mut batches = reader.read_span(&file, span, (0..CONTROL_COLUMNS).collect());
            while let Some(rows) = batches.try_next().await? {
                let texts = [BATCH, RUN, FILE].map(|at| rows.columns[at].as_string_view());
                let lines = rows.columns[LINE].as_primitive::<Int64Type>();
                let mut start = 0;
                while start < rows.len {
                    // Equal views are equal texts. Equal texts with other views only cost another lookup.
                    let is_alike = |row: &usize| {
                        texts.iter().all(|texts| {
                            texts.views()[*row] == texts.views()[start]
                                && texts.is_valid(*row) == texts.is_valid(start)
                        })
                    };
                    let end = (start..rows.len).find(|row| !is_alike(row)).unwrap_or(rows.len);
                    let origin = Arc::new(
                        texts.map(|texts| texts.is_valid(start).then(|| texts.value(start).to_owned())),
                    );
                    let mut open = last.get(&origin).copied();
                    for (row, at) in (start..end).zip(rows.offset + start..) {
                        let line = lines.is_valid(row).then(|| lines.value(row));
                        if !open.is_some_and(|open| all[open].extend(at, line)) {
                            open = Some(all.len());
                            all.push(Stretch {
                                origin: origin.clone(),
                                file: index,
                                group,
                                rows: at..at + 1,
                                lines: line.zip(line),
                            });
                        }
                    }
                    last.extend(open.map(|open| (origin, open)));
                    start = end;
                }
            }
        }
        let mut by_batch = HashMap::<_, Vec<_>>::new();
        for (at, stretch) in all.iter().enumerate() {
            stretch.origin[BATCH]
                .iter()
                .for_each(|batch| by_batch.entry(batch.clone()).or_default().push(at));
        }
        Ok(Self { file, all, by_batch })
    }

    pub fn selected(&self, filter: Option<&RowFilter>) -> Vec<&Stretch> {
        let mut stretches = match filter.and_then(|filter| filter.batches.as_ref()) {
            Some(batches) => batches
                .iter()
                .filter_map(|batch| self.by_batch.get(batch))
                .flatten()
                .map(|&at| &self.all[at])
                .collect(),
            None => Vec::from_iter(&self.all),
        };
        let is_selected = |origin: &Origin| {
            filter.is_none_or(|filter| filter.has(origin[BATCH].as_deref(), origin[RUN].as_deref()))
        };
        stretches.retain(|stretch| is_selected(&stretch.origin));
        stretches
    }
}
