//! Sources in the lake: another table, or a query over several. The downstream table ends up as if it had loaded them
//! from scratch.
//!
//! An append table is read one loaded file at a time, and a repair of such a file rebuilds a downstream table that
//! merges. Any other table or query is one input, and a downstream table that merges mirrors it. It is read whole,
//! unless `changed_rows` finds that its changed rows are enough.

mod audit;
mod changed_rows;
mod changes;
mod external_rows;
mod ordered;
mod parts;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::prelude::{DataFrame, ident};
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, Query, TableRef, Value, WriteMode};
use ingestia_sources::lake::LakeRows;
use ingestia_sources::reader::LINE_COLUMN;
use ingestia_sources::split::{Checksum, SourceFile};
use ingestia_sql::query::{self, PlannedQuery};
use ingestia_storage::location::Location;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{LoadedFile, RunLog};
use ingestia_table::schema::{BATCH_ID, SOURCE_FILE, SOURCE_LINE};
use xxhash_rust::xxh3::xxh3_64;

use self::ordered::{Lines, OrderedReader};
pub use self::parts::name;
use super::loaded::LoadedFiles;
use super::{Listing, Source};
use crate::context::{Input, Mirror};
use crate::table_state::TableState;

/// The file name under which a query's rows are loaded.
pub const QUERY: &str = "query";

/// A query of fewer rows than this gains nothing from more threads.
const LARGE_QUERY_ROWS: usize = 200_000;

pub(super) struct LakeTable<'a>(pub &'a TableRef);

pub(super) struct LakeQuery<'a>(pub &'a Query);

#[async_trait(?Send)]
impl Source for LakeTable<'_> {
    async fn list(&self, table_state: &TableState, config: &ExecConfig) -> Result<Listing> {
        of_table(table_state, self.0, config).await
    }
}

#[async_trait(?Send)]
impl Source for LakeQuery<'_> {
    async fn list(&self, table_state: &TableState, config: &ExecConfig) -> Result<Listing> {
        of_query(table_state, self.0, config).await
    }
}

/// Lists an append table as its loaded files, in load order. Any other table is one input that changes with the table's
/// version.
async fn of_table(table_state: &TableState, table: &TableRef, config: &ExecConfig) -> Result<Listing> {
    let plan = table_state.table.plan();
    let stored = table_state.other(table).await?;
    let run_log = RunLog::open(Some(&stored)).await?;
    let is_append = run_log.state().is_some_and(|state| state.declared.write_mode == WriteMode::Append);
    if is_append && stored.has_column(BATCH_ID) {
        return parts::list(table_state, table, &stored, &run_log, config).await;
    }
    if plan.write_mode == WriteMode::Append {
        let why = if is_append { "has no control columns" } else { "is not written by `append`" };
        let message =
            format!("{table} {why}, so its new rows cannot be distinguished from those already loaded");
        let help = "read it with the write mode overwrite, merge or scd2";
        return Err(Error::usage(Diagnostic::error(Code::NotInBatches, message).with_help(help)));
    }
    let mut is_partial = false;
    let rows = if stored.has_column(SOURCE_FILE)
        && stored.has_column(SOURCE_LINE)
        && stored.writable_metadata().is_ok()
    {
        let changed = changed_rows::filter(table_state, &stored, &run_log, config).await?;
        is_partial = changed.is_some();
        OrderedReader::new(&stored, plan, Lines::Own, config)?.rows(changed)
    } else {
        let rows = query::session(config)?.read_table(stored.provider().await?)?;
        let order = [SOURCE_FILE, SOURCE_LINE].into_iter().filter(|name| stored.has_column(name)).map(ident);
        let rows = match Vec::from_iter(order) {
            order if order.is_empty() => declared_columns(plan, rows)?,
            order => declared_columns(plan, rows.sort_by(order)?)?,
        };
        LakeRows::new(move || Ok(rows.clone()))
    };
    let (version, record) = changes::last_change(&stored).await?;
    let edition = format!("{} {version}", stored.id());
    let mut input = input(table.to_string(), edition, rows, config);
    input.file.stamp += &format!("{record};");
    input.role.is_partial = is_partial;
    // A merged table has already ordered its own files. An overwritten table may hold an old delivery.
    input.role.is_present_state = run_log.state().is_some_and(|state| state.declared.write_mode.upserts());
    let is_history = run_log.state().is_some_and(|state| state.declared.write_mode == WriteMode::Scd2);
    let mut listing = single_input_listing(table_state, input, &[stored], !plan.keeps_missing).await?;
    // The new versions of a key are not all that the source has of it.
    listing.inputs[0]
        .role
        .mirror
        .iter_mut()
        .for_each(|mirror| mirror.lacks_versions = is_partial && is_history);
    Ok(listing)
}

