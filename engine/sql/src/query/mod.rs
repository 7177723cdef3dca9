//! Read-only SQL over the tables of a lake.
//!
//! A [`Request`] parses a statement and rejects any that writes. [`PlannedQuery`] opens a snapshot of each table that
//! it names, as an [`Input`], and builds the DataFusion plan.

mod clock;
mod errors;
mod functions;
mod limits;
mod names;
mod parallel;
mod spellings;
mod statement;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::plan::TableRef;
use ingestia_storage::location::Location;
use ingestia_table::delta::{Snapshot, Storage};
use ingestia_table::schema;

pub use self::errors::{bad_query, convert_error};
pub use self::limits::{check_nesting, check_tokens};
pub use self::parallel::execute_in_parts;
pub use self::statement::Request;
use self::statement::Select;

/// The catalog of a table name that has none.
const CATALOG: &str = "main";
/// Where DataFusion looks for a name without a schema. No real schema has this name.
const NO_SCHEMA: &str = "";

/// A query that is bound to one version of each table, and has read no row yet.
pub struct PlannedQuery {
    pub frame: DataFrame,
    /// The tables that it reads, sorted and deduplicated. The snapshot is `None` for a quarantine table that does not
    /// exist yet.
    pub inputs: Vec<(TableRef, Option<Snapshot>)>,
}

impl PlannedQuery {
    /// Plans `sql` over the `stored` tables.
    pub async fn over(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        config: &ExecConfig,
    ) -> Result<Self> {
        Self::with_extra_rows(storage, stored, sql, config, &[]).await
    }

    /// Plans the query as if the tables also had the `extra` rows. A column that those rows lack is NULL.
    pub async fn with_extra_rows(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        config: &ExecConfig,
        extra: &[(TableRef, RecordBatch)],
    ) -> Result<Self> {
        let edit = |session: &SessionContext, input: &mut Input| {
            let own = extra.iter().filter(|(table, _)| table.matches(&input.name));
            input.add_rows(session, own.map(|(_, rows)| rows).collect())
        };
        Self::edited(storage, stored, sql, config, edit).await
    }

    /// Plans the query as if each table had only the rows that `keep` returns.
    pub async fn with_fewer_rows(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        config: &ExecConfig,
        keep: impl Fn(&TableRef, DataFrame) -> Result<DataFrame>,
    ) -> Result<Self> {
        let edit = |session: &SessionContext, input: &mut Input| {
            input.provider = keep(&input.name, session.read_table(input.provider.clone())?)?.into_view();
            Ok(())
        };
        Self::edited(storage, stored, sql, config, edit).await
    }

    async fn edited(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        config: &ExecConfig,
        edit: impl Fn(&SessionContext, &mut Input) -> Result<()>,
    ) -> Result<Self> {
        let session = session(config)?;
        let select = match Request::parse(sql)? {
            Request::ShowTables => {
                return Ok(Self { frame: listing(&session, stored)?, inputs: Vec::new() });
            }
            Request::Select(select) => select,
        };
        let mut opened = open(storage, &session, &select.tables()?, stored).await?;
        opened.iter_mut().try_for_each(|input| edit(&session, input))?;
        Self::bound(&session, select, opened).await
    }

    /// Plans a statement over tables that are already open.
    pub async fn bound(session: &SessionContext, mut select: Select, opened: Vec<Input>) -> Result<Self> {
        functions::register(session);
        select.respell(&names::spellings(&opened));
        for written in select.tables()? {
            // A table function, such as `generate_series`, is not among the opened tables.
            if let Some(input) = names::find(&written, &opened, |input| &input.name)? {
                register(session, written, Arc::clone(&input.provider)).map_err(convert_error)?;
            }
        }
        let plan = session.state().statement_to_plan(select.statement()?).await.map_err(convert_error)?;
        let read_only =
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&plan).map_err(|_| errors::not_read_only())?;
        let mut inputs: Vec<_> = opened.into_iter().map(|input| (input.name, input.stored)).collect();
        inputs.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { frame: DataFrame::new(session.state(), plan), inputs })
    }

    /// Fixes `now()` at the run clock, and returns the plan and whether it reads the clock.
    pub fn at(self, clock: DateTime<Utc>) -> Result<(DataFrame, bool)> {
        clock::fix(self.frame, clock)
    }
}

/// A table that a query names, at the version that it reads.
pub struct Input {
    name: TableRef,
    stored: Option<Snapshot>,
    provider: Arc<dyn TableProvider>,
}

impl Input {
    async fn of(name: &TableRef, table: &Snapshot) -> Result<Self> {
        Ok(Self { name: name.clone(), stored: Some(table.clone()), provider: table.provider().await? })
    }

