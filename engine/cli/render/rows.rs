//! A query's rows as an aligned grid.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::{CellAlignment, Table, TableComponent, presets};

use super::text::{DIM, counted, inert, paint};

/// The text of each cell, row by row.
pub fn cells(batch: &RecordBatch) -> Result<Vec<Vec<String>>, ArrowError> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    // Line breaks are kept in EXPLAIN output, which is a tree. In data they are escaped, as they could look like
    // another row.
    let is_plan = batch.schema().fields().iter().map(|field| field.name()).eq(["plan_type", "plan"]);
    let cell = |text: String| {
        if is_plan {
            text.lines().map(inert).collect::<Vec<_>>().join("\n")
        } else {
            inert(&text).into_owned()
        }
    };
    let row = |row| columns.iter().map(|column| cell(column.value(row).to_string())).collect();
    Ok((0..batch.num_rows()).map(row).collect())
}

pub fn grid(schema: &Schema, rows: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_style(TableComponent::HeaderLines, '─');
    table.set_style(TableComponent::MiddleHeaderIntersections, '┼');
    table.set_style(TableComponent::VerticalLines, '│');
    table.set_header(schema.fields().iter().map(|field| inert(field.name()))).add_rows(rows);
    for (column, field) in table.column_iter_mut().zip(schema.fields()) {
        if field.data_type().is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

pub fn total(rows: u64) -> String {
    format!("{}\n", paint(DIM, format!("({})", counted(rows, "row"))))
}
