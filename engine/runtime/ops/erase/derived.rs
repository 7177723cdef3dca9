//! Finds the rows of a downstream table that were computed from erased rows, by evaluating its source with and without
//! them.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{DataFrame, ident};
use ingestia_common::cast;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_core::plan::{Plan, TableRef};
use ingestia_core::types::DataType;
use ingestia_eval::Environment;
use ingestia_pipeline::erased::Matcher;
use ingestia_pipeline::source;
use ingestia_pipeline::table_state::TableState;
use ingestia_sources::lake::LakeRows;
use ingestia_sources::scan::Scan;
use ingestia_sources::split::SourceFile;
use ingestia_sql::query::PlannedQuery;
use ingestia_table::schema;

use super::quarantined::row_hash;
use super::removal::RemovalState;
use super::search::{columns_of, matching};

/// The columns by which a downstream table's rows are compared.
pub(super) struct ComparedColumns {
    /// The table's key or, without one, all the columns that identify a row.
    pub identity: Vec<usize>,
    /// For a table with a key: the other columns that may hold personal text, and whether each aggregates many rows.
    pub texts: Vec<(usize, bool)>,
}

/// How a downstream table's source changes without the erased rows.
pub(super) struct SourceDiff {
    /// The rows that the source no longer returns.
    pub gone: Matcher,
    /// For the keys that remain, the versions with a text that the source no longer returns. For aggregated text this
    /// matches all versions, since an earlier list may contain the text too.
    pub altered: Vec<Matcher>,
}

pub(super) async fn changes(
    table_state: &TableState,
    removed: &RemovalState,
    downstream: &TableState,
    ComparedColumns { identity, texts }: &ComparedColumns,
    resources: &Arc<ExecResources>,
    config: &ExecConfig,
) -> Result<SourceDiff> {
    let plan = downstream.table.plan();
    let key = removed.journal.key();
    let version = |&(text, is_gathered): &(usize, bool)| {
        [identity.clone(), Vec::from_iter((!is_gathered).then_some(text))].concat()
    };
    // The identity comes first, then each text column. Each is paired with the columns that identify a row to erase.
    let tests: Vec<_> = [(identity.clone(), identity.clone())]
        .into_iter()
        .chain(texts.iter().map(|text| (vec![text.0], version(text))))
        .collect();
    let environment = Environment { now: config.as_of.unwrap_or_else(chrono::Utc::now) };
    let [before, after] = source_rows(table_state, removed, downstream, environment, config).await?;
    let mut staying = resources.key_set(resources.keys());
    let mut matches = vec![Vec::new(); tests.len()];
    for (file, is_before) in [(after, false), (before, true)].into_iter().filter(|_| !identity.is_empty()) {
        for chunk in Scan::chunks(plan.clone(), file, environment)? {
            let chunk = resources.workers.check().and(chunk)?;
            let mut is_gone = vec![false; chunk.len()];
            for (position, (tested, known_by)) in tests.iter().enumerate() {
                let mut value = key.of_rows(&chunk.columns, tested);
                let mut name = key.of_rows(&chunk.columns, known_by);
                for (row, is_gone) in is_gone.iter_mut().enumerate().filter(|(_, is_gone)| !**is_gone) {
                    let hash = value(row)?.wrapping_add(position as u128).to_le_bytes();
                    if !is_before {
                        staying.insert(&hash)?;
                    } else if !staying.contains(&hash)?
                        && (position == 0 || chunk.columns[tested[0]].is_valid(row))
                    {
                        matches[position].push(name(row)?);
                        *is_gone = position == 0;
                    }
                }
            }
        }
    }
    let mut matchers = Vec::from_iter(
        tests.iter().zip(matches).map(|((_, columns), hashes)| Matcher::new(key, plan, columns, hashes)),
    );
    let gone = matchers.remove(0);
    matchers.retain(|matcher| !matcher.hashes.is_empty());
    Ok(SourceDiff { gone, altered: matchers })
}

