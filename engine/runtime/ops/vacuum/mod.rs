//! `vacuum`: deletes the files that no version within the retention period needs, and the files that crashed runs left.
//!
//! Each attempt lists the unneeded files of the table and of its quarantine, as a [`Folder`] each. Files that a run may
//! still commit are deleted only after an empty commit, which makes that run retry. `statistics` then removes the
//! values of sensitive columns from the Delta log.

mod statistics;

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use deltalake::protocol::DeltaOperation;
use futures::StreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::maintenance::MaintenanceResult;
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
use ingestia_table::key_index;
use ingestia_table::run_log::{self, Concealment, Renames, RunRecord, scrub};
use object_store::ObjectMeta;
use object_store::path::Path;

use self::statistics::SensitiveColumns;
use crate::options::Options;

/// Delta's default retention. It also applies to a folder without a table.
const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Deletes unneeded files older than `retain`, of a table and then of its quarantine table.
///
/// The default is the table's `delta.deletedFileRetentionDuration`, or 7 days. A shorter time needs `force`, since it
/// can break readers of recent versions and other tools that are writing. Log entries of that age are deleted too, if
/// they hold statistics of a column that has become sensitive.
///
/// # Errors
///
/// Fails if `retain` is too short without `force`, if storage fails, if commits keep conflicting, or if the call is
/// cancelled. The error reports how many files were already deleted.
pub async fn vacuum(
    table: &Table,
    retain: Option<Duration>,
    force: bool,
    options: &Options,
) -> Result<Vec<MaintenanceResult>> {
    options.stop.check_start()?;
    let table = table.clone();
    let options = options.clone();
    off_runtime(async move || {
        let session = options.session()?;
        let store = session.storage.table_store(&table.location()?)?;
        let names = [table.name(), table.plan().table.quarantine().to_string()];
        let mut results = names.map(|name| MaintenanceResult::new(name, None, options.dry_run));
        let vacuum = Vacuum { table, session, store, retain, force };
        let folder = &vacuum.store.folder;
        let vacuumed = async {
            retry_conflicts(folder, async || Ok(vacuum.attempt(&mut results).await?.then_some(()))).await?;
            vacuum.clear_sensitive(&mut results[0]).await
        };
        vacuumed.await.map_err(|error| with_progress(error, &results))?;
        let [target, quarantine] = results;
        let has_quarantine = quarantine.version.is_some() || !quarantine.files_removed.is_empty();
        Ok([target].into_iter().chain(has_quarantine.then_some(quarantine)).collect())
    })
    .await
}

/// Adds to an error the number of files that were deleted before it.
fn with_progress(error: Error, results: &[MaintenanceResult]) -> Error {
    match results.iter().map(|result| result.files_removed.len()).sum::<usize>() {
        count if count == 0 || results[0].dry_run => error,
        count => error.after(format!("unneeded files that were deleted before this: {count}")),
    }
}

struct Vacuum {
    table: Table,
    session: Session,
    store: TableStore,
    retain: Option<Duration>,
    force: bool,
}

impl Vacuum {
    /// Returns false if another writer committed first.
    async fn attempt(&self, results: &mut [MaintenanceResult; 2]) -> Result<bool> {
        self.session.config.stop.check()?;
        let stored = run_log::open_table(&self.store).await?;
        let version = stored.as_ref().map(Snapshot::version);
        let folders = match self.survey(stored).await {
            Err(error) if is_overtaken(&self.store, version, &error).await => return Ok(false),
            folders => folders?,
        };
        // Obsolete files are deleted first, to make room on a full disk for the commits below.
        for (folder, result) in folders.iter().zip(results.iter_mut()) {
            result.version = folder.stored.as_ref().map(Snapshot::version);
            self.delete(&folder.store, &folder.obsolete, result).await?;
        }
        // Without a table, no commit can fence off a first run, so its staged files must stay.
        if folders[0].stored.is_none() {
            return Ok(true);
        }
        // A run stages files in both folders, and commits first to the table.
        let is_due = [folders.iter().any(|folder| !folder.staged.is_empty()), !folders[1].staged.is_empty()];
        for ((folder, result), is_due) in folders.iter().zip(results.iter_mut()).zip(is_due) {
            if let Some(stored) = folder.stored.as_ref().filter(|_| is_due && !self.session.config.dry_run) {
                let CommitResult::Committed(version) = self.fence(stored).await? else { return Ok(false) };
                result.version = Some(version);
            }
            self.delete(&folder.store, &folder.staged, result).await?;
        }
        Ok(true)
    }

