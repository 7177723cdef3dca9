//! Checks a dictionary's `source.query` without opening the lake.

use arrow::datatypes::SchemaRef;
use chrono::DateTime;
use datafusion::common::TableReference;
use datafusion::functions_table::all_default_table_functions;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::with_deep_stack;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Column, Plan, TableRef, Value};
use ingestia_core::suggest::code;
use ingestia_core::text::{below, fold};
use ingestia_core::words::listed;
use ingestia_sql::query::{self, Input, PlannedQuery, Request, session};
use ingestia_table::delta::{Field, schema_of};
use ingestia_table::schema::Layout;

use super::table::Table;

/// Returns the tables that a query reads, sorted and deduplicated.
pub fn tables_read(sql: &str) -> Result<Vec<TableRef>> {
    let is_select = |statement| matches!(statement, Statement::Statement(inner) if matches!(*inner, ast::Statement::Query(_)));
    let select = match Request::parse(sql)? {
        Request::Select(select) if is_select(select.statement()?) => select,
        _ => return Err(query::bad_query("a source's query must be a SELECT", "select the table's columns")),
    };
    let functions = all_default_table_functions();
    let is_function =
        |written: &TableReference| functions.iter().any(|function| function.name() == written.to_string());
    let named = select.tables()?.into_iter().filter(|written| !is_function(written));
    let mut tables = named.map(|written| full_name(&written)).collect::<Result<Vec<_>>>()?;
    tables.sort();
    tables.dedup();
    Ok(tables)
}

/// Plans a table's query against the schemas that the dictionaries declare. Does nothing if an input has no dictionary.
pub fn check_source(table: &Table, loaded: &[Table]) -> Result<()> {
    let Some(query) = &table.plan().source.query else { return Ok(()) };
    let declared = |name: &TableRef| {
        let called = |name: &TableRef| {
            let known = loaded.iter().find(|other| other.plan().table.matches(name)).cloned();
            known.or_else(|| table.neighbours_called(name).pop())
        };
        match called(name) {
            Some(other) => Some(Input::empty(&other.plan().table, stored_schema(other.plan()))),
            None => called(&name.quarantined()?)
                .map(|other| Input::empty_quarantine(&other.plan().table.quarantine())),
        }
    };
    let Some(inputs) = query.tables.iter().map(declared).collect() else { return Ok(()) };
    let plan = async || {
        let Request::Select(select) = Request::parse(&query.sql)? else { return Ok(()) };
        let planned = PlannedQuery::bound(&session(&ExecConfig::default())?, select, inputs).await?;
        let (rows, _) = planned.at(DateTime::UNIX_EPOCH)?;
        check_columns(
            table.plan(),
            &Vec::from_iter(rows.schema().fields().iter().map(|field| field.name().as_str())),
        )
    };
    with_deep_stack(|| futures::executor::block_on(plan())).map_err(|error| table.blame_source(error))
}

fn stored_schema(plan: &Plan) -> SchemaRef {
    let layout = Layout::of(plan);
    let partition_fields =
        layout.partition_fields.iter().map(|field| Field::new(&field.name, layout.partition_type(field)));
    schema_of(&Vec::from_iter(layout.fields.iter().cloned().chain(partition_fields)))
}

/// Fails if the table reads a column that the query does not return.
fn check_columns<'a>(plan: &'a Plan, given: &[&str]) -> Result<()> {
    let is_given = |required: &String| {
        let required = fold(required);
        given.iter().map(|name| fold(name)).any(|name| name == required || below(&required, &name).is_some())
    };
    let of_column = |column: &'a Column| match &column.value {
        Value::Read => Some(&column.source.name)
            .filter(|_| !column.source.aliases.iter().chain([&column.source.name]).any(is_given)),
        // A column's own name refers to its source column, under any alias.
        Value::Computed(formula) => formula
            .source_columns
            .iter()
            .filter(|name| fold(name) != ingestia_table::schema::SOURCE_LINE)
            .find(|name| {
                let named = plan.columns.iter().filter(|other| {
                    [&other.name, &other.source.name].iter().any(|own| fold(own) == fold(name))
                });
                let mut spellings =
                    named.flat_map(|other| other.source.aliases.iter().chain([&other.source.name]));
                !is_given(name) && !spellings.any(is_given)
            }),
    };
    let Some(missing) = plan.columns.iter().filter(|column| !column.source.optional).find_map(of_column)
    else {
        return Ok(());
    };
    let diagnostic =
        Diagnostic::error(Code::MissingColumn, format!("the query gives no column {}", code(missing)));
    Err(Error::usage(
        diagnostic.with_help(format!("select it under that name; the query gives {}", listed(given))),
    ))
}

/// Requires a schema in a table's name. A bare name would be resolved only when the query runs, too late to order the
/// tables.
fn full_name(written: &TableReference) -> Result<TableRef> {
    let parts: Vec<_> =
        [written.catalog(), written.schema(), Some(written.table())].into_iter().flatten().collect();
    TableRef::from_parts(&parts).ok_or_else(|| {
        let message = format!("the query names {} without its schema", code(written.table()));
        query::bad_query(message, "write `catalog.schema.name` or `schema.name`")
    })
}
