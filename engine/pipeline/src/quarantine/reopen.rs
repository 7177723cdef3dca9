//! Undoes one commit to the quarantine, for a revert.
//!
//! A row has no id: records may share a line, as in minified JSON, and even their values. So the rows that one run
//! quarantined from one line are counted by their content, and are staged again together.

use std::collections::{HashMap, HashSet};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::row_hashes;
use ingestia_common::resources::ExecResources;
use ingestia_table::delta::{Entry, SnapshotReader, StoredRows};
use ingestia_table::writer::Sink;

use super::{OPEN, at};

/// The hash of a `_batch_id`, a source line and a run id.
type Line = u128;

/// Distinguishes the rows of one line: a hash of `_row` and the status.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Content {
    hash: u128,
    is_open: bool,
}

struct Mark<'a> {
    line: Line,
    content: Content,
    batch: &'a str,
    run: &'a str,
}

/// The number of rows with one content before and after a commit.
struct Turn {
    content: Content,
    before: u64,
    after: u64,
}

/// The rows to restore for the source lines whose status a commit changed.
pub struct Reopening {
    lines: HashMap<Line, HashMap<Content, u64>>,
    /// The files that the commit removed. The rows to restore are in these or in the live files.
    old_files: SnapshotReader,
    /// The increase in the number of open rows.
    pub opened: u64,
    /// The `_batch_id` values whose open rows must be deleted, because the commit added rows that the revert removes.
    pub swept: HashSet<String>,
}

impl Reopening {
    /// Plans the undo of the commit `entry`.
    ///
    /// Only rows whose `_batch_id` and run id satisfy `should_restore` are restored. If `removes_added`, the rows that
    /// the commit added are removed. Returns None if a row that the commit left open on an affected line has changed
    /// since.
    pub async fn new(
        entry: Entry,
        stored: &SnapshotReader,
        resources: &ExecResources,
        counts: impl Fn(&str, &str) -> bool,
        closes: bool,
    ) -> Result<Option<Self>> {
        let (old_files, mut turns) = (stored.over(entry.removed), HashMap::<_, Vec<_>>::new());
        each_mark(&old_files, resources, |mark| {
            if counts(mark.batch, mark.run) {
                turns.entry(mark.line).or_default().push(Turn { content: mark.content, before: 1, after: 0 });
            }
        })
        .await?;
        let (mut added, mut swept) = (HashSet::new(), HashSet::new());
        each_mark(&stored.over(entry.added), resources, |mark| match turns.get_mut(&mark.line) {
            Some(turns) => turns.push(Turn { content: mark.content, before: 0, after: 1 }),
            None if closes && mark.content.is_open => {
                added.insert(mark.line);
                swept.insert(mark.batch.to_owned());
            }
            None => {}
        })
        .await?;
        turns.retain(|_, turns| {
            *turns = joined(std::mem::take(turns));
            // A row that was corrected and failed again has only changed its content.
            let open = || turns.iter().filter(|turn| turn.content.is_open);
            open().map(|turn| turn.before).sum::<u64>() != open().map(|turn| turn.after).sum::<u64>()
                || turns.iter().any(|turn| !turn.content.is_open && turn.before > turn.after)
        });

        // The other rows of a `_batch_id` in `swept` are staged again unchanged.
        let mut lines = HashMap::<_, HashMap<_, u64>>::new();
        each_mark(stored, resources, |mark| {
            if turns.contains_key(&mark.line) || (swept.contains(mark.batch) && !added.contains(&mark.line)) {
                *lines.entry(mark.line).or_default().entry(mark.content).or_default() += 1;
            }
        })
        .await?;
        let open_today = open_rows(&lines);
        for (line, turns) in turns {
            for Turn { content, before, after } in turns {
                let today = lines.entry(line).or_default().entry(content).or_default();
                if content.is_open && *today + before < after {
                    return Ok(None);
                }
                *today = (*today + before).saturating_sub(after);
            }
        }
        Ok(Some(Self { opened: open_rows(&lines).saturating_sub(open_today), lines, old_files, swept }))
    }

    pub async fn stage(mut self, stored: &SnapshotReader, sink: &Sink) -> Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut writer = sink.writer();
        for view in [stored, &self.old_files] {
            for file in 0..view.files.len() {
                let mut batches = view.read(file, view.all_columns());
                while let Some(rows) = batches.try_next().await? {
                    sink.resources.workers.check()?;
                    let mut take = |mark: Mark| {
                        let due = self.lines.get_mut(&mark.line)?.get_mut(&mark.content)?;
                        due.checked_sub(1).map(|left| *due = left)
                    };
                    let taken: Vec<_> = marks(&rows)?.map(|mark| take(mark).is_some()).collect();
                    let rows = RecordBatch::try_new(sink.layout.schema(), rows.columns)?;
                    writer.push(filter_record_batch(&rows, &taken.into())?).await?;
                }
            }
        }
        writer.flush().await
    }
}

fn open_rows(lines: &HashMap<Line, HashMap<Content, u64>>) -> u64 {
    lines.values().flatten().filter(|(content, _)| content.is_open).map(|(_, count)| count).sum()
}

/// Sums the counts that have the same content.
fn joined(mut turns: Vec<Turn>) -> Vec<Turn> {
    turns.sort_unstable_by_key(|turn| turn.content.hash);
    turns.dedup_by(|next, kept| {
        let is_same = next.content == kept.content;
        if is_same {
            (kept.before, kept.after) = (kept.before + next.before, kept.after + next.after);
        }
        is_same
    });
    turns
}

async fn each_mark(
    view: &SnapshotReader,
    resources: &ExecResources,
    mut visit: impl FnMut(Mark),
) -> Result<()> {
    for file in 0..view.files.len() {
        let mut batches = view.read(file, vec![at::ROW, at::LINE, at::BATCH, at::RUN, at::STATUS]);
        while let Some(rows) = batches.try_next().await? {
            resources.workers.check()?;
            marks(&rows)?.for_each(&mut visit);
        }
    }
    Ok(())
}

fn marks(rows: &StoredRows) -> Result<impl Iterator<Item = Mark<'_>>> {
    let hashes =
        |columns: &[usize]| row_hashes(&Vec::from_iter(columns.iter().map(|&at| rows.columns[at].clone())));
    let (lines, contents) = (hashes(&[at::BATCH, at::LINE, at::RUN])?, hashes(&[at::ROW, at::STATUS])?);
    let text = move |column: usize, row| rows.columns[column].as_string_view().value(row);
    Ok(lines.into_iter().zip(contents).enumerate().map(move |(row, (line, hash))| Mark {
        line,
        content: Content { hash, is_open: text(at::STATUS, row) == OPEN },
        batch: text(at::BATCH, row),
        run: text(at::RUN, row),
    }))
}
