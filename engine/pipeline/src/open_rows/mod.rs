//! The open rows of a quarantine, prepared for listing, export, replay or discard.
//!
//! [`OpenRowIndex`] finds the source files that have open rows. [`OpenRows`] reads the rows, and [`chosen_inputs`]
//! turns them into the inputs of a run.

mod index;
mod inputs;

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::text::json;
use parking_lot::Mutex;

pub use self::index::{OpenRowIndex, open_read_only};
pub use self::inputs::{chosen_inputs, files_as_inputs, rows_as_inputs};
use crate::quarantine::Row;

/// All open rows in source order. The rows are in a temporary file, and each has a small [`Entry`] in memory.
pub struct OpenRows {
    pub row_index: OpenRowIndex,
    /// Sorted by file and line. Rows of one line keep their stored order.
    pub entries: Vec<Entry>,
    pub spill: Arc<Spill>,
}

/// The in-memory handle of one open row.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The index of the row's file in [`OpenRowIndex::files`].
    pub file: u32,
    pub line: i64,
    pub slot: Slot,
    /// Whether the command selects this row.
    pub is_chosen: bool,
    /// Whether the row was malformed, and a correction has supplied its fields.
    pub is_corrected: bool,
}

impl OpenRows {
    pub async fn load(
        row_index: OpenRowIndex,
        is_chosen: impl Fn(&Row) -> bool,
        resources: &ExecResources,
    ) -> Result<Self> {
        let spill = Spill::default();
        let mut entries = Vec::new();
        let keep = |file: usize, row: Row| {
            if json::members(&row.json, |_, _| {}).is_err() {
                let location = format!("{}:{}", row.file, row.line);
                return Err(Error::storage(format!(
                    "`_row` of the quarantined {location} is not a JSON object"
                )));
            }
            let slot = spill.put(&row)?;
            let is_chosen = is_chosen(&row);
            entries.push(Entry { file: file as u32, line: row.line, slot, is_chosen, is_corrected: false });
            Ok(())
        };
        row_index.scan(resources, keep).await?;
        entries.sort_unstable_by_key(|entry| (entry.file, entry.line, entry.slot.offset));
        Ok(Self { row_index, entries, spill: Arc::new(spill) })
    }

    pub fn row(&self, at: usize) -> Result<Row> {
        self.spill.get(self.entries[at].slot)
    }

    pub fn chosen(&self) -> impl Iterator<Item = usize> {
        (0..self.entries.len()).filter(|&at| self.entries[at].is_chosen)
    }
}

/// A temporary file of rows. The file is unnamed, so not even a crash leaves sensitive values behind.
#[derive(Default)]
pub struct Spill(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    file: Option<BufWriter<File>>,
    length: u64,
    /// Whether a read has moved the file's cursor away from the end.
    has_moved: bool,
}

/// The byte range of one row in a [`Spill`].
#[derive(Clone, Copy)]
pub struct Slot {
    offset: u64,
    length: u32,
}

impl Spill {
    pub fn put(&self, row: &Row) -> Result<Slot> {
        let bytes = serde_json::to_vec(row).map_err(Error::internal)?;
        let Pages { file, length, has_moved } = &mut *self.0.lock();
        let file = match file {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile().map_err(Error::scratch)?)),
        };
        if std::mem::take(has_moved) {
            file.seek(SeekFrom::End(0)).map_err(Error::scratch)?;
        }
        file.write_all(&bytes).map_err(Error::scratch)?;
        let slot = Slot { offset: *length, length: u32::try_from(bytes.len()).map_err(Error::internal)? };
        *length += bytes.len() as u64;
        Ok(slot)
    }

    pub fn get(&self, slot: Slot) -> Result<Row> {
        let mut bytes = vec![0; slot.length as usize];
        {
            let Pages { file, has_moved, .. } = &mut *self.0.lock();
            let file = file.as_mut().ok_or_else(|| Error::internal("a row was never spilled"))?;
            *has_moved = true;
            let sought = file.seek(SeekFrom::Start(slot.offset));
            sought.and_then(|_| file.get_mut().read_exact(&mut bytes)).map_err(Error::scratch)?;
        }
        serde_json::from_slice(&bytes).map_err(Error::scratch)
    }
}