/// Returns the downstream table's source twice: with all the erased rows, including those in old files, and without
/// any.
async fn source_rows(
    table_state: &TableState,
    removed: &RemovalState,
    downstream: &TableState,
    environment: Environment,
    config: &ExecConfig,
) -> Result<[SourceFile; 2]> {
    // With a single partition, both evaluations sum floats and break ties in the same order.
    let config = ExecConfig { threads: Some(NonZeroUsize::MIN), ..config.clone() };
    let table = &table_state.plan().table;
    let source = &downstream.plan().source;
    let (name, sql, tables) = match &source.query {
        Some(query) => {
            (source::QUERY.to_owned(), query.sql.clone(), source::tables_of(downstream, query).await?)
        }
        None => {
            let read = source.table.as_ref().unwrap_or(table);
            let quoted = read.parts().map(|part| format!("\"{}\"", part.replace('"', "\"\""))).join(".");
            (
                read.to_string(),
                format!("SELECT * FROM {quoted}"),
                vec![(read.clone(), downstream.table.locate(read)?)],
            )
        }
    };
    let old: Vec<_> = removed.matches.old_rows.iter().map(|rows| (table.clone(), rows.clone())).collect();
    let without = |table: &TableRef, rows| without_erased(table_state.plan(), removed, table, rows);
    let file = |planned: PlannedQuery| {
        let (rows, _) = planned.at(environment.now)?;
        Result::<_>::Ok(
            SourceFile::of_batches(name.clone(), LakeRows::new(move || Ok(rows.clone()))).until(&config.stop),
        )
    };
    Ok([
        file(PlannedQuery::with_extra_rows(&downstream.storage, &tables, &sql, &config, &old).await?)?,
        file(PlannedQuery::with_fewer_rows(&downstream.storage, &tables, &sql, &config, without).await?)?,
    ])
}

fn without_erased(
    plan: &Plan,
    removed: &RemovalState,
    table: &TableRef,
    rows: DataFrame,
) -> Result<DataFrame> {
    if table.matches(&plan.table.quarantine()) {
        let erased = removed.quarantined.rows.clone();
        return without(rows, vec![(schema::ROW.to_owned(), DataType::String)], move |arrays| {
            let texts = arrays[0].as_string_view().iter();
            Ok(texts.map(|json| json.is_some_and(|json| erased.contains(&row_hash(json)))).collect())
        });
    }
    let bounds = Vec::from_iter(removed.targets.iter().map(|target| target.bound.clone()));
    let columns = columns_of(&bounds);
    let width = plan.columns.len();
    if !table.matches(&plan.table) || columns.is_empty() {
        return Ok(rows);
    }
    let typed = columns
        .iter()
        .map(|&at| (plan.columns[at].name.clone(), plan.columns[at].data_type.clone()))
        .collect();
    without(rows, typed, move |given| {
        let mut arrays = vec![given[0].clone(); width];
        columns.iter().zip(given).for_each(|(&at, values)| arrays[at] = values.clone());
        matching(&bounds, &arrays)
    })
}

/// Filters out the rows that `exclude` selects from the values of `columns`.
fn without(
    rows: DataFrame,
    columns: Vec<(String, DataType)>,
    exclude: impl Fn(&[ArrayRef]) -> Result<BooleanBuffer> + Send + Sync + 'static,
) -> Result<DataFrame> {
    let stored_type =
        |(name, _): &(String, _)| Ok(rows.schema().field_with_unqualified_name(name)?.data_type().clone());
    let types = columns.iter().map(stored_type).collect::<Result<_>>()?;
    let arguments = columns.iter().map(|(name, _)| ident(name)).collect();
    let stays = move |values: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(values)?;
        let typed = arrays.iter().zip(&columns).map(|(values, (_, kind))| Ok(cast::array(values, kind)?.0));
        let excluded = typed.collect::<Result<Vec<_>>>().and_then(|arrays| exclude(&arrays));
        let excluded = excluded.map_err(|error| DataFusionError::External(Box::new(error)))?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(!&excluded, None))))
    };
    let stays = create_udf(
        "stays",
        types,
        arrow::datatypes::DataType::Boolean,
        Volatility::Immutable,
        Arc::new(stays),
    );
    Ok(rows.filter(stays.call(arguments))?)
}
