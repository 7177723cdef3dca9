//! Read-only SQL over the tables of a lake.

mod clock;
mod fault;
mod functions;
pub(crate) mod limits;
mod names;
mod source;
mod spellings;
mod statement;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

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
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use ingestia_core::plan::TableRef;

pub(crate) use self::fault::explain;
pub(crate) use self::source::{check_source, tables_read};
use self::statement::{Request, Select};
use crate::error::Result;
use crate::lake::{Storage, Stored};
use crate::location::Location;
use crate::options::Options;
use crate::project::Lake;
use crate::quarantine;

/// The catalog of a table whose name gives none.
const CATALOG: &str = "main";
/// Where DataFusion looks for a name without a schema. No real schema has this name.
const NO_SCHEMA: &str = "";

/// Runs one `SELECT`, `EXPLAIN`, `DESCRIBE` or `SHOW TABLES` in DataFusion's SQL.
///
/// Tables are named `catalog.schema.name`. The catalog `main` may be left out, and so may the schema
/// of a name that only one table has. Unquoted names match in any letter case. Nothing but the lake's
/// tables can be read, and nothing can be written.
pub async fn query(lake: &Lake, sql: &str, options: &Options) -> Result<Answer> {
    let start = async {
        let planned = Planned::over(&Storage::real(), &lake.tables()?, sql, options).await?;
        planned.frame.execute_stream().await.map_err(explain)
    };
    let batches = options.stop.cut_short(start).await??;
    Ok(Answer { schema: batches.schema(), batches: options.stop.guard(batches.map_err(explain)) })
}

/// The rows of a [`query`], as a stream of Arrow batches.
pub struct Answer {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Answer {
    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Stream for Answer {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

/// A query that is bound to one version of each table, and has read no row yet.
pub(crate) struct Planned {
    frame: DataFrame,
    /// The tables that it reads, in order and without repeats. None is a quarantine that is not made yet.
    pub(crate) inputs: Vec<(TableRef, Option<Stored>)>,
}

impl Planned {
    pub(crate) async fn over(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        options: &Options,
    ) -> Result<Self> {
        Self::with_extra_rows(storage, stored, sql, options, &[]).await
    }

    /// As if some tables had more rows. A column that those lack is NULL.
    pub(crate) async fn with_extra_rows(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        options: &Options,
        extra: &[(TableRef, RecordBatch)],
    ) -> Result<Self> {
        let edit = |session: &SessionContext, input: &mut Input| {
            let own = extra.iter().filter(|(table, _)| table.matches(&input.name));
            input.add_rows(session, own.map(|(_, rows)| rows).collect())
        };
        Self::edited(storage, stored, sql, options, edit).await
    }

    /// As if each table had only the rows that `keep` leaves of it.
    pub(crate) async fn with_fewer_rows(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        options: &Options,
        keep: impl Fn(&TableRef, DataFrame) -> Result<DataFrame>,
    ) -> Result<Self> {
        let edit = |session: &SessionContext, input: &mut Input| {
            input.provider = keep(&input.name, session.read_table(input.provider.clone())?)?.into_view();
            Ok(())
        };
        Self::edited(storage, stored, sql, options, edit).await
    }

    async fn edited(
        storage: &Storage,
        stored: &[(TableRef, Location)],
        sql: &str,
        options: &Options,
        edit: impl Fn(&SessionContext, &mut Input) -> Result<()>,
    ) -> Result<Self> {
        let session = session(options)?;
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

    async fn bound(session: &SessionContext, mut select: Select, opened: Vec<Input>) -> Result<Self> {
        functions::register(session);
        select.respell(&names::spellings(&opened));
        for written in select.tables()? {
            // A table function, such as `generate_series`, is not among the opened tables.
            if let Some(input) = names::find(&written, &opened, |input| &input.name)? {
                register(session, written, Arc::clone(&input.provider)).map_err(explain)?;
            }
        }
        let plan = session.state().statement_to_plan(select.statement()?).await.map_err(explain)?;
        let read_only =
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&plan).map_err(|_| fault::not_read_only())?;
        let mut inputs: Vec<_> = opened.into_iter().map(|input| (input.name, input.stored)).collect();
        inputs.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { frame: DataFrame::new(session.state(), plan), inputs })
    }

    /// The rows as a run reads them, with `now()` at its clock; and whether they depend on that.
    pub(crate) fn at(self, clock: DateTime<Utc>) -> Result<(DataFrame, bool)> {
        clock::fix(self.frame, clock)
    }
}

/// A table that a query names, at the version that it reads.
struct Input {
    name: TableRef,
    stored: Option<Stored>,
    provider: Arc<dyn TableProvider>,
}

impl Input {
    async fn of(name: &TableRef, table: &Stored) -> Result<Self> {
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

    /// A quarantine table is made when a row is first held. Until then it has no rows.
    fn unmade_quarantine(name: &TableRef) -> Self {
        Self::empty(name, quarantine::layout().schema())
    }

    fn empty(name: &TableRef, schema: SchemaRef) -> Self {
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
        let missing = || fault::unknown_table(written, stored.iter().map(|(name, _)| name));
        let (name, folder) = match names::find(written, stored, |(name, _)| name)? {
            Some((name, folder)) => (name, Some(folder)),
            None if session.table_function(&written.to_string()).is_ok() => continue,
            None => (names::find(written, &quarantines, |name| name)?.ok_or_else(missing)?, None),
        };
        if opened.iter().any(|input| input.name == *name) {
            continue;
        }
        let table = match folder {
            Some(folder) => Stored::open(&storage.place(folder)?).await?,
            None => None,
        };
        opened.push(match table {
            Some(table) => Input::of(name, &table).await?,
            None if name.quarantined().is_some() => Input::unmade_quarantine(name),
            None => return Err(missing()),
        });
    }
    Ok(opened)
}

pub(crate) fn session(options: &Options) -> Result<SessionContext> {
    let state = crate::lake::session().state();
    let mut config = state.config().clone().with_default_catalog_and_schema(CATALOG, NO_SCHEMA);
    config.options_mut().sql_parser.enable_ident_normalization = false;
    if let Some(threads) = options.threads {
        config = config.with_target_partitions(threads.get());
    }
    let mut runtime = RuntimeEnvBuilder::from_runtime_env(state.runtime_env());
    if let Some(bytes) = options.memory_limit {
        runtime = runtime.with_memory_limit(usize::try_from(bytes).unwrap_or(usize::MAX), 1.0);
    }
    let state = SessionStateBuilder::new_from_existing(state).with_config(config);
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
