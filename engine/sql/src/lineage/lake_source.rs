//! Traces each column of a `source.table` or `source.query` to the columns of the lake's tables.

use ingestia_core::lineage::{Effect, Id};
use ingestia_core::plan::{Source, TableRef};

use super::language::Language;
use super::{KnownTable, ParsedQuery, QueryLineage};

/// The complete lineage of a source in the lake.
pub struct LakeSource {
    pub columns: Vec<SourceColumn>,
    /// Whether each of its rows comes from one row of one table.
    pub is_row_wise: bool,
}

/// A column that the source returns.
pub struct SourceColumn {
    /// None for an expression without an alias.
    pub name: Option<String>,
    pub origins: Vec<ColumnOrigin>,
}

/// A column of a lake table that a [`SourceColumn`] depends on.
pub struct ColumnOrigin {
    pub table: TableRef,
    pub column: String,
    pub effect: Effect,
}

impl LakeSource {
    /// Returns `None` if any part of the source cannot be traced. `columns_of` returns a table's columns, if they are
    /// known.
    pub fn trace(source: &Source, columns_of: impl Fn(&TableRef) -> Option<Vec<String>>) -> Option<Self> {
        let tables: Vec<_> = source.tables().collect();
        let known = |table: &TableRef| KnownTable {
            id: Id { namespace: String::new(), name: table.to_string() },
            columns: columns_of(table),
        };
        let mut find = |parts: &[String]| {
            let name = TableRef::from_parts(&Vec::from_iter(parts.iter().map(String::as_str)));
            let table = name.and_then(|name| tables.iter().find(|table| table.matches(&name)));
            table.map(|table| known(table)).ok_or_else(String::new)
        };
        let traced = match &source.query {
            Some(query) => ParsedQuery::new(&query.sql, Language::Lake).ok()?.trace(&mut find),
            None => QueryLineage::table(known(source.table.as_ref()?)),
        };
        let column = |column: &super::scope::Column| {
            let origins = column.origins.iter().filter_map(|origin| {
                let table = tables.iter().find(|table| table.to_string() == origin.dataset.name)?;
                Some(ColumnOrigin {
                    table: (*table).clone(),
                    column: origin.column.clone(),
                    effect: origin.effect,
                })
            });
            let is_sql = |sql: &String| *sql == column.name || column.name.contains(['(', '[', '|']);
            let name = (!column.expression.as_ref().is_some_and(is_sql)).then(|| column.name.clone());
            SourceColumn { name, origins: origins.collect() }
        };
        let columns: Vec<_> = traced.all_columns()?.iter().map(column).collect();
        let of_rows = traced.dependencies.rows.iter().map(|origin| origin.effect);
        let mut effects =
            columns.iter().flat_map(|column| &column.origins).map(|origin| origin.effect).chain(of_rows);
        let combines =
            effects.any(|effect| matches!(effect, Effect::Aggregation | Effect::GroupBy | Effect::Join));
        Some(Self { is_row_wise: !combines && tables.len() == 1, columns })
    }
}
