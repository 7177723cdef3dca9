//! Finds the matching rows in a quarantine's folder. `_row` is the source's text, so each row is read through the
//! table's dictionary, and is also compared as text in case it is there because it cannot be read.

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

use super::search::{Found, Search};
use super::sources;

#[derive(Default)]
pub(super) struct Quarantined {
    /// The hashes of the matching rows' `_row`.
    pub rows: HashSet<u128>,
    /// For each file: whether it holds such a row, or cannot tell.
    pub files: HashMap<Path, bool>,
    /// Whether some closed row has lost the matched values, and its source file is not there to tell them.
    pub has_unknown_rows: bool,
    /// The batches whose rows do not fit today's dictionary, so that a value may be under any name.
    misfits: HashSet<String>,
}

pub(super) fn row_hash(json: &str) -> u128 {
    xxh3_128(json.as_bytes())
}

impl Quarantined {
    /// In the live files of `held` and in these others. What the rows tell is added to `found`.
    pub async fn find(
        opened: &TableState,
        (held, others): (&SnapshotReader, &[ObjectMeta]),
        search: &Search<'_>,
        found: &mut Found,
        resources: &ExecResources,
    ) -> Result<Self> {
        let (mut result, mut files) = (Self::default(), held.files.clone());
        for file in others.iter().map(DataFile::listed) {
            match held.count(&file).await {
                Err(error) if error.has_code(Code::UnreadableTable) => {
                    _ = result.files.insert(file.path, true)
                }
                readable => files.extend(readable.map(|_| Some(file))?),
            }
        }
        if search.bounds().any(|bound| !bound.columns.is_empty()) {
            result.find_typed(opened, held.over(files.clone()), search, found, resources).await?;
        }
        let view = held.over(files);
        let mut blanked = HashSet::new();
        for file in 0..view.files.len() {
            each_row(&view, file, resources, |row| {
                let fields = Fields::of(row.json, row.is_malformed || result.misfits.contains(row.batch));
                if result.rows.contains(&row_hash(row.json))
                    || search.bounds().any(|bound| bound.is_in(&fields))
                {
                    result.rows.insert(row_hash(row.json));
                    found.lines.entry(row.batch.to_owned()).or_default().insert(row.line);
                    found.has_traces = true;
                } else if !row.is_open
                    && !sources::own_matchers(search.targets).all(|bound| bound.can_tell(&fields))
                {
                    blanked.insert(row.batch.to_owned());
                }
            })
            .await?;
        }
        // A closed row has lost its sensitive values, so an old file or the source must tell its line.
        result.has_unknown_rows = !sources::find_lines(opened, &blanked, search, found, resources)?;
        for file in 0..view.files.len() {
            let mut holds = false;
            each_row(&view, file, resources, |row| holds |= result.has(&row, found)).await?;
            *result.files.entry(view.files[file].path.clone()).or_default() |= holds;
        }
        Ok(result)
    }

    async fn find_typed(
        &mut self,
        opened: &TableState,
        files: SnapshotReader,
        search: &Search<'_>,
        found: &mut Found,
        resources: &ExecResources,
    ) -> Result<()> {
        for input in open_rows::files_as_inputs(opened, files, resources).await? {
            let environment = Environment { now: chrono::Utc::now() };
            for chunk in Scan::chunks(opened.table.plan().clone(), input.file, environment)? {
                resources.workers.check()?;
                let chunk = match chunk {
                    Err(error) if error.kind() == ErrorKind::Rejected => {
                        self.misfits.insert(input.batch_id);
                        break;
                    }
                    chunk => chunk?,
                };
                let matched = search.gather(&chunk.columns, found)?;
                self.rows.extend(matched.set_indices().map(|row| row_hash(&chunk.original.json(row))));
            }
        }
        Ok(())
    }

    /// Records may share a line, so an open row is never known by its line alone.
    fn has(&self, row: &StoredRow, found: &Found) -> bool {
        self.rows.contains(&row_hash(row.json))
            || (!row.is_open && found.lines.get(row.batch).is_some_and(|lines| lines.contains(&row.line)))
    }

    pub fn rows_in(&self, rows: &StoredRows, found: &Found) -> BooleanBuffer {
        BooleanBuffer::collect_bool(rows.len, |row| self.has(&StoredRow::at(&rows.columns, row), found))
    }
}

async fn each_row(
    view: &SnapshotReader,
    file: usize,
    resources: &ExecResources,
    mut visit: impl FnMut(StoredRow),
) -> Result<()> {
    let mut batches = view.read(file, StoredRow::COLUMNS.to_vec());
    while let Some(rows) = batches.try_next().await? {
        resources.workers.check()?;
        (0..rows.len).for_each(|row| visit(StoredRow::at(&rows.columns, row)));
    }
    Ok(())
}
