//! Sources in the lake: another table, or a query over several.

use std::num::NonZeroUsize;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::prelude::{DataFrame, ident};
use futures::channel::mpsc::{Receiver, channel};
use futures::executor::{BlockingStream, block_on_stream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::{Plan, Query, TableRef, Value, WriteMode};
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64;

use super::parts::{self, Part};
use super::{Input, Opened};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::{BATCH_ID, SOURCE_FILE, SOURCE_LINE};
use crate::ledger::Ledger;
use crate::location::Location;
use crate::options::Options;
use crate::query::{self, Planned};
use crate::source::{LINE_COLUMN, SourceFile};
use crate::stop::Stop;

/// An append table's batches in load order; any other table as one file that changes with its version.
pub(super) async fn of_table(opened: &Opened, table: &TableRef, options: &Options) -> Result<Vec<Input>> {
    let (plan, stored) = (opened.plan(), opened.other(table).await?);
    let ledger = Ledger::open(Some(&stored)).await?;
    let rows = query::session(options)?.read_table(stored.provider().await?)?;
    let in_load_order = |rows: DataFrame| {
        let order = [SOURCE_FILE, SOURCE_LINE]
            .into_iter()
            .filter(|name| stored.has_column(name))
            .map(ident)
            .collect::<Vec<_>>();
        declared_columns(plan, if order.is_empty() { rows } else { rows.sort_by(order)? })
    };
    let is_append = ledger.state().is_some_and(|state| state.declared.write_mode == WriteMode::Append);
    if is_append && stored.has_column(BATCH_ID) {
        // A row is reported at the line of the file that it first came from.
        let rows = rows.with_column(LINE_COLUMN, ident(SOURCE_LINE))?;
        let read = |part: Part| {
            let own = in_load_order(rows.clone().filter(part.rows)?)?;
            Ok(Input {
                belongs_to: part.belongs_to,
                withdrawn: part.withdrawn,
                ..input(part.name, part.edition, own, options)
            })
        };
        return parts::of(table, &ledger, opened).into_iter().map(read).collect();
    }
    if plan.write_mode == WriteMode::Append {
        let why = if is_append { "has no control columns" } else { "is not written by `append`" };
        let message = format!("{table} {why}, so its new rows cannot be told from those already loaded");
        let help = "read it with the write mode overwrite, merge or scd2";
        return Err(Error::usage(Diagnostic::error("not_in_batches", message).with_help(help)));
    }
    Ok(vec![input(
        table.to_string(),
        format!("{} {}", stored.id(), stored.version()),
        in_load_order(rows)?,
        options,
    )])
}

pub(super) async fn of_query(opened: &Opened, query: &Query, options: &Options) -> Result<Input> {
    let tables = tables_of(opened, query).await?;
    // On one partition, sums of floats and the order of rows do not depend on the number of threads.
    let options = Options { threads: Some(NonZeroUsize::MIN), ..options.clone() };
    let clock = options.as_of.unwrap_or_else(chrono::Utc::now);
    let in_dictionary = |error| opened.table.blame_source(error);
    let planned =
        Planned::over(&opened.storage, &tables, &query.sql, &options).await.map_err(in_dictionary)?;
    let mut edition = format!("{:016x}", xxh3_64(query.sql.as_bytes()));
    planned.inputs.iter().for_each(|(table, id, version)| edition += &format!(" {table} {id} {version}"));
    let (rows, reads_clock) = planned.at(clock).map_err(in_dictionary)?;
    if reads_clock {
        edition += &format!(" {clock}");
    }
    Ok(input("query".to_owned(), edition, rows, &options))
}

/// The lake's tables, among them all that the query reads.
pub(crate) async fn tables_of(opened: &Opened, query: &Query) -> Result<Vec<(TableRef, Location)>> {
    // A dry run's tables are not on disk, where the lake would look for them.
    let mut tables = opened.table.lake().tables()?;
    for table in query
        .tables
        .iter()
        .filter(|table| tables.iter().all(|(known, _)| !known.matches(table)))
        .cloned()
        .collect::<Vec<_>>()
    {
        // A quarantine table that is not made yet has no rows, so only its table must be there.
        let folder = match table.quarantined() {
            Some(target) => opened.other(&target).await?.place.quarantine()?.folder,
            None => opened.other(&table).await?.place.folder,
        };
        tables.push((table, folder));
    }
    Ok(tables)
}

/// Leaves out the control columns and helpers that the dictionary does not ask for.
fn declared_columns(plan: &Plan, rows: DataFrame) -> Result<DataFrame> {
    let formulas = plan.columns.iter().filter_map(|column| match &column.value {
        Value::Computed(formula) => Some(formula),
        Value::Read => None,
    });
    let by_formula = formulas.chain(&plan.delete_when).flat_map(|formula| &formula.source_columns);
    let by_name =
        plan.columns.iter().flat_map(|column| column.source.aliases.iter().chain([&column.source.name]));
    let asked: Vec<_> = by_name.chain(by_formula).map(String::as_str).chain([LINE_COLUMN]).collect();
    let names = rows.schema().fields().iter().map(|field| field.name());
    let kept = names
        .filter(|name| !name.starts_with('_') || asked.iter().any(|asked| asked.eq_ignore_ascii_case(name)));
    let kept: Vec<_> = kept.map(ident).collect();
    Ok(rows.select(kept)?)
}

fn input(identity: String, edition: String, rows: DataFrame, options: &Options) -> Input {
    let reader = Lazy {
        schema: rows.schema().inner().clone(),
        rows: Some(rows),
        runtime: Handle::current(),
        stop: options.stop.clone(),
        batches: None,
    };
    Input { edition: Some(edition), ..Input::of_file(SourceFile::stream(identity, Box::new(reader))) }
}

/// Runs its query when the first batch is asked for, since most inputs turn out to be loaded already.
struct Lazy {
    schema: SchemaRef,
    rows: Option<DataFrame>,
    runtime: Handle,
    stop: Stop,
    batches: Option<BlockingStream<Receiver<Result<RecordBatch>>>>,
}

impl Iterator for Lazy {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(rows) = self.rows.take() {
            let (sender, receiver) = channel(2);
            let started = rows.execute_stream().map_err(query::explain);
            let batches = started.map_ok(|batches| batches.map_err(while_running)).try_flatten_stream();
            self.runtime.spawn(self.stop.guard(batches).map(Ok).forward(sender));
            self.batches = Some(block_on_stream(receiver));
        }
        Some(self.batches.as_mut()?.next()?.map_err(|error| ArrowError::ExternalError(Box::new(error))))
    }
}

/// A query that could be planned fails on its data. The value is not quoted, as it may be sensitive.
fn while_running(error: DataFusionError) -> Error {
    let error = query::explain(error);
    if error.kind() != ErrorKind::Usage {
        return error;
    }
    let help = "`ingestia query` with the same SQL shows the cause; `try_cast` and `nullif` may avoid it";
    Error::rejected(
        Diagnostic::error("query_failed", "the query failed on a value that it read").with_help(help),
    )
}

impl RecordBatchReader for Lazy {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
