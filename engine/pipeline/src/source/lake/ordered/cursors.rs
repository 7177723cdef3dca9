//! Keeps row groups open between reads, so that ranges which follow each other are decoded once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ingestia_common::error::{Error, Result};
use ingestia_table::delta::{OpenDataFile, SnapshotReader, StoredRows};
use parking_lot::Mutex;

/// Beyond this many cursors, the least recently used are closed until the others have at most `MAX_ROWS` rows.
const FEW_CURSORS: usize = 3;
const MAX_ROWS: usize = 1 << 18;

/// How many decoded batches a cursor keeps, since neighbouring chunks may have been written out of order.
const KEPT_BATCHES: usize = 3;

pub(super) struct Cursors {
    reader: Arc<SnapshotReader>,
    /// The most recently used is last.
    open: Mutex<Vec<Cursor>>,
}

/// A position in one row group.
struct Cursor {
    file: usize,
    /// The live rows that it can still give.
    rows: Range<usize>,
    /// The number of its rows that nobody has asked for yet.
    unread: usize,
    kept: VecDeque<StoredRows>,
    batches: BoxStream<'static, Result<StoredRows>>,
}

impl Cursors {
    pub fn new(reader: Arc<SnapshotReader>) -> Self {
        Self { reader, open: Mutex::default() }
    }

    /// Reads some of the first of these live rows, and takes them out of `rows`.
    pub async fn read(&self, file: &OpenDataFile, rows: &mut Range<usize>) -> Result<Vec<ArrayRef>> {
        let has_start = |cursor: &mut Cursor| cursor.file == file.index && cursor.rows.contains(&rows.start);
        let found = self.open.lock().extract_if(.., has_start).next();
        let mut cursor = found.unwrap_or_else(|| self.cursor_at(file, rows.start));
        let columns = loop {
            if let Some(batch) = cursor
                .kept
                .iter()
                .find(|batch| (batch.offset..batch.offset + batch.len).contains(&rows.start))
            {
                let (start, len) =
                    (rows.start - batch.offset, rows.end.min(batch.offset + batch.len) - rows.start);
                (rows.start, cursor.unread) = (rows.start + len, cursor.unread.saturating_sub(len));
                break batch.columns.iter().map(|column| column.slice(start, len)).collect();
            }
            let next = cursor.batches.try_next().await?;
            cursor.kept.push_back(next.ok_or_else(|| Error::internal("a row group ended early"))?);
            if cursor.kept.len() > KEPT_BATCHES {
                cursor.kept.pop_front();
                cursor.rows.start = cursor.kept[0].offset;
            }
        };
        let mut open = self.open.lock();
        open.extend(Some(cursor).filter(|cursor| cursor.unread > 0));
        while open.len() > FEW_CURSORS
            && open.iter().map(|cursor| cursor.rows.len()).sum::<usize>() > MAX_ROWS
        {
            open.remove(0);
        }
        Ok(columns)
    }

    /// Opens a cursor from a live row to the end of its row group.
    fn cursor_at(&self, file: &OpenDataFile, row: usize) -> Cursor {
        let start = file.physical(row);
        let end = file.row_groups().find(|group| group.contains(&start)).map_or(start, |group| group.end);
        let rows = row..file.live_before(end);
        let (reader, open) = (self.reader.clone(), file.clone());
        let batches = async_stream::try_stream! {
            for await rows in reader.read_span(&open, start..end, reader.all_columns()) {
                yield rows?;
            }
        };
        Cursor { file: file.index, unread: rows.len(), rows, kept: VecDeque::new(), batches: batches.boxed() }
    }
}
