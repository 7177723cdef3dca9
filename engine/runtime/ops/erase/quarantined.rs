//! Finds the matching rows in a quarantine's folder.
//!
//! `_row` holds the source's text, so each row is parsed with the table's dictionary. It is also compared as text,
//! because the row may be quarantined for being unparsable.

use std::collections::{HashMap, HashSet};

use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use ingestia_common::error::{ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::Code;
use ingestia_eval::Environment;
use ingestia_pipeline::erased::Fields;
use ingestia_pipeline::open_rows;
use ingestia_pipeline::quarantine::StoredRow;
use ingestia_pipeline::table_state::TableState;
use ingestia_sources::scan::Scan;
use ingestia_table::delta::{DataFile, SnapshotReader, StoredRows};
use object_store::ObjectMeta;
use object_store::path::Path;
use xxhash_rust::xxh3::xxh3_128;

use super::search::{Search, SearchResult};
use super::sources;

/// The result of searching a quarantine.
#[derive(Default)]
pub(super) struct QuarantineMatches {
    /// The hashes of the matching rows' `_row`.
    pub rows: HashSet<u128>,
    /// The number of matching rows that are open.
    pub open_rows: u64,
    /// For each file, whether it holds a matching row or cannot be searched.
    pub files: HashMap<Path, bool>,
    /// Whether the matched values of some closed row are blanked, and its source file is not available to supply them.
    pub has_unknown_rows: bool,
    /// The ids of the loaded files whose rows do not fit the current dictionary, so that a value may be under any name.
    unparsed_files: HashSet<String>,
}

pub(super) fn row_hash(json: &str) -> u128 {
    xxh3_128(json.as_bytes())
}

impl QuarantineMatches {
    /// Searches the live files of `quarantine` and the files in `others`. Adds the source lines and values of the
    /// matching rows to `matches`.
    ///
    /// # Errors
    ///
    /// Fails if a live file cannot be read, or if the run is cancelled.
    pub async fn find(
        table_state: &TableState,
        (quarantine, others): (&SnapshotReader, &[ObjectMeta]),
        search: &Search<'_>,
        matches: &mut SearchResult,
        resources: &ExecResources,
    ) -> Result<Self> {
        let mut result = Self::default();
        let mut files = quarantine.files.clone();
        for file in others.iter().map(DataFile::listed) {
            match quarantine.count(&file).await {
                Err(error) if error.has_code(Code::UnreadableTable) => {
                    _ = result.files.insert(file.path, true)
                }
                readable => files.extend(readable.map(|_| Some(file))?),
            }
        }
        if search.bounds().any(|bound| !bound.columns.is_empty()) {
            result
                .find_typed(table_state, quarantine.over(files.clone()), search, matches, resources)
                .await?;
        }
        let reader = quarantine.over(files);
        let mut blanked = HashSet::new();
        for file in 0..reader.files.len() {
            each_row(&reader, file, resources, |row| {
                let fields =
                    Fields::of(row.json, row.is_malformed || result.unparsed_files.contains(row.batch));
                if result.rows.contains(&row_hash(row.json))
                    || search.bounds().any(|bound| bound.is_in(&fields))
                {
                    result.rows.insert(row_hash(row.json));
                    matches.lines.entry(row.batch.to_owned()).or_default().insert(row.line);
                    matches.has_any_match = true;
                } else if !row.is_open
                    && !sources::own_matchers(search.targets).all(|bound| bound.has_all_fields(&fields))
                {
                    blanked.insert(row.batch.to_owned());
                }
            })
            .await?;
        }
        // A closed row's sensitive values are blanked, so it is matched by its line, taken from an old file or the
        // source.
        result.has_unknown_rows = !sources::find_lines(table_state, &blanked, search, matches, resources)?;
        for file in 0..reader.files.len() {
            let mut holds = false;
            let mut open_rows = 0;
            each_row(&reader, file, resources, |row| {
                let is_match = result.has(&row, matches);
                holds |= is_match;
                open_rows += u64::from(is_match && row.is_open && file < quarantine.files.len());
            })
            .await?;
            result.open_rows += open_rows;
            *result.files.entry(reader.files[file].path.clone()).or_default() |= holds;
        }
        Ok(result)
    }

    async fn find_typed(
        &mut self,
        table_state: &TableState,
        files: SnapshotReader,
        search: &Search<'_>,
        matches: &mut SearchResult,
        resources: &ExecResources,
    ) -> Result<()> {
        for input in open_rows::files_as_inputs(table_state, files, resources).await? {
            let environment = Environment { now: chrono::Utc::now() };
            for chunk in Scan::chunks(table_state.plan().unfiltered().into(), input.file, environment)? {
                resources.workers.check()?;
                let chunk = match chunk {
                    Err(error) if error.kind() == ErrorKind::Rejected => {
                        self.unparsed_files.insert(input.batch_id);
                        break;
                    }
                    chunk => chunk?,
                };
                let matched = search.gather(&chunk.columns, matches)?;
                self.rows.extend(matched.set_indices().map(|row| row_hash(&chunk.original.json(row))));
            }
        }
        Ok(())
    }

    /// Whether a row matches. Records may share a line, so an open row is never matched by its line alone.
    fn has(&self, row: &StoredRow, matches: &SearchResult) -> bool {
        self.rows.contains(&row_hash(row.json))
            || (!row.is_open && matches.lines.get(row.batch).is_some_and(|lines| lines.contains(&row.line)))
    }

    pub fn rows_in(&self, rows: &StoredRows, matches: &SearchResult) -> BooleanBuffer {
        BooleanBuffer::collect_bool(rows.len, |row| self.has(&StoredRow::at(&rows.columns, row), matches))
    }
}

async fn each_row(
    reader: &SnapshotReader,
    file: usize,
    resources: &ExecResources,
    mut visit: impl FnMut(StoredRow),
) -> Result<()> {
    let mut batches = reader.read(file, StoredRow::COLUMNS.to_vec());
    while let Some(rows) = batches.try_next().await? {
        resources.workers.check()?;
        (0..rows.len).for_each(|row| visit(StoredRow::at(&rows.columns, row)));
    }
    Ok(())
}
