//! The serialized description of a job that the driver sends to the executors. It contains no rows and no credentials.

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
use ingestia_table::delta::{Snapshot, Storage, TableVersion};
use ingestia_table::run_log::{self, LoadOrder};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::variables::AllowedVariables;

/// One Ballista job: the load, and the part of the source that each task reads.
#[derive(Serialize)]
pub(super) struct JobSpec<'a> {
    pub load: &'a LoadSpec,
    /// The splits of each task. In a survey, they name the files to survey.
    pub task_splits: Vec<ScanSplits>,
    pub survey_options: SurveyOptions,
}

/// Settings of the two preparatory steps, preflight and survey.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SurveyOptions {
    pub split_interval_bytes: u64,
    /// The minimum duration of a preflight task, so that no executor returns for a second task before every executor
    /// has asked for one.
    pub min_duration: Duration,
}

/// A [`JobSpec`] as an executor deserializes it.
#[derive(Deserialize)]
pub(super) struct OwnedJobSpec {
    pub load: LoadSpec,
    pub task_splits: Vec<ScanSplits>,
    pub survey_options: SurveyOptions,
}

/// Everything that an executor needs to rebuild the driver's [`LoadContext`].
#[derive(Serialize, Deserialize)]
pub(super) struct LoadSpec {
    /// The id of this attempt at the run.
    pub id: String,
    run_id: String,
    clock: DateTime<Utc>,
    table: TableSpec,
    /// The target table and the tables that the load reads, each with the version that the driver saw.
    tables: Vec<(TableRef, LocationSpec, TableVersion)>,
    pub inputs: Vec<InputSpec>,
    buckets: BucketTable,
    rebuilding: bool,
    /// Empty unless some input has a rank.
    load_order: LoadOrder,
    /// The batch ids of the loaded files whose rows are replaced.
    replaced: Vec<String>,
    /// The name of each `secret()`, with two bytes of the hash of its value. That is enough to detect a different
    /// value, and too little to recover the value.
    secrets: Vec<(String, u16)>,
    pub dry_run: bool,
    pub logs_violations: bool,
}

/// The serializable form of an [`Input`].
#[derive(Serialize, Deserialize)]
pub(super) struct InputSpec {
    path: String,
    /// `None` for rows from the lake or a database, which the executor lists itself.
    pub file: Option<FileSpec>,
    edition: Option<String>,
    batch_id: String,
    upstream_batches: Vec<String>,
    withdrawn: bool,
    rank: Option<u32>,
    role: InputRole,
}