    /// Lists the unneeded files of the table and of its quarantine.
    async fn survey(&self, stored: Option<Snapshot>) -> Result<[Folder; 2]> {
        let own = stored.as_ref().map_or(DEFAULT_RETENTION, Snapshot::retention);
        let cutoff = cutoff(own, self.retain, self.force)?;
        let mut records = Vec::new();
        if let Some(stored) = &stored {
            stored.writable_metadata()?;
            records = run_log::chain(stored, |_| false).await?;
        }
        let quarantine = self.store.quarantine()?;
        if let Some((head, stored)) = records.first().zip(stored.as_ref()) {
            let resources = self.session.resources()?;
            quarantine::catch_up(
                &self.store,
                stored.version(),
                &self.table.plan().table.name,
                head,
                &resources,
            )
            .await?;
        }
        let quarantined = quarantine::open(&quarantine).await?;
        let keeps_all_key_logs = self.table.plan().source.ranks_files()
            || quarantined.as_ref().is_some_and(quarantine::may_have_open_rows);
        let in_use = records_in_use(&self.store, &records, cutoff, keeps_all_key_logs);
        let target = Folder::list(self.store.clone(), stored, in_use, cutoff).await?;
        let stored = quarantined.map(|reader| reader.snapshot);
        Ok([target, Folder::list(quarantine, stored, HashSet::new(), cutoff).await?])
    }

    /// Makes an empty commit. A run that staged files before it then conflicts, and retries.
    async fn fence(&self, stored: &Snapshot) -> Result<CommitResult> {
        let millis = |span: Duration| i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        let operation = DeltaOperation::VacuumStart {
            retention_check_enabled: !self.force,
            specified_retention_millis: self.retain.map(millis),
            default_retention_millis: millis(stored.retention()),
        };
        stored.commit_maintenance(operation, Vec::new(), Vec::new()).await
    }

    /// Removes from the run records and the Delta log the values of columns that were marked sensitive later.
    async fn clear_sensitive(&self, result: &mut MaintenanceResult) -> Result<()> {
        let mut columns = None;
        let attempt = async || loop {
            let Some(stored) = Snapshot::open(&self.store).await? else { return Ok(Some(())) };
            let columns = match &columns {
                Some(columns) => columns,
                None => columns.insert(self.scrub_records(&stored).await?),
            };
            match columns.purge(&stored, cutoff(stored.retention(), self.retain, self.force)?).await? {
                Purge::Idle => return Ok(Some(())),
                Purge::Again(CommitResult::Conflict) => return Ok(None),
                Purge::Again(CommitResult::Committed(version)) => {
                    result.status = Status::Applied;
                    result.version =
                        Some(version).filter(|_| !self.session.config.dry_run).or(result.version);
                }
                Purge::Delete { files, .. } => {
                    return self.delete(&self.store, &files, result).await.map(Some);
                }
            }
        };
        retry_conflicts(&self.store.folder, attempt).await
    }

    async fn scrub_records(&self, stored: &Snapshot) -> Result<SensitiveColumns> {
        let table =
            self.table.inheriting(&marks_in_lake(&self.table, Some(stored), &self.session.storage).await?);
        let renames = if table.plan().has_sensitive() {
            Renames::of(&run_log::chain(stored, |_| false).await?)
        } else {
            Renames::default()
        };
        // A damaged record is ignored here: it is outside the chain, and `history` reports it.
        scrub(&self.store, &Concealment::of(table.plan(), &renames)).await?;
        Ok(SensitiveColumns::of(table.plan(), &renames))
    }

