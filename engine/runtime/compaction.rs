//! Compacts small files and clusters unclustered ones, through the writer that runs use.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use deltalake::kernel::Add;
use deltalake::protocol::DeltaOperation;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::MaintenanceResult;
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

/// Rows that were clustered together and take this much gain little from meeting others.
const SETTLED_CUBE_BYTES: u64 = 4 << 30;

/// How many small files a partition gathers before `delta.autoOptimize.autoCompact` acts.
const AUTO_COMPACT_FILES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    Full,
    /// After a run: only where small files have piled up.
    Auto,
}

/// Gives the table's version afterwards.
pub(crate) async fn auto_compact(table: &Table, session: &Session) -> Result<Option<u64>> {
    Ok(compact(table, session, Effort::Auto).await?.first().and_then(|upkeep| upkeep.version))
}

pub(super) async fn compact(
    table: &Table,
    session: &Session,
    effort: Effort,
) -> Result<Vec<MaintenanceResult>> {
    let mut done = Vec::new();
    match fill(&mut done, table, session, effort).await {
        Ok(()) => Ok(done),
        Err(error) if done.iter().all(|target| target.files_removed.is_empty()) => Err(error),
        Err(error) => Err(error.after(format!("{} was optimized, but not its quarantine", table.name()))),
    }
}

async fn fill(
    done: &mut Vec<MaintenanceResult>,
    table: &Table,
    session: &Session,
    effort: Effort,
) -> Result<()> {
    let config = &session.config;
    let attempt = async || {
        config.stop.check()?;
        let (opened, resources) = (TableState::open(table, &session.storage).await?, session.resources()?);
        let Some((view, definition)) = opened.stored.as_ref().zip(opened.stored_definition.as_ref()) else {
            done.push(MaintenanceResult::new(table.name(), None, config.dry_run));
            return Ok(Some(()));
        };
        opened.catch_up(&resources).await?;
        if done.is_empty() {
            let rewrite =
                Rewrite { view, layout: stored_layout(&opened)?, definition, resources: &resources, effort };
            done.extend(
                rewrite.run(MaintenanceResult::new(table.name(), opened.version(), config.dry_run)).await?,
            );
        }
        if !done.is_empty() {
            let Some(view) = quarantine::open(&opened.quarantine).await? else { return Ok(Some(())) };
            let (name, definition) =
                (table.plan().table.quarantine().to_string(), &view.stored.definition()?);
            let rewrite =
                Rewrite { layout: schema::layout(), definition, view: &view, resources: &resources, effort };
            if let Some(upkeep) =
                rewrite.run(MaintenanceResult::new(name, Some(view.stored.version()), config.dry_run)).await?
            {
                done.push(upkeep);
                return Ok(Some(()));
            }
        }
        Ok(None)
    };
    retry_conflicts(&table.location()?, attempt).await
}

/// The dictionary's layout, provided that the stored table has the same columns and partitions.
pub(crate) fn stored_layout(opened: &TableState) -> Result<Layout> {
    let evolution = &opened.evolution;
    let is_new = evolution.origins.iter().any(|(_, origin)| *origin == ColumnSource::Null);
    if is_new || evolution.changes.iter().any(|change| change.class >= ChangeClass::Rewrite) {
        let message =
            format!("{} does not have the columns, key or partitions of its dictionary", opened.table.name());
        let help = "`plan` shows the changes; apply them first";
        return Err(Error::usage(Diagnostic::error(Code::NeedsApply, message).with_help(help)));
    }
    let mut layout = opened.layout.clone();
    evolution.trial.columns.iter().for_each(|&untried| layout.fields[untried].nullable = true);
    Ok(layout)
}

struct Rewrite<'a> {
    view: &'a SnapshotReader,
    layout: Layout,
    definition: &'a TableMetadata,
    resources: &'a Arc<ExecResources>,
    effort: Effort,
}

