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
use ingestia_pipeline::erased::{Hash, Matcher};
use ingestia_pipeline::source;
use ingestia_pipeline::table_state::TableState;
use ingestia_sources::lake::LakeRows;
use ingestia_sources::scan::{Chunk, Scan};
use ingestia_sources::split::SourceFile;
use ingestia_sql::query::PlannedQuery;
use ingestia_table::run_log::Renames;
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
    /// Whether a row may aggregate several people. A row that only the person's old rows give is then not theirs alone,
    /// since other people's old rows may have given it too.
    pub mixes_people: bool,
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
    /// For the keys that remain, the versions with a value that the source no longer returns.
    pub altered: Vec<Matcher>,
}

/// The rows of the upstream table over which a source is evaluated.
#[derive(Clone, Copy, PartialEq)]
enum UpstreamRows {
    WithoutErased,
    Live,
    /// The live rows, and the erased rows that only old files hold.
    WithOld,
}

/// Evaluates the source of one downstream table.
pub(super) struct Evaluator<'a> {
    pub table_state: &'a TableState,
    pub removed: &'a RemovalState,
    pub downstream: &'a TableState,
    pub resources: &'a ExecResources,
    pub config: &'a ExecConfig,
}

impl Evaluator<'_> {
    pub async fn changes(&self, compared: &ComparedColumns) -> Result<SourceDiff> {
        let plan = self.downstream.plan();
        let key = self.removed.journal.key();
        let identity = &compared.identity;
        let mut diff = SourceDiff { gone: Matcher::new(key, plan, identity, []), altered: Vec::new() };
        if identity.is_empty() {
            return Ok(diff);
        }
        let with = |column: Option<usize>| [identity.clone(), Vec::from_iter(column)].concat();
        // For each value: the columns that are compared, and those that identify the versions to erase.
        let tests = Vec::from_iter(compared.values.iter().map(|value| {
            let tested = if value.is_text { vec![value.column] } else { with(Some(value.column)) };
            (tested, with((!value.is_cumulative).then_some(value.column)))
        }));
        diff.altered.extend(tests.iter().map(|(_, versions)| Matcher::new(key, plan, versions, [])));
        let entry = |hash: Hash, test: usize| hash.wrapping_add(test as u128).to_le_bytes();
        let mut staying = self.resources.key_set(self.resources.keys());
        self.each_chunk(UpstreamRows::WithoutErased, |chunk| {
            for (test, columns) in tests.iter().map(|(tested, _)| tested).chain([identity]).enumerate() {
                let mut hash = key.of_rows(&chunk.columns, columns);
                (0..chunk.len()).try_for_each(|row| staying.insert(&entry(hash(row)?, test)))?;
            }
            Ok(())
        })
        .await?;
        let mut readings = vec![UpstreamRows::WithOld];
        readings.extend(compared.mixes_people.then_some(UpstreamRows::Live));
        for rows in readings {
            let drops_rows = rows == UpstreamRows::Live || !compared.mixes_people;
            self.each_chunk(rows, |chunk| {
                let mut identity_hash = key.of_rows(&chunk.columns, identity);
                let mut tested_hashes =
                    Vec::from_iter(tests.iter().map(|(tested, _)| key.of_rows(&chunk.columns, tested)));
                for row in 0..chunk.len() {
                    let own = identity_hash(row)?;
                    if drops_rows && !staying.contains(&entry(own, tests.len()))? {
                        diff.gone.hashes.insert(own);
                        continue;
                    }
                    for (test, ((_, versions), value)) in tests.iter().zip(&compared.values).enumerate() {
                        if chunk.columns[value.column].is_valid(row)
                            && !staying.contains(&entry(tested_hashes[test](row)?, test))?
                        {
                            diff.altered[test].hashes.insert(key.of_rows(&chunk.columns, versions)(row)?);
                        }
                    }
                }
                Ok(())
            })
            .await?;
        }
        diff.altered.retain(|matcher| !matcher.hashes.is_empty());
        Ok(diff)
    }

    /// Takes the values that the source still returns out of `matchers`, since they come from other people's rows.
    pub async fn spare_others(&self, matchers: &mut [Matcher]) -> Result<()> {
        let plan = self.downstream.plan();
        let bound = Vec::from_iter(matchers.iter().map(|matcher| matcher.bind(plan, &Renames::default())));
        self.each_chunk(UpstreamRows::WithoutErased, |chunk| {
            for (matcher, bound) in matchers.iter_mut().zip(&bound) {
                let Some(bound) = bound else { continue };
                let mut hash = matcher.key.of_rows(&chunk.columns, &bound.columns);
                (0..chunk.len())
                    .try_for_each(|row| hash(row).map(|hash| _ = matcher.hashes.remove(&hash)))?;
            }
            Ok(())
        })
        .await
    }

    async fn each_chunk(&self, rows: UpstreamRows, mut visit: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
        let Self { table_state, removed, downstream, .. } = *self;
        let environment = Environment { now: self.config.as_of.unwrap_or_else(chrono::Utc::now) };
        // With a single partition, all evaluations sum floats and break ties in the same order.
        let config = ExecConfig { threads: Some(NonZeroUsize::MIN), ..self.config.clone() };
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
        let planned = if rows == UpstreamRows::WithoutErased {
            let without = |table: &TableRef, rows| without_erased(table_state.plan(), removed, table, rows);
            PlannedQuery::with_fewer_rows(&downstream.storage, &tables, &sql, &config, without).await?
        } else {
            let old = removed.matches.old_rows.iter().filter(|_| rows == UpstreamRows::WithOld);
            let old = Vec::from_iter(old.map(|rows| (table.clone(), rows.clone())));
            PlannedQuery::with_extra_rows(&downstream.storage, &tables, &sql, &config, &old).await?
        };
        let (frame, _) = planned.at(environment.now)?;
        let file = SourceFile::of_batches(name, LakeRows::new(move || Ok(frame.clone()))).until(&config.stop);
        Scan::chunks(downstream.table.plan().clone(), file, environment)?
            .try_for_each(|chunk| visit(self.resources.workers.check().and(chunk)?))
    }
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
