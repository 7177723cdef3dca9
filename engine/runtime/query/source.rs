//! What can be told about a dictionary's `source.query` without a lake.

use datafusion::common::TableReference;
use datafusion::functions_table::all_default_table_functions;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use ingestia_core::plan::TableRef;
use ingestia_core::suggest::code;

use super::fault;
use super::statement::Request;
use crate::error::Result;

/// The tables that it reads, in order and without repeats.
pub(crate) fn tables_read(sql: &str) -> Result<Vec<TableRef>> {
    let is_select = |statement| matches!(statement, Statement::Statement(inner) if matches!(*inner, ast::Statement::Query(_)));
    let select = match Request::parse(sql)? {
        Request::Select(select) if is_select(select.statement()?) => select,
        _ => return Err(fault::refused("a source's query must be a SELECT", "select the table's columns")),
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

/// A name alone would mean whichever table has it when the query runs, so the order of tables could not
/// be known.
fn full_name(written: &TableReference) -> Result<TableRef> {
    let parts: Vec<_> =
        [written.catalog(), written.schema(), Some(written.table())].into_iter().flatten().collect();
    TableRef::from_parts(&parts).ok_or_else(|| {
        let message = format!("the query names {} without its schema", code(written.table()));
        fault::refused(message, "write `catalog.schema.name` or `schema.name`")
    })
}
