//! Takes commits to the quarantine back, for a revert.
//!
//! A row has no id: records may share a line, as in minified JSON, and even their values. So the rows
//! that one run held from one line are counted by what they hold, and are staged anew together.

use std::collections::HashMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;

use super::{OPEN, at};
use crate::error::Result;
use crate::keys::row_hashes;
use crate::lake::{Entry, StoredRows, View};
use crate::work::Work;
use crate::write::Sink;

/// The hash of a batch, a line and a run.
type Line = u128;

/// What tells the rows of one line apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Content {
    hash: u128,
    is_open: bool,
}

struct Mark<'a> {
    line: Line,
    content: Content,
    batch: &'a str,
    file: &'a str,
}

/// How many rows had some content before a commit, and how many after it.
struct Turn {
    content: Content,
    before: u64,
    after: u64,
}

/// The lines whose rows a commit took out or gave another status.
pub(crate) struct Settled {
    old_files: View,
    lines: HashMap<Line, Vec<Turn>>,
}

impl Settled {
    /// `wanted` takes a row's batch and file.
    pub async fn by(
        entry: Entry,
        stored: &View,
        work: &Work,
        wanted: impl Fn(&str, &str) -> bool,
    ) -> Result<Self> {
        let (old_files, mut lines) = (stored.over(entry.removed), HashMap::<_, Vec<_>>::new());
        each_mark(&old_files, work, |mark| {
            if wanted(mark.batch, mark.file) {
                lines.entry(mark.line).or_default().push(Turn { content: mark.content, before: 1, after: 0 });
            }
        })
        .await?;
        if !lines.is_empty() {
            each_mark(&stored.over(entry.added), work, |mark| {
                if let Some(turns) = lines.get_mut(&mark.line) {
                    turns.push(Turn { content: mark.content, before: 0, after: 1 });
                }
            })
            .await?;
        }
        lines.retain(|_, turns| {
            *turns = joined(std::mem::take(turns));
            // A row that was corrected and failed again has only changed its content.
            let open = || turns.iter().filter(|turn| turn.content.is_open);
            open().map(|turn| turn.before).sum::<u64>() != open().map(|turn| turn.after).sum::<u64>()
                || turns.iter().any(|turn| !turn.content.is_open && turn.before > turn.after)
        });
        Ok(Self { old_files, lines })
    }
}

/// The rows that the settled lines are to have.
pub(crate) struct Reopening {
    lines: HashMap<Line, HashMap<Content, u64>>,
    /// Where such rows are, besides the stored files.
    sources: Vec<View>,
    open_before: u64,
}

impl Reopening {
    /// Starts from today's rows of the lines that these commits settled.
    pub async fn new(stored: &View, commits: impl Iterator<Item = &Settled>, work: &Work) -> Result<Self> {
        let mut lines: HashMap<_, HashMap<_, u64>> =
            commits.flat_map(|commit| commit.lines.keys()).map(|&line| (line, HashMap::new())).collect();
        if !lines.is_empty() {
            each_mark(stored, work, |mark| {
                if let Some(rows) = lines.get_mut(&mark.line) {
                    *rows.entry(mark.content).or_default() += 1;
                }
            })
            .await?;
        }
        Ok(Self { open_before: open_rows(&lines), lines, sources: Vec::new() })
    }

    /// False if some line stays as it is, because a row that the commit left open there has changed since.
    pub fn take_back(&mut self, commit: Settled) -> bool {
        let mut is_whole = true;
        for (line, turns) in commit.lines {
            let rows = self.lines.entry(line).or_default();
            let mut came = turns.iter().filter(|turn| turn.after > turn.before).peekable();
            let is_there =
                |turn: &Turn| rows.get(&turn.content).is_some_and(|&now| now >= turn.after - turn.before);
            if came.clone().any(|turn| turn.content.is_open && !is_there(turn)) {
                is_whole = false;
                continue;
            }
            // Without a row to swap it for, one that two commits took out must come back only once.
            let is_swap = came.peek().is_some() && came.all(is_there);
            for Turn { content, before, after } in turns.into_iter().filter(|turn| turn.before != turn.after)
            {
                let now = rows.entry(content).or_default();
                *now = if is_swap || after > before {
                    (*now + before).saturating_sub(after)
                } else {
                    before.max(*now)
                };
            }
        }
        self.sources.push(commit.old_files);
        is_whole
    }

    /// How many more rows are open.
    pub fn opened(&self) -> u64 {
        open_rows(&self.lines).saturating_sub(self.open_before)
    }

    pub async fn stage(mut self, stored: &View, sink: &Sink) -> Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut writer = sink.writer();
        for view in [stored].into_iter().chain(&self.sources) {
            for file in 0..view.files.len() {
                let mut batches = view.read(file, view.all_columns());
                while let Some(rows) = batches.try_next().await? {
                    sink.work.crew.check()?;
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

/// One for each content.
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

async fn each_mark(view: &View, work: &Work, mut visit: impl FnMut(Mark)) -> Result<()> {
    for file in 0..view.files.len() {
        let mut batches = view.read(file, vec![at::ROW, at::FILE, at::LINE, at::BATCH, at::RUN, at::STATUS]);
        while let Some(rows) = batches.try_next().await? {
            work.crew.check()?;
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
        file: text(at::FILE, row),
    }))
}