    async fn delete(
        &self,
        store: &TableStore,
        objects: &[ObjectMeta],
        result: &mut MaintenanceResult,
    ) -> Result<()> {
        let deletes = objects.iter().map(async |object| (object, store.delete(&object.location).await));
        let mut deletes =
            futures::stream::iter(deletes).buffered(if store.is_remote() { REQUESTS } else { 1 });
        while let Some((object, deleted)) = deletes.next().await {
            deleted?;
            result.remove(object.location.to_string(), object.size);
            self.session.config.stop.check()?;
        }
        result.files_removed.sort();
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

/// Returns the metadata files to keep: every committed run record, the tombstones and withheld keys in effect at any
/// time since `cutoff`, and the key logs of the runs since then. `keeps_all_key_logs` keeps older key logs too, which a
/// replay or a late file may need.
fn records_in_use(
    store: &TableStore,
    records: &[RunRecord],
    cutoff: DateTime<Utc>,
    keeps_all_key_logs: bool,
) -> HashSet<Path> {
    let recent = records.iter().take_while(|record| record.summary.started >= cutoff).count();
    let tombstones = records.iter().take(recent + 1).flat_map(|record| {
        record
            .state
            .tombstones
            .iter()
            .chain(record.state.watermark.iter().flat_map(|watermark| &watermark.held))
    });
    let index = KeyLog::new(store, records);
    let key_logs =
        (0..if keeps_all_key_logs { records.len() } else { recent }).flat_map(|run| index.files_of(run));
    records
        .iter()
        .map(|record| run_log::record_path(&record.id))
        .chain(tombstones.map(String::as_str).chain(key_logs).map(Path::from))
        .collect()
}

/// The unneeded files in one table's folder.
struct Folder {
    store: TableStore,
    stored: Option<Snapshot>,
    /// Files that were removed from the table, or are too old to belong to a run in progress.
    obsolete: Vec<ObjectMeta>,
    /// Files that a run may yet commit.
    staged: Vec<ObjectMeta>,
}

impl Folder {
    async fn list(
        store: TableStore,
        stored: Option<Snapshot>,
        in_use: HashSet<Path>,
        cutoff: DateTime<Utc>,
    ) -> Result<Self> {
        let mut objects = store.objects().await?;
        let mut keeps_vectors = false;
        let mut logged = Vec::new();
        let mut left = HashSet::new();
        if let Some(stored) = &stored {
            let removed = stored.removed_since(cutoff).await?;
            let has_vectors = objects.iter().any(|object| object.location.extension() == Some("bin"));
            if has_vectors && !removed.is_empty() {
                let vectors = stored.vectors_removed_since(cutoff).await?;
                keeps_vectors = vectors.is_none();
                logged.extend(vectors.into_iter().flatten());
            }
            logged.extend(removed.into_iter().chain(stored.paths_in_use()?));
            left.extend(stored.removed().await?);
        }
        let indexes = stored
            .as_ref()
            .map(|stored| key_index::obsolete(stored, &objects))
            .transpose()?
            .unwrap_or_default();
        let references = References::new(&store, &logged, &objects);
        let nested: Vec<_> = nested_tables(&objects).collect();
        objects.retain(|object| {
            object.last_modified < cutoff
                && !in_use.contains(&object.location)
                && is_table_file(object.location.as_ref(), stored.is_some(), keeps_vectors)
                && !nested.iter().any(|table| object.location.prefix_matches(table))
                && !references.may_name(&object.location)
        });
        let abandoned = Utc::now() - DEFAULT_RETENTION;
        let (mut obsolete, staged): (Vec<_>, _) = objects
            .into_iter()
            .partition(|object| left.contains(&object.location) || object.last_modified < abandoned);
        obsolete.extend(indexes);
        Ok(Self { store, stored, obsolete, staged })
    }
}

/// Whether a Delta writer or a run could have written this file. In a folder without a table, only a run's files count.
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
