//! Converts quarantined rows from and to Arrow columns.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_table::delta::SnapshotReader;
use ingestia_table::schema::layout;
use serde::{Deserialize, Serialize};

use super::{OPEN, RELEASED, field, text_lists};

const MALFORMED: &str = "malformed";

/// One row of the quarantine table, without its status.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub json: String,
    pub violations: Vec<String>,
    pub messages: Vec<String>,
    pub file: String,
    pub line: i64,
    pub batch: String,
    pub run: String,
    pub clock: i64,
}

impl Row {
    /// Columns that were not read are empty.
    fn at(columns: &[ArrayRef], row: usize) -> Self {
        let texts = |column: usize| -> Vec<String> {
            let list = columns[column].as_list_opt::<i32>().filter(|list| list.is_valid(row));
            let Some(items) = list.map(|list| list.value(row)) else { return Vec::new() };
            items.as_string_view().iter().map(|text| text.unwrap_or_default().to_owned()).collect()
        };
        let lines = columns[field::LINE].as_primitive_opt::<Int64Type>();
        let clocks = columns[field::CLOCK].as_primitive_opt::<TimestampMicrosecondType>();
        Self {
            json: text(&columns[field::ROW], row).to_owned(),
            violations: texts(field::VIOLATIONS),
            messages: texts(field::MESSAGES),
            file: text(&columns[field::FILE], row).to_owned(),
            line: lines.map_or(0, |lines| lines.value(row)),
            batch: text(&columns[field::BATCH], row).to_owned(),
            run: text(&columns[field::RUN], row).to_owned(),
            clock: clocks.map_or(0, |clocks| clocks.value(row)),
        }
    }

    /// Returns why the record could not be split into fields, without the prefix that a run adds. Returns None unless
    /// the row is malformed.
    pub fn malformed_reason(&self) -> Option<&str> {
        let at = self.violations.iter().position(|name| name == MALFORMED)?;
        let message = self.messages.get(at).map_or("is malformed", String::as_str);
        Some(message.strip_prefix("the record ").unwrap_or(message))
    }
}

/// A borrowed view of the columns that identify a quarantined row.
pub struct StoredRow<'a> {
    pub json: &'a str,
    pub batch: &'a str,
    pub line: i64,
    pub is_open: bool,
    pub is_malformed: bool,
}

impl<'a> StoredRow<'a> {
    /// The columns that [`Self::at`] needs.
    pub const COLUMNS: [usize; 5] = [field::ROW, field::VIOLATIONS, field::LINE, field::BATCH, field::STATUS];

    pub fn at(columns: &'a [ArrayRef], row: usize) -> Self {
        let violations = columns[field::VIOLATIONS].as_list::<i32>().value(row);
        Self {
            json: text(&columns[field::ROW], row),
            batch: text(&columns[field::BATCH], row),
            line: columns[field::LINE].as_primitive::<Int64Type>().value(row),
            is_open: text(&columns[field::STATUS], row) == OPEN,
            is_malformed: violations.as_string_view().iter().any(|name| name == Some(MALFORMED)),
        }
    }
}

fn text(column: &ArrayRef, row: usize) -> &str {
    column.as_string_view_opt().filter(|texts| texts.is_valid(row)).map_or("", |texts| texts.value(row))
}

/// Selects quarantined rows by their status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StatusFilter {
    Open,
    /// Open or discarded rows, which are the rows that the table does not have.
    Unreleased,
    All,
}

/// Visits the rows that `which` selects, in their stored order. Only `columns` and the status are read.
pub async fn scan(
    reader: &SnapshotReader,
    which: StatusFilter,
    columns: &[usize],
    resources: &ExecResources,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    let mut projection = columns.to_vec();
    projection.extend((!columns.contains(&field::STATUS)).then_some(field::STATUS));
    for file in 0..reader.files.len() {
        let mut batches = reader.read(file, projection.clone());
        while let Some(rows) = batches.try_next().await? {
            resources.workers.check()?;
            let is_wanted = |row: &usize| match which {
                StatusFilter::Open => text(&rows.columns[field::STATUS], *row) == OPEN,
                StatusFilter::Unreleased => text(&rows.columns[field::STATUS], *row) != RELEASED,
                StatusFilter::All => true,
            };
            (0..rows.len).filter(is_wanted).try_for_each(|row| visit(Row::at(&rows.columns, row)))?;
        }
    }
    Ok(())
}

/// Builds a record batch with the quarantine's schema from rows and their statuses.
pub fn to_batch(rows: &[(Row, &'static str)]) -> Result<RecordBatch> {
    let all = || rows.iter().map(|(row, _)| row);
    let texts =
        |of: fn(&Row) -> &String| Arc::new(StringViewArray::from_iter_values(all().map(of))) as ArrayRef;
    let lists = |of: fn(&Row) -> &Vec<String>| {
        let mut lists = text_lists();
        all().for_each(|row| lists.append_value(of(row).iter().map(Some)));
        Arc::new(lists.finish()) as ArrayRef
    };
    let columns: Vec<ArrayRef> = vec![
        texts(|row| &row.json),
        lists(|row| &row.violations),
        lists(|row| &row.messages),
        texts(|row| &row.file),
        Arc::new(Int64Array::from_iter_values(all().map(|row| row.line))),
        texts(|row| &row.batch),
        texts(|row| &row.run),
        Arc::new(
            TimestampMicrosecondArray::from_iter_values(all().map(|row| row.clock)).with_timezone("UTC"),
        ),
        Arc::new(StringViewArray::from_iter_values(rows.iter().map(|(_, status)| *status))),
    ];
    Ok(RecordBatch::try_new(layout().schema(), columns)?)
}
