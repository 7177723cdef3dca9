//! Deletes the files that no version within the retention needs, and what crashed runs left.

mod statistics;

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use deltalake::protocol::DeltaOperation;
use futures::StreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::MaintenanceResult;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Status;
use ingestia_pipeline::key_log::KeyLog;
use ingestia_pipeline::quarantine;
use ingestia_pipeline::session::Session;
use ingestia_project::project::{Table, marks_in_lake};
use ingestia_storage::cloud::REQUESTS;
use ingestia_table::delta::{
    CommitResult, Purge, References, Snapshot, TableStore, is_overtaken, nested_tables, retry_conflicts,
};
use ingestia_table::run_log::{self, Concealment, Renames, RunRecord, scrub};
use object_store::ObjectMeta;
use object_store::path::Path;

use self::statistics::SensitiveColumns;
use crate::options::Options;

/// What Delta keeps when a table does not say, which is also what a folder without a table gets.
const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Deletes unneeded files older than `retain`, of a table and then of its quarantine table.
///
/// The default is the table's `delta.deletedFileRetentionDuration`, or 7 days. A shorter time needs
/// `force`, since it can break readers of recent versions and other tools that are writing. Log entries of that
/// age go too, if they hold statistics of a column that has become sensitive.
pub async fn vacuum(
    table: &Table,
    retain: Option<Duration>,
    force: bool,
    options: &Options,
) -> Result<Vec<MaintenanceResult>> {
    options.stop.check_start()?;
    let (table, options) = (table.clone(), options.clone());
    off_runtime(async move || {
        let session = options.session()?;
        let place = session.storage.place(&table.location()?)?;
        let names = [table.name(), table.plan().table.quarantine().to_string()];
        let mut done = names.map(|name| MaintenanceResult::new(name, None, options.dry_run));
        let vacuum = Vacuum { table, session, place, retain, force };
        let folder = &vacuum.place.folder;
        let vacuumed = async {
            retry_conflicts(folder, async || Ok(vacuum.attempt(&mut done).await?.then_some(()))).await?;
            vacuum.clear_sensitive(&mut done[0]).await
        };
        vacuumed.await.map_err(|error| partly(error, &done))?;
        let [target, held] = done;
        let has_quarantine = held.version.is_some() || !held.files_removed.is_empty();
        Ok([target].into_iter().chain(has_quarantine.then_some(held)).collect())
    })
    .await
}

fn partly(error: Error, done: &[MaintenanceResult]) -> Error {
    match done.iter().map(|upkeep| upkeep.files_removed.len()).sum::<usize>() {
        count if count == 0 || done[0].dry_run => error,
        count => error.after(format!("unneeded files that were deleted before this: {count}")),
    }
}

struct Vacuum {
    table: Table,
    session: Session,
    place: TableStore,
    retain: Option<Duration>,
    force: bool,
}

impl Vacuum {
    /// False if another writer came first.
    async fn attempt(&self, done: &mut [MaintenanceResult; 2]) -> Result<bool> {
        self.session.config.stop.check()?;
        let stored = run_log::open_table(&self.place).await?;
        let version = stored.as_ref().map(Snapshot::version);
        let folders = match self.survey(stored).await {
            Err(error) if is_overtaken(&self.place, version, &error).await => return Ok(false),
            folders => folders?,
        };
        // These go first, to make room on a full disk for the commits below.
        for (folder, upkeep) in folders.iter().zip(done.iter_mut()) {
            upkeep.version = folder.stored.as_ref().map(Snapshot::version);
            self.delete(&folder.place, &folder.litter, upkeep).await?;
        }
        // Without a table there is no commit that could stop a first run, so what that staged must stay.
        if folders[0].stored.is_none() {
            return Ok(true);
        }
        // A run stages files in both folders, and commits first to the table.
        let is_due = [folders.iter().any(|folder| !folder.staged.is_empty()), !folders[1].staged.is_empty()];
        for ((folder, upkeep), is_due) in folders.iter().zip(done.iter_mut()).zip(is_due) {
            if let Some(stored) = folder.stored.as_ref().filter(|_| is_due && !self.session.config.dry_run) {
                let CommitResult::Committed(version) = self.fence(stored).await? else { return Ok(false) };
                upkeep.version = Some(version);
            }
            self.delete(&folder.place, &folder.staged, upkeep).await?;
        }
        Ok(true)
    }

