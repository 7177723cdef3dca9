//! A job as the executors are told of it. It holds no row and no credential.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::{DateTime, Utc};
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, TableRef};
use ingestia_eval::secret;
use ingestia_pipeline::context::{Input, InputRole, LoadContext, RunContext};
use ingestia_pipeline::session::Session;
use ingestia_pipeline::source::{self, source_of};
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::TableSpec;
use ingestia_sources::database::Extraction;
use ingestia_sources::files::FileSpec;
use ingestia_sources::scan::ScanSplits;
use ingestia_storage::location::{BucketTable, Location, LocationSpec};
use ingestia_table::delta::{Seen, Snapshot, Storage};
use ingestia_table::run_log::{self, LoadOrder};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::variables::AllowedVariables;

#[derive(Serialize)]
pub(super) struct JobSpec<'a> {
    pub job: &'a LoadSpec,
    /// For each share. A survey's are the files to be surveyed.
    pub task_splits: Vec<ScanSplits>,
    pub surveying: SurveyOptions,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SurveyOptions {
    pub bytes_between_marks: u64,
    /// The least that a task takes, so that no executor is back for another before all have asked for one.
    pub hold: Duration,
}

/// An [`JobSpec`] as it is read.
#[derive(Deserialize)]
pub(super) struct ReceivedJob {
    pub job: LoadSpec,
    pub task_splits: Vec<ScanSplits>,
    pub surveying: SurveyOptions,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LoadSpec {
    /// Of this attempt at the run.
    pub id: String,
    run_id: String,
    clock: DateTime<Utc>,
    table: TableSpec,
    /// Its own and those that it reads, each as the driver saw it.
    tables: Vec<(TableRef, LocationSpec, Seen)>,
    pub inputs: Vec<InputSpec>,
    buckets: BucketTable,
    rebuilding: bool,
    /// Empty unless some input has a rank.
    load_order: LoadOrder,
    /// The batches whose rows give way.
    replaced: Vec<String>,
    /// Each name in a `secret()`, with two bytes of its value's hash: enough to notice another value, and too
    /// few to find it.
    secrets: Vec<(String, u16)>,
    pub dry_run: bool,
    pub logs_violations: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct InputSpec {
    path: String,
    /// None for rows from the lake or a database, which an executor asks for itself.
    pub file: Option<FileSpec>,
    edition: Option<String>,
    batch_id: String,
    upstream_batches: Vec<String>,
    withdrawn: bool,
    rank: Option<u32>,
    role: InputRole,
}

impl LoadSpec {
    /// Refuses what a cluster cannot run.
    pub async fn of(
        opened: &TableState,
        job: &LoadContext,
        replaced: &[String],
        config: &ExecConfig,
    ) -> Result<Self> {
        let mut buckets = BucketTable::default();
        let input = |input: &Input| {
            Ok(InputSpec {
                path: input.path.clone(),
                file: input.edition.is_none().then(|| FileSpec::of(&input.file, &mut buckets)).transpose()?,
                edition: input.edition.clone(),
                batch_id: input.batch_id.clone(),
                withdrawn: input.withdrawn,
                upstream_batches: input.upstream_batches.clone(),
                rank: input.rank,
                role: input.role.clone(),
            })
        };
        let inputs: Vec<_> = job.inputs.iter().map(input).collect::<Result<_>>()?;
        let own = opened.stored.as_ref().map(|view| view.stored.seen());
        let mut tables = vec![(job.table.plan.table.clone(), buckets.send(&job.table.place.folder)?, own)];
        for (table, folder) in others(opened, job, inputs.iter().any(|input| input.file.is_none())).await? {
            tables.push((
                table.clone(),
                buckets.send(&folder)?,
                seen(opened, &table, &folder, config.dry_run).await?,
            ));
        }
        let mark = |name: String| Ok((name.clone(), mark_of_secret(&name)?));
        Ok(Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            run_id: job.run.id.clone(),
            clock: job.run.environment.now,
            table: TableSpec::of(&opened.table)?,
            rebuilding: job.table.rebuilding,
            load_order: if job.inputs.iter().any(|input| input.rank.is_some()) {
                LoadOrder::clone(&job.load_order)
            } else {
                LoadOrder::default()
            },
            replaced: replaced.to_vec(),
            secrets: Plan::clone(&job.table.plan)
                .forgo_secrets()
                .into_iter()
                .map(mark)
                .collect::<Result<_>>()?,
            dry_run: config.dry_run,
            logs_violations: config.violations.is_some(),
            tables,
            inputs,
            buckets,
        })
    }

    /// A file in the table's folder while the attempt lasts. Whoever finds it has the driver's lake.
    pub fn token(&self) -> Option<Path> {
        (!self.dry_run).then(|| Path::from(format!("{}/.{}.tmp", run_log::FOLDER, self.id)))
    }

    /// The table and the context, as the driver has them.
    pub async fn open(
        &self,
        session: &Session,
        allowed: &AllowedVariables,
    ) -> Result<(TableState, LoadContext)> {
        let (config, resources) = (&session.config, session.resources()?);
        allowed.admit(self.buckets.variables())?;
        let (mut folders, mut versions) = (BTreeMap::new(), BTreeMap::new());
        for (table, folder, seen) in &self.tables {
            let folder = self.buckets.find(folder)?;
            folders.insert(table.clone(), folder.clone());
            versions.insert(folder, seen.clone());
        }
        let (table, storage) = (self.table.table(folders)?, session.storage.clone().pinned(versions));
        allowed.admit_table(&table)?;
        self.check_secrets(allowed)?;
        let place = storage.place(&table.location()?)?;
        if let Some(token) = self.token() {
            match place.store.get(&token).await {
                Err(object_store::Error::NotFound { .. }) => {
                    return Err(Error::not_shared(format!(
                        "{} is not the folder that `apply` has",
                        place.folder
                    )));
                }
                found => drop(found?),
            }
        }
        let opened = match self.rebuilding {
            true => TableState::to_rebuild(&table, &storage).await?,
            false => TableState::open(&table, &storage).await?,
        };
        let inputs =
            self.find_inputs(&opened, &ExecConfig { as_of: Some(self.clock), ..config.clone() }).await?;
        let (run, parents) =
            (RunContext::new(self.run_id.clone(), self.clock, resources), opened.parents().await?);
        let job = opened.job(run, inputs, &self.replaced, self.load_order.clone(), parents).await?;
        Ok((opened, job))
    }

    fn check_secrets(&self, allowed: &AllowedVariables) -> Result<()> {
        allowed.admit(self.secrets.iter().map(|(name, _)| name))?;
        for (name, mark) in &self.secrets {
            if mark_of_secret(name)? != *mark {
                let fault = Diagnostic::error(
                    Code::OtherSecret,
                    format!("the secret `{name}` has another value than `apply` has"),
                );
                return Err(Error::usage(
                    fault.with_help(format!("set {name} alike for `apply` and every executor")),
                ));
            }
        }
        Ok(())
    }

    async fn find_inputs(&self, opened: &TableState, config: &ExecConfig) -> Result<Vec<Input>> {
        let mut listed = HashMap::new();
        if self.inputs.iter().any(|input| input.file.is_none()) {
            let all = source_of(opened.plan(), config).list(opened, config).await?;
            listed.extend(all.inputs.into_iter().map(|input| (input.path.clone(), input)));
        }
        let find = |sent: &InputSpec| {
            // Each extract has an edition of its own.
            let is_it = |found: &Input| {
                found.edition == sent.edition || found.file.batch_source::<Extraction>().is_some()
            };
            let file = match &sent.file {
                Some(file) => file.find(&self.buckets)?.until(&config.stop),
                None => listed.remove(&sent.path).filter(is_it).map(|found| found.file).ok_or_else(|| {
                    let fault = Diagnostic::error(
                        Code::OtherSource,
                        format!("the source is not {}, as `apply` saw it", sent.path),
                    );
                    Error::environment(fault.with_help(
                        "run again; for a database, set the variables of its URL alike everywhere",
                    ))
                })?,
            };
            Ok(Input {
                edition: sent.edition.clone(),
                batch_id: sent.batch_id.clone(),
                upstream_batches: sent.upstream_batches.clone(),
                withdrawn: sent.withdrawn,
                rank: sent.rank,
                role: sent.role.clone(),
                ..Input::of_file(file)
            })
        };
        self.inputs.iter().map(find).collect()
    }
}

fn mark_of_secret(name: &str) -> Result<u16> {
    Ok(xxh3_64(secret(name)?.as_bytes()) as u16)
}

/// The folders of the other tables that a job reads.
async fn others(
    opened: &TableState,
    job: &LoadContext,
    reads_own_source: bool,
) -> Result<BTreeMap<TableRef, Location>> {
    let mut folders: BTreeMap<_, _> =
        job.parents.iter().map(|(table, parent)| (table.clone(), parent.place.folder.clone())).collect();
    let source = &job.table.plan.source;
    if let Some(table) = source.table.as_ref().filter(|_| reads_own_source) {
        folders.insert(table.clone(), opened.table.locate(table)?);
    }
    if let Some(query) = source.query.as_ref().filter(|_| reads_own_source) {
        let is_named = |table: &TableRef| {
            query.tables.iter().any(|named| named.matches(table) || named.matches(&table.quarantine()))
        };
        folders
            .extend(source::tables_of(opened, query).await?.into_iter().filter(|(table, _)| is_named(table)));
    }
    folders.remove(&job.table.plan.table);
    Ok(folders)
}

/// The version of another table that the run has found.
async fn seen(opened: &TableState, table: &TableRef, folder: &Location, dry_run: bool) -> Result<Seen> {
    let latest = async |storage: &Storage| {
        Result::<_>::Ok(Snapshot::open(&storage.place(folder)?).await?.as_ref().map(Snapshot::seen))
    };
    let seen = match opened.storage.seen(folder) {
        Some(seen) => seen,
        None => latest(&opened.storage).await?,
    };
    let version = |seen: &Seen| seen.as_ref().map(|(_, version)| *version);
    if dry_run && version(&seen) > version(&latest(&Storage::real()).await?) {
        let message = format!("a dry run on a cluster cannot read {table}, which it would change");
        let help = "apply that table first, or make the dry run on this machine with --local";
        return Err(Error::usage(Diagnostic::error(Code::NotOnCluster, message).with_help(help)));
    }
    Ok(seen)
}
