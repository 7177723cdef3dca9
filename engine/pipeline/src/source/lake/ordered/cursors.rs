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
    /// Its decoded batches, each with the number of rows that nobody has asked for yet.
    kept: VecDeque<(StoredRows, usize)>,
    batches: BoxStream<'static, Result<StoredRows>>,
}

impl Cursor {
    /// Frees the first batches if they have been read, or if there are too many.
    fn drop_batches(&mut self) {
        while let Some((batch, unread)) = self.kept.front()
            && (*unread == 0 || self.kept.len() > KEPT_BATCHES)
        {
            self.rows.start = batch.offset + batch.len;
            self.kept.pop_front();
        }
    }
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
            let has_start = |(batch, _): &&mut (StoredRows, _)| {
                (batch.offset..batch.offset + batch.len).contains(&rows.start)
            };
            if let Some((batch, unread)) = cursor.kept.iter_mut().find(has_start) {
                let (start, len) =
                    (rows.start - batch.offset, rows.end.min(batch.offset + batch.len) - rows.start);
                (rows.start, *unread) = (rows.start + len, unread.saturating_sub(len));
                break batch.columns.iter().map(|column| column.slice(start, len)).collect();
            }
            let next =
                cursor.batches.try_next().await?.ok_or_else(|| Error::internal("a row group ended early"))?;
            let unread = next.len;
            cursor.kept.push_back((next, unread));
            cursor.drop_batches();
        };
        cursor.drop_batches();
        let mut open = self.open.lock();
        open.extend(Some(cursor).filter(|cursor| !cursor.rows.is_empty()));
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
        Cursor { file: file.index, rows, kept: VecDeque::new(), batches: batches.boxed() }
    }
}