    /// The table's folder, and its quarantine's.
    async fn survey(&self, stored: Option<Snapshot>) -> Result<[Folder; 2]> {
        let own = stored.as_ref().map_or(DEFAULT_RETENTION, Snapshot::retention);
        let cutoff = cutoff(own, self.retain, self.force)?;
        let mut records = Vec::new();
        if let Some(stored) = &stored {
            stored.definition()?;
            records = run_log::chain(stored, |_| false).await?;
        }
        let held = self.place.quarantine()?;
        if let Some((head, stored)) = records.first().zip(stored.as_ref()) {
            let resources = self.session.resources()?;
            quarantine::catch_up(
                &self.place,
                stored.version(),
                &self.table.plan().table.name,
                head,
                &resources,
            )
            .await?;
        }
        let quarantined = quarantine::open(&held).await?;
        let keeps_all_traces = self.table.plan().source.ranks_files()
            || quarantined.as_ref().is_some_and(quarantine::may_have_open_rows);
        let in_use = records_in_use(&self.place, &records, cutoff, keeps_all_traces);
        let target = Folder::list(self.place.clone(), stored, in_use, cutoff).await?;
        let stored = quarantined.map(|view| view.stored);
        Ok([target, Folder::list(held, stored, HashSet::new(), cutoff).await?])
    }

    /// An empty commit. Whoever staged a file before it now loses its own commit, and starts again.
    async fn fence(&self, stored: &Snapshot) -> Result<CommitResult> {
        let millis = |span: Duration| i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        let operation = DeltaOperation::VacuumStart {
            retention_check_enabled: !self.force,
            specified_retention_millis: self.retain.map(millis),
            default_retention_millis: millis(stored.retention()),
        };
        stored.commit_maintenance(operation, Vec::new(), Vec::new()).await
    }

    /// Takes the values of columns that were marked later out of the run records and the log.
    async fn clear_sensitive(&self, upkeep: &mut MaintenanceResult) -> Result<()> {
        let mut columns = None;
        let attempt = async || loop {
            let Some(stored) = Snapshot::open(&self.place).await? else { return Ok(Some(())) };
            let columns = match &columns {
                Some(columns) => columns,
                None => columns.insert(self.scrub_records(&stored).await?),
            };
            match columns.purge(&stored, cutoff(stored.retention(), self.retain, self.force)?).await? {
                Purge::Idle => return Ok(Some(())),
                Purge::Again(CommitResult::Conflict) => return Ok(None),
                Purge::Again(CommitResult::Committed(version)) => {
                    upkeep.status = Status::Applied;
                    upkeep.version =
                        Some(version).filter(|_| !self.session.config.dry_run).or(upkeep.version);
                }
                Purge::Delete { files, .. } => {
                    return self.delete(&self.place, &files, upkeep).await.map(Some);
                }
            }
        };
        retry_conflicts(&self.place.folder, attempt).await
    }

    async fn scrub_records(&self, stored: &Snapshot) -> Result<SensitiveColumns> {
        let table =
            self.table.inheriting(&marks_in_lake(&self.table, Some(stored), &self.session.storage).await?);
        let renames = match table.plan().has_sensitive() {
            true => Renames::of(&run_log::chain(stored, |_| false).await?),
            false => Renames::default(),
        };
        // A damaged record is outside the chain, and `history` tells of it.
        scrub(&self.place, &Concealment::of(table.plan(), &renames)).await?;
        Ok(SensitiveColumns::of(table.plan(), &renames))
    }

    async fn delete(
        &self,
        place: &TableStore,
        objects: &[ObjectMeta],
        upkeep: &mut MaintenanceResult,
    ) -> Result<()> {
        let deletes = objects.iter().map(async |object| (object, place.delete(&object.location).await));
        let mut deletes =
            futures::stream::iter(deletes).buffered(if place.is_remote() { REQUESTS } else { 1 });
        while let Some((object, deleted)) = deletes.next().await {
            deleted?;
            upkeep.remove(object.location.to_string(), object.size);
            self.session.config.stop.check()?;
        }
        upkeep.files_removed.sort();
        Ok(())
    }
}

