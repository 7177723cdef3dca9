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
    /// For a table with a key: the other columns whose values come from the upstream table.
    pub values: Vec<ComparedValue>,
}

/// A column in which a key that stays may have held a value of the erased rows.
pub(super) struct ComparedValue {
    pub column: usize,
    /// A text that some other key still has is not the person's. Numbers and times coincide too often for that.
    pub is_text: bool,
    /// Whether the column aggregates text or sensitive values, so that any version of a key may include the person's.
    pub is_cumulative: bool,
}

/// How a downstream table's source changes without the erased rows.
pub(super) struct SourceDiff {
    /// The rows that the source no longer returns.
    pub gone: Matcher,
    /// For the keys that remain, the versions with a value that the erased rows gave or changed.
    pub altered: Vec<Matcher>,
}

pub(super) async fn changes(
    table_state: &TableState,
    removed: &RemovalState,
    downstream: &TableState,
    ComparedColumns { identity, values }: &ComparedColumns,
    resources: &Arc<ExecResources>,
    config: &ExecConfig,
) -> Result<SourceDiff> {
    let plan = downstream.table.plan();
    let key = removed.journal.key();
    let with = |column: Option<usize>| [identity.clone(), Vec::from_iter(column)].concat();
    let test = |value: &ComparedValue| {
        let tested = [vec![value.column], if value.is_text { Vec::new() } else { identity.clone() }].concat();
        (tested, with((!value.is_cumulative).then_some(value.column)))
    };
    // The identity comes first, then each value. Each is paired with the columns that identify a row to erase.
    let tests =
        Vec::from_iter([(identity.clone(), identity.clone())].into_iter().chain(values.iter().map(test)));
    let environment = Environment { now: config.as_of.unwrap_or_else(chrono::Utc::now) };
    let [after, empty, before, alone] =
        source_rows(table_state, removed, downstream, environment, config).await?;
    // The erased rows alone give the values that they may have had in an earlier version, such as a maximum that has
    // been overtaken since. What the source gives for an empty table is not theirs.
    let mut readings = vec![(after, false, 0), (empty, false, 1), (before, true, 0), (alone, true, 1)];
    readings.retain(|&(_, _, first_test)| !identity.is_empty() && first_test < tests.len());
    let mut staying = resources.key_set(resources.keys());
    let mut matches = vec![Vec::new(); tests.len()];
    for (file, has_erased_rows, first_test) in readings {
        for chunk in Scan::chunks(plan.clone(), file, environment)? {
            let chunk = resources.workers.check().and(chunk)?;
            let mut is_gone = vec![false; chunk.len()];
            for (position, (tested, known_by)) in tests.iter().enumerate().skip(first_test) {
                let mut value = key.of_rows(&chunk.columns, tested);
                let mut name = key.of_rows(&chunk.columns, known_by);
                for (row, is_gone) in is_gone.iter_mut().enumerate().filter(|(_, is_gone)| !**is_gone) {
                    let hash = value(row)?.wrapping_add(position as u128).to_le_bytes();
                    if !has_erased_rows {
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

/// Returns the downstream table's source for four states of the upstream table: without the erased rows, empty, with
/// all the erased rows including those in old files, and with the erased rows alone.
async fn source_rows(
    table_state: &TableState,
    removed: &RemovalState,
    downstream: &TableState,
    environment: Environment,
    config: &ExecConfig,
) -> Result<[SourceFile; 4]> {
    // With a single partition, all evaluations sum floats and break ties in the same order.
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
    let fewer = async |erased: bool, others: bool| {
        let keep = |table: &TableRef, rows| keeping(erased, others, table_state.plan(), removed, table, rows);
        PlannedQuery::with_fewer_rows(&downstream.storage, &tables, &sql, &config, keep).await
    };
    let file = |planned: PlannedQuery| {
        let (rows, _) = planned.at(environment.now)?;
        Result::<_>::Ok(
            SourceFile::of_batches(name.clone(), LakeRows::new(move || Ok(rows.clone()))).until(&config.stop),
        )
    };
    Ok([
        file(fewer(false, true).await?)?,
        file(fewer(false, false).await?)?,
        file(PlannedQuery::with_extra_rows(&downstream.storage, &tables, &sql, &config, &old).await?)?,
        file(fewer(true, false).await?)?,
    ])
}

/// Keeps the `erased` rows of the upstream table or its quarantine, the `others`, or neither.
fn keeping(
    erased: bool,
    others: bool,
    plan: &Plan,
    removed: &RemovalState,
    table: &TableRef,
    rows: DataFrame,
) -> Result<DataFrame> {
    let keeps = move |matched: BooleanBuffer| {
        matched.iter().map(|is_erased| if is_erased { erased } else { others }).collect()
    };
    if table.matches(&plan.table.quarantine()) {
        let hashes = removed.quarantined.rows.clone();
        return filtered(rows, vec![(schema::ROW.to_owned(), DataType::String)], move |arrays| {
            let texts = arrays[0].as_string_view().iter();
            Ok(keeps(texts.map(|json| json.is_some_and(|json| hashes.contains(&row_hash(json)))).collect()))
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
    filtered(rows, typed, move |given| {
        let mut arrays = vec![given[0].clone(); width];
        columns.iter().zip(given).for_each(|(&at, values)| arrays[at] = values.clone());
        matching(&bounds, &arrays).map(keeps)
    })
}

/// Keeps the rows that `select` selects from the values of `columns`.
fn filtered(
    rows: DataFrame,
    columns: Vec<(String, DataType)>,
    select: impl Fn(&[ArrayRef]) -> Result<BooleanBuffer> + Send + Sync + 'static,
) -> Result<DataFrame> {
    let stored_type =
        |(name, _): &(String, _)| Ok(rows.schema().field_with_unqualified_name(name)?.data_type().clone());
    let types = columns.iter().map(stored_type).collect::<Result<_>>()?;
    let arguments = columns.iter().map(|(name, _)| ident(name)).collect();
    let stays = move |values: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(values)?;
        let typed = arrays.iter().zip(&columns).map(|(values, (_, kind))| Ok(cast::array(values, kind)?.0));
        let selected = typed.collect::<Result<Vec<_>>>().and_then(|arrays| select(&arrays));
        let selected = selected.map_err(|error| DataFusionError::External(Box::new(error)))?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(selected, None))))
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
