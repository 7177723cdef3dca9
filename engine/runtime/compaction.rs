//! Compaction: merges small files and clusters unclustered ones, with the same writer that runs use.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use deltalake::kernel::Add;
use deltalake::protocol::DeltaOperation;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::maintenance::MaintenanceResult;
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::Cursor;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::ChangeClass;
use ingestia_pipeline::quarantine;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;
use ingestia_table::delta::{
    ColumnSource, Commit, CommitResult, DataFile, SnapshotReader, Staging, StoredRows, TableMetadata,
    is_overtaken, retry_conflicts, rows_in,
};
use ingestia_table::schema::{self, Layout};
use ingestia_table::writer::{Sink, cube_of, target_file_size};

/// A cube is a group of files that were clustered together. From this size on, it gains little from being clustered
/// again with others.
const STABLE_CUBE_BYTES: u64 = 4 << 30;

/// The number of small files in a partition that triggers `delta.autoOptimize.autoCompact`.
const AUTO_COMPACT_FILES: usize = 8;

/// Decides which files a compaction rewrites.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CompactionMode {
    /// For `optimize`: small files, unclustered files and files with deletion vectors.
    Full,
    /// After a run: only the partitions where small files have accumulated.
    Auto,
}

/// Runs auto-compaction, and returns the table's version afterwards.
pub(crate) async fn auto_compact(table: &Table, session: &Session) -> Result<Option<u64>> {
    Ok(compact(table, session, CompactionMode::Auto).await?.first().and_then(|result| result.version))
}

/// Compacts a table and then its quarantine, and returns a result for each.
pub(super) async fn compact(
    table: &Table,
    session: &Session,
    mode: CompactionMode,
) -> Result<Vec<MaintenanceResult>> {
    let mut results = Vec::new();
    match compact_into(&mut results, table, session, mode).await {
        Ok(()) => Ok(results),
        Err(error) if results.iter().all(|target| target.files_removed.is_empty()) => Err(error),
        Err(error) => Err(error.after(format!("{} was optimized, but not its quarantine", table.name()))),
    }
}

/// Appends to `results` as each table is done, so that a retry skips a table that is already compacted.
async fn compact_into(
    results: &mut Vec<MaintenanceResult>,
    table: &Table,
    session: &Session,
    mode: CompactionMode,
) -> Result<()> {
    let config = &session.config;
    let attempt = async || {
        config.stop.check()?;
        let table_state = TableState::open(table, &session.storage).await?;
        let resources = session.resources()?;
        let Some((reader, definition)) =
            table_state.stored.as_ref().zip(table_state.stored_metadata.as_ref())
        else {
            results.push(MaintenanceResult::new(table.name(), None, config.dry_run));
            return Ok(Some(()));
        };
        table_state.catch_up(&resources).await?;
        if results.is_empty() {
            let rewrite = Rewrite {
                reader,
                layout: stored_layout(&table_state)?,
                definition,
                resources: &resources,
                mode,
            };
            results.extend(
                rewrite
                    .run(MaintenanceResult::new(table.name(), table_state.version(), config.dry_run))
                    .await?,
            );
        }
        if !results.is_empty() {
            let Some(reader) = quarantine::open(&table_state.quarantine).await? else { return Ok(Some(())) };
            let name = table.plan().table.quarantine().to_string();
            let definition = &reader.snapshot.writable_metadata()?;
            let rewrite = Rewrite {
                layout: schema::layout(),
                definition,
                reader: &reader,
                resources: &resources,
                mode,
            };
            if let Some(result) = rewrite
                .run(MaintenanceResult::new(name, Some(reader.snapshot.version()), config.dry_run))
                .await?
            {
                results.push(result);
                return Ok(Some(()));
            }
        }
        Ok(None)
    };
    retry_conflicts(&table.location()?, attempt).await
}

/// Returns the dictionary's layout. Fails unless the stored table has the same columns and partitions.
pub(crate) fn stored_layout(table_state: &TableState) -> Result<Layout> {
    let evolution = &table_state.evolution;
    let is_new = evolution.column_sources.iter().any(|(_, origin)| *origin == ColumnSource::Null);
    if is_new || evolution.changes.iter().any(|change| change.class >= ChangeClass::Rewrite) {
        let message = format!(
            "{} does not have the columns, key or partitions of its dictionary",
            table_state.table.name()
        );
        let help = "`plan` shows the changes; apply them first";
        return Err(Error::usage(Diagnostic::error(Code::NeedsApply, message).with_help(help)));
    }
    let mut layout = table_state.layout.clone();
    evolution.backfill.columns.iter().for_each(|&unchecked| layout.fields[unchecked].nullable = true);
    Ok(layout)
}

/// One attempt to compact one Delta table.
struct Rewrite<'a> {
    reader: &'a SnapshotReader,
    layout: Layout,
    definition: &'a TableMetadata,
    resources: &'a Arc<ExecResources>,
    mode: CompactionMode,
}