async fn of_query(table_state: &TableState, query: &Query, config: &ExecConfig) -> Result<Listing> {
    let tables = tables_of(table_state, query).await?;
    // On one partition, sums of floats and the order of rows do not depend on the number of threads.
    let config = ExecConfig { threads: Some(NonZeroUsize::MIN), ..config.clone() };
    let clock = config.as_of.unwrap_or_else(chrono::Utc::now);
    let in_dictionary = |error| table_state.table.blame_source(error);
    let planned = PlannedQuery::over(&table_state.storage, &tables, &query.sql, &config)
        .await
        .map_err(in_dictionary)?;
    let mut edition = format!("{:016x}", xxh3_64(query.sql.as_bytes()));
    let mut records = String::new();
    for (table, stored) in &planned.inputs {
        let Some(stored) = stored else {
            edition += &format!(" {table}  0");
            continue;
        };
        let (version, record) = changes::last_change(stored).await?;
        edition += &format!(" {table} {} {version}", stored.id());
        records += &format!("{record};");
    }
    let read: Vec<_> = planned.inputs.iter().filter_map(|(_, stored)| stored.clone()).collect();
    let (rows, reads_clock) = planned.at(clock).map_err(in_dictionary)?;
    if reads_clock {
        edition += &format!(" {clock}");
    }
    let is_large = read.iter().map(Snapshot::rows).sum::<Result<usize>>()? >= LARGE_QUERY_ROWS;
    let rows = if is_large { LakeRows::in_parts(rows) } else { LakeRows::new(move || Ok(rows.clone())) };
    let mut input = input(QUERY.to_owned(), edition, rows, &config);
    input.file.stamp += &records;
    input.role.is_present_state = true;
    // A query that reads the clock is a window on its tables, and rows that have left the window are not deleted.
    let plan = table_state.plan();
    single_input_listing(
        table_state,
        input,
        &read,
        plan.delete_missing || !(reads_clock || plan.keeps_missing),
    )
    .await
}

/// Builds the listing of one input that holds the whole result of reading `tables`.
async fn single_input_listing(
    table_state: &TableState,
    mut input: Input,
    tables: &[Snapshot],
    is_mirrored: bool,
) -> Result<Listing> {
    let suspect_runs = changes::runs_in_doubt(table_state, tables).await?;
    input.role.follows_repair = suspect_runs.is_some();
    if is_mirrored && table_state.plan().write_mode.upserts() {
        let has_history = table_state.plan().write_mode == WriteMode::Scd2 && !table_state.rebuilding;
        let runs_in_doubt = suspect_runs.clone().filter(|_| has_history).unwrap_or_default();
        input.role.mirror = Some(Mirror { runs_in_doubt, lacks_versions: false });
    }
    Ok(Listing { suspect_runs, ..Listing::new(table_state, vec![input]) })
}