impl Rewrite<'_> {
    /// None if another writer came first.
    async fn run(&self, mut upkeep: MaintenanceResult) -> Result<Option<MaintenanceResult>> {
        let files = self.choose();
        if files.is_empty() {
            return Ok(Some(upkeep));
        }
        let staging = Arc::new(Staging::default());
        let landing = self.commit(&files, &staging, &mut upkeep).await;
        staging.discard().await;
        match landing {
            Ok(CommitResult::Committed(version)) => {
                upkeep.version = Some(version);
                Ok(Some(upkeep))
            }
            Ok(CommitResult::Conflict) => Ok(None),
            Err(error) if is_overtaken(&self.view.stored.place, upkeep.version, &error).await => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn choose(&self) -> Vec<usize> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for (at, file) in self.view.files.iter().enumerate() {
            partitions
                .entry(file.partition(&self.definition.partition_columns))
                .or_default()
                .push((at, file));
        }
        let target = target_file_size(self.definition);
        partitions.into_values().flat_map(|files| needing(files, &self.layout, target, self.effort)).collect()
    }

    async fn commit(
        &self,
        files: &[usize],
        staging: &Arc<Staging>,
        upkeep: &mut MaintenanceResult,
    ) -> Result<CommitResult> {
        let (view, place) = (self.view, &self.view.stored.place);
        let sink = Sink::new(
            self.resources.clone(),
            staging.clone(),
            place.clone(),
            self.layout.clone(),
            self.definition,
        );
        let add = copy_rows(view, files, &sink, |_| Ok(None)).await?.0;
        let remove: Vec<_> = files.iter().map(|&file| &view.files[file]).collect();
        remove.iter().for_each(|file| upkeep.remove(file.add.path.clone(), file.size()));
        upkeep.files_added = add.len() as u64;
        let operation = DeltaOperation::Optimize {
            predicate: None,
            target_size: target_file_size(self.definition) as i64,
        };
        let base = Some(&view.stored);
        Commit {
            place,
            base,
            definition: None,
            operation,
            add,
            remove,
            effect: None,
            changes: Vec::new(),
            marker: None,
        }
        .commit(staging)
        .await
    }
}

/// Writes the rows of some files anew, but for those that `leave`. Gives the new files, and how many rows left.
pub(crate) async fn copy_rows(
    view: &SnapshotReader,
    files: &[usize],
    sink: &Sink,
    leave: impl Fn(&StoredRows) -> Result<Option<BooleanBuffer>> + Sync,
) -> Result<(Vec<Add>, u64)> {
    let (schema, cursor, workers) = (sink.layout.schema(), Cursor::default(), &sink.resources.workers);
    let left = workers.each(workers.size, async |_| {
        let (mut writer, mut left) = (sink.writer(), 0);
        while let Some(next) = cursor.next_below(files.len()) {
            let mut batches = view.read(files[next], view.all_columns());
            while let Some(rows) = batches.try_next().await? {
                workers.check()?;
                let leaving = leave(&rows)?;
                let mut rows = RecordBatch::try_new(schema.clone(), rows.columns)?;
                if let Some(leaving) = leaving {
                    left += leaving.count_set_bits() as u64;
                    rows = filter_record_batch(&rows, &BooleanArray::new(!&leaving, None))?;
                }
                writer.push(rows).await?;
            }
        }
        writer.flush().await.map(|()| left)
    })?;
    let (add, left, mut before) = (sink.finish()?, left.into_iter().sum(), 0);
    for &file in files {
        before += view.count(&view.files[file]).await?;
    }
    match rows_in(&add) + left == before {
        true => Ok((add, left)),
        false => {
            Err(Error::internal(format!("{before} rows would become {}, with {left} gone", rows_in(&add))))
        }
    }
}

/// Those of one partition's files that are worth rewriting together. Asked again afterwards, it gives none.
fn needing(files: Vec<(usize, &DataFile)>, layout: &Layout, target: u64, effort: Effort) -> Vec<usize> {
    let is_small = |file: &DataFile| file.size() < target / 2;
    let has_deletes = |file: &DataFile| file.add.deletion_vector.is_some();
    let numbers = |files: Vec<(usize, &DataFile)>| files.into_iter().map(|(at, _)| at).collect();
    // Files that were clustered together go together; any other file stands alone.
    let mut cubes = BTreeMap::<_, Vec<_>>::new();
    for (at, file) in files {
        let cube = cube_of(&file.add.path, layout).filter(|_| !layout.z_order.is_empty());
        cubes.entry(cube.ok_or(at)).or_default().push((at, file));
    }
    let is_unclustered = |cube: &Result<&str, usize>| cube.is_err() && !layout.z_order.is_empty();
    cubes.retain(|cube, files| match effort {
        Effort::Auto => files.len() == 1 && is_small(files[0].1),
        Effort::Full if is_unclustered(cube) || files.iter().any(|(_, file)| has_deletes(file)) => true,
        Effort::Full if cube.is_ok() => {
            files.iter().map(|(_, file)| file.size()).sum::<u64>() < SETTLED_CUBE_BYTES
        }
        Effort::Full => is_small(files[0].1),
    });
    let is_due = match effort {
        Effort::Auto => cubes.len() >= AUTO_COMPACT_FILES,
        Effort::Full => {
            cubes.len() > 1
                || cubes.iter().any(|(cube, files)| {
                    is_unclustered(cube) || files.iter().any(|(_, file)| has_deletes(file))
                })
        }
    };
    if is_due { numbers(cubes.into_values().flatten().collect()) } else { Vec::new() }
}
