//! Computes the additional rows that a query would produce if its tables included their quarantined rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use chrono::{DateTime, Utc};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::plan::{Query, TableRef};
use ingestia_sql::query::PlannedQuery;
use ingestia_table::run_log::LoadedFile;
use ingestia_table::schema::{BATCH_ID, INGESTION_ID, IS_CURRENT, SOURCE_FILE};

use crate::context::repeated;
use crate::table_state::TableState;

/// Fills in the control columns of quarantined rows that are known from their loaded file.
pub(super) fn as_loaded(rows: &RecordBatch, origin: Option<&LoadedFile>) -> Result<RecordBatch> {
    let count = rows.num_rows();
    let fill = |name: &str, column: &ArrayRef| match (name, origin) {
        (BATCH_ID, Some(loaded_file)) => repeated(&loaded_file.own_id(), count),
        (INGESTION_ID, Some(loaded_file)) => repeated(&loaded_file.run, count),
        (SOURCE_FILE, Some(loaded_file)) => repeated(&loaded_file.file, count),
        (IS_CURRENT, _) => Arc::new(BooleanArray::from(vec![true; count])),
        _ => column.clone(),
    };
    let fields = rows.schema_ref().fields().iter();
    let columns = fields.zip(rows.columns()).map(|(field, column)| fill(field.name(), column));
    Ok(RecordBatch::try_new(rows.schema(), columns.collect())?)
}

/// Returns the rows that the query produces only when `extra` is added to its tables. Returns None if that depends on
/// an unknown value.
pub(super) async fn further_rows(
    downstream: &TableState,
    query: &Query,
    extra: &[(TableRef, RecordBatch)],
    clock: DateTime<Utc>,
) -> Result<Option<Vec<RecordBatch>>> {
    if extra.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let tables = crate::source::tables_of(downstream, query).await?;
    let run = async |extra| {
        let config = ExecConfig::default();
        PlannedQuery::with_extra_rows(&downstream.storage, &tables, &query.sql, &config, extra)
            .await?
            .at(clock)
    };
    let (present, _) = run(&[]).await?;
    let (possible, _) = run(extra).await?;
    if chooses_by_unknown(present.logical_plan(), extra)? {
        return Ok(None);
    }
    // The query may fail on the very value that was quarantined.
    Ok(async { possible.except_distinct(present)?.collect().await }.await.ok())
}

/// Whether a filter, a join or a limit reads a column that is NULL in some extra row, as it is after a cast error.
fn chooses_by_unknown(plan: &LogicalPlan, extra: &[(TableRef, RecordBatch)]) -> Result<bool> {
    let mut words = HashSet::new();
    plan.apply_with_subqueries(|node| {
        let chooses = match node {
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::TableScan(_) => true,
            LogicalPlan::Sort(sort) => sort.fetch.is_some(),
            _ => false,
        };
        // The name of an aggregate's or a window's result spells out the columns that it reads.
        for expr in node.expressions().iter().filter(|_| chooses) {
            words.extend(words_of(&expr.to_string()).map(str::to_owned));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let columns = extra.iter().flat_map(|(_, rows)| rows.schema_ref().fields().iter().zip(rows.columns()));
    let mut unknown = columns.filter(|(_, column)| column.null_count() > 0);
    let by_helper = words.iter().any(|word| word.starts_with("_partition_"));
    Ok(by_helper || unknown.any(|(field, _)| words_of(field.name()).all(|word| words.contains(word))))
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}