/// Updates the checksums of a downstream table's loaded files after an erasure.
///
/// `erased` counts the erased rows by upstream `_batch_id`. Only files that lost no more than those rows are returned.
/// The downstream table has lost the same rows, so it need not read these files again.
pub async fn after_erasure(
    table_state: &TableState,
    erased: &BTreeMap<String, u64>,
    config: &ExecConfig,
) -> Result<Vec<LoadedFile>> {
    let Some(table) = table_state.plan().source.table.as_ref().filter(|_| !erased.is_empty()) else {
        return Ok(Vec::new());
    };
    let listing = of_table(table_state, table, config).await?;
    let loaded = LoadedFiles::new(&listing.loaded_files);
    let restated = listing.inputs.iter().filter_map(|input| {
        let loaded_file = *loaded.with_rows(&input.path).last()?;
        let now = input.checksum?;
        let then = loaded_file
            .checksum
            .as_deref()
            .and_then(Checksum::parse)
            .map_or(loaded_file.rows, |then| then.rows);
        let most: u64 = input.upstream_batches.iter().filter_map(|id| erased.get(id)).sum();
        let is_explained = input.edition.as_ref() == Some(&loaded_file.content_hash)
            && (1..=most).contains(&then.saturating_sub(now.rows));
        is_explained.then(|| LoadedFile { checksum: Some(now.to_string()), ..loaded_file.clone() })
    });
    Ok(restated.collect())
}

/// Lists the lake's tables, including every table that the query reads.
pub async fn tables_of(table_state: &TableState, query: &Query) -> Result<Vec<(TableRef, Location)>> {
    // A dry run's tables are not on disk, where the lake would look for them.
    let mut tables = table_state.table.lake().tables()?;
    for table in query
        .tables
        .iter()
        .filter(|table| tables.iter().all(|(known, _)| !known.matches(table)))
        .cloned()
        .collect::<Vec<_>>()
    {
        // A quarantine table that does not exist yet has no rows, so only its main table must exist.
        let folder = match table.quarantined() {
            Some(target) => table_state.other(&target).await?.store.quarantine()?.folder,
            None => table_state.other(&table).await?.store.folder,
        };
        tables.push((table, folder));
    }
    Ok(tables)
}

/// Drops the control columns and partition fields that the dictionary does not reference.
fn declared_columns(plan: &Plan, rows: DataFrame) -> Result<DataFrame> {
    let names = rows.schema().fields().iter().map(|field| field.name());
    let is_read = is_read_by(plan);
    let kept = Vec::from_iter(names.filter(|name| is_read(name)).map(ident));
    Ok(rows.select(kept)?)
}

/// Returns a test for the upstream columns that a dictionary gets: all but the control columns that it does not name.
fn is_read_by(plan: &Plan) -> impl Fn(&str) -> bool {
    let formulas = plan.columns.iter().filter_map(|column| match &column.value {
        Value::Computed(formula) => Some(formula),
        Value::Read => None,
    });
    let by_formula = formulas.chain(plan.row_formulas()).flat_map(|formula| &formula.source_columns);
    let by_name =
        plan.columns.iter().flat_map(|column| column.source.aliases.iter().chain([&column.source.name]));
    let asked: Vec<_> = by_name.chain(by_formula).map(String::as_str).chain([LINE_COLUMN]).collect();
    move |name| !name.starts_with('_') || asked.iter().any(|asked| asked.eq_ignore_ascii_case(name))
}

pub fn input(identity: String, edition: String, rows: LakeRows, config: &ExecConfig) -> Input {
    Input {
        edition: Some(edition),
        ..Input::of_file(SourceFile::of_batches(identity, rows).until(&config.stop))
    }
}

/// Projects upstream rows to the downstream table's columns. The rows are planned only if they are read.
fn lazily(plan: &Arc<Plan>, rows: impl Fn() -> Result<DataFrame> + Send + Sync + 'static) -> LakeRows {
    let plan = plan.clone();
    LakeRows::new(move || declared_columns(&plan, rows()?)).with_checksum()
}