impl LoadSpec {
    /// Describes a load for the executors. Fails if a cluster cannot run the load.
    pub async fn of(
        table_state: &TableState,
        load: &LoadContext,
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
        let inputs: Vec<_> = load.inputs.iter().map(input).collect::<Result<_>>()?;
        let own = table_state.stored.as_ref().map(|reader| reader.snapshot.id_and_version());
        let mut tables = vec![(load.table.plan.table.clone(), buckets.send(&load.table.store.folder)?, own)];
        for (table, folder) in
            other_tables(table_state, load, inputs.iter().any(|input| input.file.is_none())).await?
        {
            tables.push((
                table.clone(),
                buckets.send(&folder)?,
                version_of(table_state, &table, &folder, config.dry_run).await?,
            ));
        }
        let checksum = |name: String| Ok((name.clone(), secret_checksum(&name)?));
        Ok(Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            run_id: load.run.id.clone(),
            clock: load.run.environment.now,
            table: TableSpec::of(&table_state.table)?,
            rebuilding: load.table.rebuilding,
            load_order: if load.inputs.iter().any(|input| input.rank.is_some()) {
                LoadOrder::clone(&load.load_order)
            } else {
                LoadOrder::default()
            },
            replaced: replaced.to_vec(),
            secrets: Plan::clone(&load.table.plan)
                .forgo_secrets()
                .into_iter()
                .map(checksum)
                .collect::<Result<_>>()?,
            dry_run: config.dry_run,
            logs_violations: config.violations.is_some(),
            tables,
            inputs,
            buckets,
        })
    }

    /// The path of a token file that exists in the table's folder for the duration of the attempt. An executor that
    /// finds the token sees the same lake as the driver. A dry run has no token.
    pub fn token(&self) -> Option<Path> {
        (!self.dry_run).then(|| Path::from(format!("{}/.{}.tmp", run_log::FOLDER, self.id)))
    }

    /// Opens the table and builds the load context on an executor, at the table versions that the driver saw.
    pub async fn open(
        &self,
        session: &Session,
        allowed: &AllowedVariables,
    ) -> Result<(TableState, LoadContext)> {
        let config = &session.config;
        let resources = session.resources()?;
        allowed.check(self.buckets.variables())?;
        let mut folders = BTreeMap::new();
        let mut versions = BTreeMap::new();
        for (table, folder, seen) in &self.tables {
            let folder = self.buckets.find(folder)?;
            folders.insert(table.clone(), folder.clone());
            versions.insert(folder, seen.clone());
        }
        let table = self.table.table(folders)?;
        let storage = session.storage.clone().pinned(versions);
        allowed.check_table(&table)?;
        self.check_secrets(allowed)?;
        let store = storage.table_store(&table.location()?)?;
        if let Some(token) = self.token() {
            match store.object_store.get(&token).await {
                Err(object_store::Error::NotFound { .. }) => {
                    return Err(Error::not_shared(format!(
                        "{} is not the folder that `apply` has",
                        store.folder
                    )));
                }
                found => drop(found?),
            }
        }
        let table_state = if self.rebuilding {
            TableState::to_rebuild(&table, &storage).await?
        } else {
            TableState::open(&table, &storage).await?
        };
        // Rows that are left out of an input which the driver takes for whole would count as deleted.
        let may_skip_unchanged = self.inputs.iter().all(|input| input.role.is_partial);
        let config = ExecConfig { as_of: Some(self.clock), may_skip_unchanged, ..config.clone() };
        let inputs = self.find_inputs(&table_state, &config).await?;
        let run = RunContext::new(self.run_id.clone(), self.clock, resources);
        let parents = table_state.parents().await?;
        let load =
            table_state.load_context(run, inputs, &self.replaced, self.load_order.clone(), parents).await?;
        Ok((table_state, load))
    }

    fn check_secrets(&self, allowed: &AllowedVariables) -> Result<()> {
        allowed.check(self.secrets.iter().map(|(name, _)| name))?;
        for (name, checksum) in &self.secrets {
            if secret_checksum(name)? != *checksum {
                let diagnostic = Diagnostic::error(
                    Code::OtherSecret,
                    format!("the secret `{name}` has another value than `apply` has"),
                );
                return Err(Error::usage(
                    diagnostic.with_help(format!("set {name} alike for `apply` and every executor")),
                ));
            }
        }
        Ok(())
    }

    async fn find_inputs(&self, table_state: &TableState, config: &ExecConfig) -> Result<Vec<Input>> {
        let mut listed = HashMap::new();
        if self.inputs.iter().any(|input| input.file.is_none()) {
            let all = source_of(table_state.plan(), config).list(table_state, config).await?;
            listed.extend(all.inputs.into_iter().map(|input| (input.path.clone(), input)));
        }
        let find = |spec: &InputSpec| {
            // Every database extraction has its own edition, so editions cannot be compared there.
            let is_same_input = |found: &Input| {
                found.edition == spec.edition || found.file.batch_source::<Extraction>().is_some()
            };
            let file = match &spec.file {
                Some(file) => file.find(&self.buckets)?.until(&config.stop),
                None => listed.remove(&spec.path).filter(is_same_input).map(|found| found.file).ok_or_else(
                    || {
                        let diagnostic = Diagnostic::error(
                            Code::OtherSource,
                            format!("the source is not {}, as `apply` saw it", spec.path),
                        );
                        Error::environment(diagnostic.with_help(
                            "run again; for a database, set the variables of its URL alike everywhere",
                        ))
                    },
                )?,
            };
            Ok(Input {
                edition: spec.edition.clone(),
                batch_id: spec.batch_id.clone(),
                upstream_batches: spec.upstream_batches.clone(),
                withdrawn: spec.withdrawn,
                rank: spec.rank,
                role: spec.role.clone(),
                ..Input::of_file(file)
            })
        };
        self.inputs.iter().map(find).collect()
    }
}

fn secret_checksum(name: &str) -> Result<u16> {
    Ok(xxh3_64(secret(name)?.as_bytes()) as u16)
}

/// Returns the folders of the other tables that a load reads.
async fn other_tables(
    table_state: &TableState,
    load: &LoadContext,
    reads_own_source: bool,
) -> Result<BTreeMap<TableRef, Location>> {
    let mut folders: BTreeMap<_, _> =
        load.parents.iter().map(|(table, parent)| (table.clone(), parent.store.folder.clone())).collect();
    let source = &load.table.plan.source;
    if let Some(table) = source.table.as_ref().filter(|_| reads_own_source) {
        folders.insert(table.clone(), table_state.table.locate(table)?);
    }
    if let Some(query) = source.query.as_ref().filter(|_| reads_own_source) {
        let is_named = |table: &TableRef| {
            query.tables.iter().any(|named| named.matches(table) || named.matches(&table.quarantine()))
        };
        folders.extend(
            source::tables_of(table_state, query).await?.into_iter().filter(|(table, _)| is_named(table)),
        );
    }
    folders.remove(&load.table.plan.table);
    Ok(folders)
}

/// Returns the version of another table that the run reads. Fails if that version exists only in a dry run's memory.
async fn version_of(
    table_state: &TableState,
    table: &TableRef,
    folder: &Location,
    dry_run: bool,
) -> Result<TableVersion> {
    let latest = async |storage: &Storage| {
        Result::<_>::Ok(
            Snapshot::open(&storage.table_store(folder)?).await?.as_ref().map(Snapshot::id_and_version),
        )
    };
    let seen = match table_state.storage.recorded_version(folder) {
        Some(seen) => seen,
        None => latest(&table_state.storage).await?,
    };
    let version = |seen: &TableVersion| seen.as_ref().map(|(_, version)| *version);
    if dry_run && version(&seen) > version(&latest(&Storage::real()).await?) {
        let message = format!("a dry run on a cluster cannot read {table}, which it would change");
        let help = "apply that table first, or make the dry run on this machine with --local";
        return Err(Error::usage(Diagnostic::error(Code::NotOnCluster, message).with_help(help)));
    }
    Ok(seen)
}