fn cutoff(own: Duration, retain: Option<Duration>, force: bool) -> Result<DateTime<Utc>> {
    let retain = retain.unwrap_or(own);
    if retain < own && !force {
        let message = format!(
            "the table keeps removed files for {} hours, and a shorter time is not safe",
            own.as_secs_f64() / 3600.0
        );
        let help = "make sure that no run or reader is under way and add `--force`, or set `delta.deletedFileRetentionDuration`";
        return Err(Error::usage(Diagnostic::error(Code::ShortRetention, message).with_help(help)));
    }
    let retain = TimeDelta::from_std(retain).ok();
    Ok(retain.and_then(|retain| Utc::now().checked_sub_signed(retain)).unwrap_or(DateTime::<Utc>::MIN_UTC))
}

/// Every record that landed, the tombstones and held keys in force at any time since the cutoff, and the
/// traces of the runs since then. A replay or a late file may need older ones, so `keeps_all_traces` for them.
fn records_in_use(
    place: &TableStore,
    records: &[RunRecord],
    cutoff: DateTime<Utc>,
    keeps_all_traces: bool,
) -> HashSet<Path> {
    let recent = records.iter().take_while(|record| record.summary.started >= cutoff).count();
    let tombstones = records.iter().take(recent + 1).flat_map(|record| {
        record
            .state
            .tombstones
            .iter()
            .chain(record.state.watermark.iter().flat_map(|watermark| &watermark.held))
    });
    let index = KeyLog::new(place, records);
    let traces =
        (0..if keeps_all_traces { records.len() } else { recent }).flat_map(|run| index.files_of(run));
    records
        .iter()
        .map(|record| run_log::record_path(&record.id))
        .chain(tombstones.map(String::as_str).chain(traces).map(Path::from))
        .collect()
}

/// What one table's folder holds that is not needed.
struct Folder {
    place: TableStore,
    stored: Option<Snapshot>,
    /// Files that have left the table, or are too old for any run to be under way with them.
    litter: Vec<ObjectMeta>,
    /// Files that a run may yet commit.
    staged: Vec<ObjectMeta>,
}

impl Folder {
    async fn list(
        place: TableStore,
        stored: Option<Snapshot>,
        in_use: HashSet<Path>,
        cutoff: DateTime<Utc>,
    ) -> Result<Self> {
        let mut objects = place.objects().await?;
        let (mut keeps_vectors, mut logged, mut left) = (false, Vec::new(), HashSet::new());
        if let Some(stored) = &stored {
            let removed = stored.removed_since(cutoff).await?;
            // The log does not tell us which deletion vectors removed files had.
            keeps_vectors = !removed.is_empty();
            logged.extend(removed.into_iter().chain(stored.paths_in_use()?));
            left.extend(stored.removed().await?);
        }
        let references = References::new(&place, &logged, &objects);
        let nested: Vec<_> = nested_tables(&objects).collect();
        objects.retain(|object| {
            object.last_modified < cutoff
                && !in_use.contains(&object.location)
                && is_table_file(object.location.as_ref(), stored.is_some(), keeps_vectors)
                && !nested.iter().any(|table| object.location.prefix_matches(table))
                && !references.may_name(&object.location)
        });
        let abandoned = Utc::now() - DEFAULT_RETENTION;
        let (litter, staged) = objects
            .into_iter()
            .partition(|object| left.contains(&object.location) || object.last_modified < abandoned);
        Ok(Self { place, stored, litter, staged })
    }
}

/// Only what a Delta writer or a run could have made. In a folder with no table, only what a run could have.
pub(crate) fn is_table_file(path: &str, has_table: bool, keeps_vectors: bool) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_hidden =
        |part: &str| part.starts_with(['_', '.']) && !part.contains('=') && part != "_change_data";
    match folder.strip_prefix(run_log::FOLDER) {
        _ if name.starts_with('.') => name.ends_with(".tmp"),
        Some("/runs" | "/tombstones" | "/traces" | "/held") => true,
        _ if path.split('/').any(is_hidden) => false,
        _ if !has_table => ingestia_table::writer::is_ours(name),
        _ => name.ends_with(".parquet") || (name.starts_with("deletion_vector") && !keeps_vectors),
    }
}