impl Rewrite<'_> {
    /// Returns None if another writer committed first.
    async fn run(&self, mut result: MaintenanceResult) -> Result<Option<MaintenanceResult>> {
        let files = self.select_files();
        if files.is_empty() {
            return Ok(Some(result));
        }
        let staging = Arc::new(Staging::default());
        let committed = self.commit(&files, &staging, &mut result).await;
        staging.discard().await;
        match committed {
            Ok(CommitResult::Committed(version)) => {
                result.version = Some(version);
                Ok(Some(result))
            }
            Ok(CommitResult::Conflict) => Ok(None),
            Err(error) if is_overtaken(&self.reader.snapshot.store, result.version, &error).await => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn select_files(&self) -> Vec<usize> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for (at, file) in self.reader.files.iter().enumerate() {
            partitions
                .entry(file.partition(&self.definition.partition_columns))
                .or_default()
                .push((at, file));
        }
        let target = target_file_size(self.definition);
        partitions
            .into_values()
            .flat_map(|files| files_to_rewrite(files, &self.layout, target, self.mode))
            .collect()
    }

    async fn commit(
        &self,
        files: &[usize],
        staging: &Arc<Staging>,
        result: &mut MaintenanceResult,
    ) -> Result<CommitResult> {
        let reader = self.reader;
        let store = &self.reader.snapshot.store;
        let sink = Sink::new(
            self.resources.clone(),
            staging.clone(),
            store.clone(),
            self.layout.clone(),
            self.definition,
        );
        let add = copy_rows(reader, files, &sink, |_| Ok(None)).await?.0;
        let remove: Vec<_> = files.iter().map(|&file| &reader.files[file]).collect();
        remove.iter().for_each(|file| result.remove(file.add.path.clone(), file.size()));
        result.files_added = add.len() as u64;
        let operation = DeltaOperation::Optimize {
            predicate: None,
            target_size: target_file_size(self.definition) as i64,
        };
        let base = Some(&reader.snapshot);
        Commit {
            store,
            base,
            metadata: None,
            operation,
            add,
            remove,
            row_metrics: None,
            changes: Vec::new(),
            txn: None,
        }
        .commit(staging)
        .await
    }
}

/// Copies the rows of `files` to `sink`, except for the rows that `exclude` selects. Returns the new files and the
/// number of excluded rows.
pub(crate) async fn copy_rows(
    reader: &SnapshotReader,
    files: &[usize],
    sink: &Sink,
    exclude: impl Fn(&StoredRows) -> Result<Option<BooleanBuffer>> + Sync,
) -> Result<(Vec<Add>, u64)> {
    let schema = sink.layout.schema();
    let cursor = Cursor::default();
    let workers = &sink.resources.workers;
    let excluded = workers.each(workers.size, async |_| {
        let mut writer = sink.writer();
        let mut excluded = 0;
        while let Some(next) = cursor.next_below(files.len()) {
            let mut batches = reader.read(files[next], reader.all_columns());
            while let Some(rows) = batches.try_next().await? {
                workers.check()?;
                let mask = exclude(&rows)?;
                let mut rows = RecordBatch::try_new(schema.clone(), rows.columns)?;
                if let Some(mask) = mask {
                    excluded += mask.count_set_bits() as u64;
                    rows = filter_record_batch(&rows, &BooleanArray::new(!&mask, None))?;
                }
                writer.push(rows).await?;
            }
        }
        writer.flush().await.map(|()| excluded)
    })?;
    let add = sink.finish()?;
    let excluded = excluded.into_iter().sum();
    let mut before = 0;
    for &file in files {
        before += reader.count(&reader.files[file]).await?;
    }
    if rows_in(&add) + excluded == before {
        Ok((add, excluded))
    } else {
        Err(Error::internal(format!("{before} rows would become {}, with {excluded} gone", rows_in(&add))))
    }
}

/// Selects the files of one partition that are worth rewriting together. After the rewrite, it selects none.
fn files_to_rewrite(
    files: Vec<(usize, &DataFile)>,
    layout: &Layout,
    target: u64,
    mode: CompactionMode,
) -> Vec<usize> {
    let is_small = |file: &DataFile| file.size() < target / 2;
    let has_deletes = |file: &DataFile| file.add.deletion_vector.is_some();
    let indexes = |files: Vec<(usize, &DataFile)>| files.into_iter().map(|(at, _)| at).collect();
    // The files of one cube form a group. Every other file is a group of its own.
    let mut cubes = BTreeMap::<_, Vec<_>>::new();
    for (at, file) in files {
        let cube = cube_of(&file.add.path, layout).filter(|_| !layout.z_order.is_empty());
        cubes.entry(cube.ok_or(at)).or_default().push((at, file));
    }
    let is_unclustered = |cube: &Result<&str, usize>| cube.is_err() && !layout.z_order.is_empty();
    cubes.retain(|cube, files| match mode {
        CompactionMode::Auto => files.len() == 1 && is_small(files[0].1),
        CompactionMode::Full if is_unclustered(cube) || files.iter().any(|(_, file)| has_deletes(file)) => {
            true
        }
        CompactionMode::Full if cube.is_ok() => {
            files.iter().map(|(_, file)| file.size()).sum::<u64>() < STABLE_CUBE_BYTES
        }
        CompactionMode::Full => is_small(files[0].1),
    });
    let is_due = match mode {
        CompactionMode::Auto => cubes.len() >= AUTO_COMPACT_FILES,
        CompactionMode::Full => {
            cubes.len() > 1
                || cubes.iter().any(|(cube, files)| {
                    is_unclustered(cube) || files.iter().any(|(_, file)| has_deletes(file))
                })
        }
    };
    if is_due { indexes(cubes.into_values().flatten().collect()) } else { Vec::new() }
}
