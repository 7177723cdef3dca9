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

use super::{OPEN, field};

/// The hash of a `_batch_id`, a source line and a run id.
type Line = u128;

/// Distinguishes the rows of one line: a hash of `_row` and the status.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Content {
    hash: u128,
    is_open: bool,
}

struct RowIdentity<'a> {
    line: Line,
    content: Content,
    batch: &'a str,
    run: &'a str,
}

/// The number of rows with one content before and after a commit.
struct CountChange {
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
        should_restore: impl Fn(&str, &str) -> bool,
        removes_added: bool,
    ) -> Result<Option<Self>> {
        let old_files = stored.over(entry.removed);
        let mut changes = HashMap::<_, Vec<_>>::new();
        for_each_identity(&old_files, resources, |identity| {
            if should_restore(identity.batch, identity.run) {
                changes.entry(identity.line).or_default().push(CountChange {
                    content: identity.content,
                    before: 1,
                    after: 0,
                });
            }
        })
        .await?;
        let mut added = HashSet::new();
        let mut swept = HashSet::new();
        for_each_identity(&stored.over(entry.added), resources, |identity| {
            match changes.get_mut(&identity.line) {
                Some(changes) => changes.push(CountChange { content: identity.content, before: 0, after: 1 }),
                None if removes_added && identity.content.is_open => {
                    added.insert(identity.line);
                    swept.insert(identity.batch.to_owned());
                }
                None => {}
            }
        })
        .await?;
        changes.retain(|_, changes| {
            *changes = merge_counts(std::mem::take(changes));
            // A row that was corrected and failed again has only changed its content.
            let open = || changes.iter().filter(|change| change.content.is_open);
            open().map(|change| change.before).sum::<u64>() != open().map(|change| change.after).sum::<u64>()
                || changes.iter().any(|change| !change.content.is_open && change.before > change.after)
        });

        // The other rows of a `_batch_id` in `swept` are staged again unchanged.
        let mut lines = HashMap::<_, HashMap<_, u64>>::new();
        for_each_identity(stored, resources, |identity| {
            if changes.contains_key(&identity.line)
                || (swept.contains(identity.batch) && !added.contains(&identity.line))
            {
                *lines.entry(identity.line).or_default().entry(identity.content).or_default() += 1;
            }
        })
        .await?;
        let open_today = open_rows(&lines);
        for (line, changes) in changes {
            for CountChange { content, before, after } in changes {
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
        for reader in [stored, &self.old_files] {
            for file in 0..reader.files.len() {
                let mut batches = reader.read(file, reader.all_columns());
                while let Some(rows) = batches.try_next().await? {
                    sink.resources.workers.check()?;
                    let mut take = |identity: RowIdentity| {
                        let due = self.lines.get_mut(&identity.line)?.get_mut(&identity.content)?;
                        due.checked_sub(1).map(|left| *due = left)
                    };
                    let taken: Vec<_> = identities(&rows)?.map(|identity| take(identity).is_some()).collect();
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
fn merge_counts(mut changes: Vec<CountChange>) -> Vec<CountChange> {
    changes.sort_unstable_by_key(|change| change.content.hash);
    changes.dedup_by(|next, kept| {
        let is_same = next.content == kept.content;
        if is_same {
            (kept.before, kept.after) = (kept.before + next.before, kept.after + next.after);
        }
        is_same
    });
    changes
}

async fn for_each_identity(
    reader: &SnapshotReader,
    resources: &ExecResources,
    mut visit: impl FnMut(RowIdentity),
) -> Result<()> {
    for file in 0..reader.files.len() {
        let mut batches =
            reader.read(file, vec![field::ROW, field::LINE, field::BATCH, field::RUN, field::STATUS]);
        while let Some(rows) = batches.try_next().await? {
            resources.workers.check()?;
            identities(&rows)?.for_each(&mut visit);
        }
    }
    Ok(())
}

fn identities(rows: &StoredRows) -> Result<impl Iterator<Item = RowIdentity<'_>>> {
    let hashes =
        |columns: &[usize]| row_hashes(&Vec::from_iter(columns.iter().map(|&at| rows.columns[at].clone())));
    let lines = hashes(&[field::BATCH, field::LINE, field::RUN])?;
    let contents = hashes(&[field::ROW, field::STATUS])?;
    let text = move |column: usize, row| rows.columns[column].as_string_view().value(row);
    Ok(lines.into_iter().zip(contents).enumerate().map(move |(row, (line, hash))| RowIdentity {
        line,
        content: Content { hash, is_open: text(field::STATUS, row) == OPEN },
        batch: text(field::BATCH, row),
        run: text(field::RUN, row),
    }))
}