    fn add_rows(&mut self, session: &SessionContext, batches: Vec<&RecordBatch>) -> Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        let schema = self.provider.schema();
        let conform = |rows: &RecordBatch| -> Result<RecordBatch> {
            let columns = schema.fields().iter().map(|field| {
                let nulls = || Ok(new_null_array(field.data_type(), rows.num_rows()));
                let column =
                    rows.column_by_name(field.name()).map_or_else(nulls, |own| cast(own, field.data_type()));
                column.map(|column| (field.name(), column, true))
            });
            Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>, _>>()?)?)
        };
        let more = session.read_batches(batches.into_iter().map(conform).collect::<Result<Vec<_>>>()?)?;
        self.provider = session.read_table(self.provider.clone())?.union(more)?.into_view();
        Ok(())
    }

    /// Returns an empty input for a quarantine table, which is created only when the first row is quarantined.
    pub fn empty_quarantine(name: &TableRef) -> Self {
        Self::empty(name, schema::layout().schema())
    }

    pub fn empty(name: &TableRef, schema: SchemaRef) -> Self {
        Self { name: name.clone(), stored: None, provider: Arc::new(EmptyTable::new(schema)) }
    }
}

/// Opens each of the named tables once, and no other.
async fn open(
    storage: &Storage,
    session: &SessionContext,
    named: &[TableReference],
    stored: &[(TableRef, Location)],
) -> Result<Vec<Input>> {
    let mut opened: Vec<Input> = Vec::new();
    let quarantines: Vec<_> = stored
        .iter()
        .map(|(name, _)| name)
        .filter(|name| name.quarantined().is_none())
        .map(TableRef::quarantine)
        .collect();
    for written in named {
        let missing = || errors::unknown_table(written, stored.iter().map(|(name, _)| name));
        let (name, folder) = match names::find(written, stored, |(name, _)| name)? {
            Some((name, folder)) => (name, Some(folder)),
            None if session.table_function(&written.to_string()).is_ok() => continue,
            None => (names::find(written, &quarantines, |name| name)?.ok_or_else(missing)?, None),
        };
        if opened.iter().any(|input| input.name == *name) {
            continue;
        }
        let table = match folder {
            Some(folder) => Snapshot::open(&storage.table_store(folder)?).await?,
            None => None,
        };
        opened.push(match table {
            Some(table) => Input::of(name, &table).await?,
            None if name.quarantined().is_some() => Input::empty_quarantine(name),
            None => return Err(missing()),
        });
    }
    Ok(opened)
}

/// Creates a DataFusion session with the configured threads and memory limit.
pub fn session(config: &ExecConfig) -> Result<SessionContext> {
    let state = ingestia_table::delta::session().state();
    let mut settings = state.config().clone().with_default_catalog_and_schema(CATALOG, NO_SCHEMA);
    settings.options_mut().sql_parser.enable_ident_normalization = false;
    if let Some(threads) = config.threads {
        settings = settings.with_target_partitions(threads.get());
    }
    let mut runtime = RuntimeEnvBuilder::from_runtime_env(state.runtime_env());
    if let Some(bytes) = config.memory_limit {
        runtime = runtime.with_memory_limit(usize::try_from(bytes).unwrap_or(usize::MAX), 1.0);
    }
    let state = SessionStateBuilder::new_from_existing(state).with_config(settings);
    Ok(SessionContext::new_with_state(state.with_runtime_env(runtime.build_arc()?).build()))
}

/// Registers a table under the name as the query spells it.
fn register(
    session: &SessionContext,
    written: TableReference,
    provider: Arc<dyn TableProvider>,
) -> datafusion::error::Result<()> {
    let name = written.clone().resolve(CATALOG, NO_SCHEMA);
    let catalog = session.catalog(&name.catalog).unwrap_or_else(|| {
        let catalog: Arc<dyn CatalogProvider> = Arc::new(MemoryCatalogProvider::new());
        session.register_catalog(name.catalog.as_ref(), Arc::clone(&catalog));
        catalog
    });
    if catalog.schema(&name.schema).is_none() {
        catalog.register_schema(&name.schema, Arc::new(MemorySchemaProvider::new()))?;
    }
    if !session.table_exist(written.clone())? {
        session.register_table(written, provider)?;
    }
    Ok(())
}

fn listing(session: &SessionContext, stored: &[(TableRef, Location)]) -> Result<DataFrame> {
    let column = |part: fn(&TableRef) -> &String| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(stored.iter().map(|(table, _)| part(table))))
    };
    let batch = RecordBatch::try_from_iter([
        ("catalog", column(|table| &table.catalog)),
        ("schema", column(|table| &table.schema)),
        ("name", column(|table| &table.name)),
    ])?;
    Ok(session.read_batch(batch)?)
}
