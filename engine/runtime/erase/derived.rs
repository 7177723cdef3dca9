//! Finds a reader's rows that were computed from the erased ones, by reading its source with them and without.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{DataFrame, ident};
use ingestia_core::plan::{Plan, TableRef};
use ingestia_core::types::DataType;

use super::quarantined::row_hash;
use super::removal::Removed;
use super::search::{columns_of, matching};
use crate::erased::Matcher;
use crate::error::Result;
use crate::functions::Environment;
use crate::keys::KeySet;
use crate::options::Options;
use crate::query::{self, Planned};
use crate::run::{self, Opened};
use crate::source::{LakeRows, Scan, SourceFile};
use crate::work::Work;
use crate::{convert, quarantine};

/// By key, the rows that go or whose text changes; without a key, those that go, by all their values. A key whose
/// numbers alone change keeps its history, or one person's share in a total would take everybody's.
pub(super) async fn rows_that_change(
    opened: &Opened,
    removed: &Removed,
    reader: &Opened,
    work: &Arc<Work>,
    options: &Options,
) -> Result<Option<Matcher>> {
    let (plan, key) = (reader.table.plan(), removed.journal.key());
    let is_compared = |&at: &usize| {
        let column = &plan.columns[at];
        let is_text = !column.version && !column.data_type.is_number();
        !column.reads_clock() && (plan.key().is_empty() || plan.key().contains(&at) || is_text)
    };
    let compared: Vec<_> = (0..plan.columns.len()).filter(is_compared).collect();
    let identity = if plan.key().is_empty() { &compared[..] } else { plan.key() };
    let environment = Environment { now: options.as_of.unwrap_or_else(chrono::Utc::now) };
    let without = |table: &TableRef, rows| without_erased(opened.plan(), removed, table, rows);
    let after = source_rows(reader, environment, options, without).await?;
    let before = source_rows(reader, environment, options, |_, rows| Ok(rows)).await?;

    let (mut staying, mut changed) = (KeySet::new(work.keys()), Vec::new());
    for (file, is_before) in [(after, false), (before, true)] {
        for chunk in Scan::chunks(plan.clone(), file, environment)? {
            work.crew.check()?;
            let chunk = chunk?;
            let (mut whole, mut own) =
                (key.of_rows(&chunk.columns, &compared), key.of_rows(&chunk.columns, identity));
            for row in 0..chunk.len() {
                let hash = whole(row)?.to_le_bytes();
                if !is_before {
                    staying.insert(&hash)?;
                } else if !staying.contains(&hash)? {
                    changed.push(own(row)?);
                }
            }
        }
    }
    Ok((!changed.is_empty() && !identity.is_empty()).then(|| Matcher::new(key, plan, identity, changed)))
}

async fn source_rows(
    reader: &Opened,
    environment: Environment,
    options: &Options,
    keep: impl Fn(&TableRef, DataFrame) -> Result<DataFrame>,
) -> Result<SourceFile> {
    // On one partition, both readings add their floats and break their ties alike.
    let (source, options) =
        (&reader.plan().source, Options { threads: Some(NonZeroUsize::MIN), ..options.clone() });
    let (name, rows) = match (&source.query, source.tables().next()) {
        (None, Some(table)) => {
            let rows = query::session(&options)?.read_table(reader.other(table).await?.provider().await?)?;
            (table.to_string(), keep(table, rows)?)
        }
        (query, _) => {
            let query = query.as_ref().ok_or_else(|| crate::Error::internal("a reader reads no table"))?;
            let tables = run::tables_of(reader, query).await?;
            let planned =
                Planned::with_fewer_rows(&reader.storage, &tables, &query.sql, &options, keep).await?;
            (run::QUERY.to_owned(), planned.at(environment.now)?.0)
        }
    };
    Ok(SourceFile::in_lake(name, LakeRows::new(move || Ok(rows.clone()))).until(&options.stop))
}

fn without_erased(plan: &Plan, removed: &Removed, table: &TableRef, rows: DataFrame) -> Result<DataFrame> {
    if table.matches(&plan.table.quarantine()) {
        let erased = removed.quarantined.rows.clone();
        return without(rows, vec![(quarantine::ROW.to_owned(), DataType::String)], move |arrays| {
            let texts = arrays[0].as_string_view().iter();
            Ok(texts.map(|json| json.is_some_and(|json| erased.contains(&row_hash(json)))).collect())
        });
    }
    let bounds = Vec::from_iter(removed.targets.iter().map(|target| target.bound.clone()));
    let (columns, width) = (columns_of(&bounds), plan.columns.len());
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

/// Filters out the rows that `leave` finds by these columns.
fn without(
    rows: DataFrame,
    columns: Vec<(String, DataType)>,
    leave: impl Fn(&[ArrayRef]) -> Result<BooleanBuffer> + Send + Sync + 'static,
) -> Result<DataFrame> {
    let stored_type =
        |(name, _): &(String, _)| Ok(rows.schema().field_with_unqualified_name(name)?.data_type().clone());
    let types = columns.iter().map(stored_type).collect::<Result<_>>()?;
    let arguments = columns.iter().map(|(name, _)| ident(name)).collect();
    let stays = move |values: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(values)?;
        let typed =
            arrays.iter().zip(&columns).map(|(values, (_, kind))| Ok(convert::array(values, kind)?.0));
        let leaving = typed.collect::<Result<Vec<_>>>().and_then(|arrays| leave(&arrays));
        let leaving = leaving.map_err(|error| DataFusionError::External(Box::new(error)))?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(!&leaving, None))))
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
