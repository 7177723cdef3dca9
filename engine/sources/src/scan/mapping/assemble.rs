//! Builds a chunk from a part's rows: fills in partition values, evaluates computed columns, and collects row errors.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, UInt32Array, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{nullif, take};
use arrow::datatypes::DataType as Arrow;
use ingestia_common::cast::{self, CastResult, Reasons, RowError, RowErrorKind};
use ingestia_common::error::Result;
use ingestia_core::text::{Cell, Kind};
use ingestia_core::types::DataType;
use ingestia_eval::rows_that_are;
use parking_lot::Mutex;

use super::formula::{Computation, ComputedValues, Part};
use super::original::Row;
use super::time::times_by_line;
use super::{ColumnMapping, is_source_line};
use crate::reader::{Folder, Read, Rows, Values};
use crate::scan::chunk::Chunk;
use crate::scan::findings::Findings;

/// The file that a part belongs to, and its state.
pub struct PartContext<'a> {
    pub file: usize,
    pub identity: &'a str,
    pub folders: &'a Arc<[Folder]>,
    pub findings: &'a Mutex<Findings>,
}

/// A chunk under construction.
pub(super) struct ChunkBuilder<'a> {
    lines: &'a [i64],
    identity: &'a str,
    values: Vec<Values>,
    sensitive: &'a [bool],
    columns: Vec<ArrayRef>,
    /// For each column, the rows in which it or one of its dependencies has an error.
    invalid_rows: Vec<Vec<u32>>,
    malformed: Vec<bool>,
    row_errors: Vec<RowError>,
}

impl ColumnMapping {
    pub fn chunk(&self, mut rows: Rows, context: &PartContext) -> Result<Chunk> {
        let records = rows.lines.len() as u64;
        let mut undecided = None;
        if let Some(filter) = &self.filter {
            let (stays, has_errors) = filter.apply(self, &rows, context)?;
            undecided = has_errors.then_some(&filter.condition);
            rows = rows.select(stays)?;
        }
        let mut builder = self.build(rows.values, &rows.lines, &rows.malformed, None, context)?;
        undecided.map(|condition| builder.compute(condition, RowErrorKind::Filter)).transpose()?;
        let deletes = self.delete_when.as_ref().map(|condition| builder.deletes(condition)).transpose()?;
        let times = self.snapshot_time.as_ref().map(|time| builder.times(time, false));

        let mut findings = context.findings.lock();
        findings.add_times(times.transpose()?.unwrap_or_default());
        findings.add_extra(rows.extra);
        findings.add_seen(rows.seen);
        findings.rows += records;
        findings.has_unfiltered_rows |= !rows.lines.is_empty();
        for (values, read) in builder.values.iter().zip(&self.projection.reads) {
            let name = &self.projection.inputs[read.input].name;
            findings.add_marks(name, values.converted.marks);
            findings.add_extra(values.converted.undeclared.iter().map(|field| format!("{name}.{field}")));
        }
        let ChunkBuilder { columns, row_errors, .. } = builder;
        Ok(Chunk {
            sequence: 0,
            file: context.file,
            columns,
            filtered: records - rows.lines.len() as u64,
            lines: rows.lines.into(),
            deletes,
            row_errors,
            original: Arc::new(Row { source_records: rows.source_records, folders: context.folders.clone() }),
        })
    }

    /// Reads every column, and computes all others or only the `needed` ones.
    pub(super) fn build<'a>(
        &'a self,
        values: Vec<Option<Values>>,
        lines: &'a [i64],
        malformed: &Reasons,
        needed: Option<&BTreeSet<usize>>,
        context: &PartContext<'a>,
    ) -> Result<ChunkBuilder<'a>> {
        let mut builder = self.begin(values, lines, context)?;
        for (row, reason) in malformed.iter().cloned() {
            builder.malformed[row as usize] = true;
            builder.row_errors.push(RowError { row, kind: RowErrorKind::Malformed, reason, value: None });
        }
        for &(column, read) in &self.read {
            builder.columns[column] = builder.values[read].converted.array.clone();
            builder.invalid_rows[column] =
                builder.report(cast_errors(&builder.values[read], RowErrorKind::Type(column)), &[]);
        }
        for (column, computation) in
            self.computed.iter().filter(|(at, _)| needed.is_none_or(|own| own.contains(at)))
        {
            let (computed, invalid_rows) = builder.compute(computation, RowErrorKind::Type(*column))?;
            context.findings.lock().add_marks(&self.plan.columns[*column].name, computed.marks);
            (builder.columns[*column], builder.invalid_rows[*column]) = (computed.array, invalid_rows);
        }
        Ok(builder)
    }

    fn begin<'a>(
        &'a self,
        values: Vec<Option<Values>>,
        lines: &'a [i64],
        context: &PartContext<'a>,
    ) -> Result<ChunkBuilder<'a>> {
        let folders = self.projection.in_folders(context.folders);
        let rows = lines.len();
        let filled = values.into_iter().zip(&self.projection.reads).map(|(values, read)| {
            // A JSON record or a sheet shows only row by row whether it has a column.
            if read.to.is_none()
                && is_source_line(&self.projection.inputs[read.input].name)
                && values.as_ref().is_none_or(|values| !values.kinds.is_empty())
            {
                return Ok(line_numbers(lines));
            }
            let folder = folders[read.input].and_then(|(_, value)| value.as_deref());
            values.map_or_else(|| constant(folder, read, rows), Ok)
        });
        Ok(ChunkBuilder {
            lines,
            identity: context.identity,
            sensitive: &self.sensitive,
            values: filled.collect::<Result<_>>()?,
            columns: vec![new_empty_array(&Arrow::Null); self.plan.columns.len()],
            invalid_rows: vec![Vec::new(); self.plan.columns.len()],
            malformed: vec![false; rows],
            row_errors: Vec::new(),
        })
    }
}

impl ChunkBuilder<'_> {
    /// Records the first error of each row that is neither malformed nor in `excused`. Returns the rows that got one.
    fn report(&mut self, mut row_errors: Vec<RowError>, excused: &[u32]) -> Vec<u32> {
        row_errors.retain(|row_error| {
            !self.malformed[row_error.row as usize] && excused.binary_search(&row_error.row).is_err()
        });
        row_errors.sort_by_key(|row_error| row_error.row);
        row_errors.dedup_by_key(|row_error| row_error.row);
        let rows = row_errors.iter().map(|row_error| row_error.row).collect();
        self.row_errors.extend(row_errors);
        rows
    }

    fn run(&self, computation: &Computation) -> Result<ComputedValues> {
        computation.run(&Part {
            columns: &self.columns,
            values: &self.values,
            identity: self.identity,
            lines: self.lines,
        })
    }

    /// Evaluates a computation. Also returns the rows in which the result is NULL because of an error.
    pub fn compute(
        &mut self,
        computation: &Computation,
        kind: RowErrorKind,
    ) -> Result<(ComputedValues, Vec<u32>)> {
        let mut invalid_rows: Vec<_> =
            computation.columns.iter().flat_map(|&column| &self.invalid_rows[column]).copied().collect();
        invalid_rows.sort_unstable();
        invalid_rows.dedup();
        let mut computed = self.run(computation)?;
        let mut row_errors: Vec<_> =
            computation.reads.iter().flat_map(|&read| cast_errors(&self.values[read], kind)).collect();
        let input = |row: u32| match computation.reads[..] {
            [read] => cast::text(&self.values[read].converted.array, row as usize),
            _ => None,
        };
        row_errors.extend(computed.errors.drain(..).map(|(row, reason)| RowError {
            row,
            kind,
            reason,
            value: input(row),
        }));
        if computation.reads.iter().any(|&read| self.sensitive[read]) {
            row_errors.iter_mut().for_each(|row_error| row_error.value = None);
        }
        row_errors.extend(computed.cast_errors.drain(..).map(|(row, reason, value)| RowError {
            row,
            kind,
            reason,
            value,
        }));
        let failed_rows = self.report(row_errors, &invalid_rows);
        invalid_rows.extend(failed_rows);
        if !invalid_rows.is_empty() || self.malformed.contains(&true) {
            computed.array = self.without(&computed.array, invalid_rows.iter().copied())?;
        }
        Ok((computed, invalid_rows))
    }

    /// Sets the results to NULL in `rows` and in the malformed rows.
    fn without(&self, results: &ArrayRef, rows: impl Iterator<Item = u32>) -> Result<ArrayRef> {
        let mut is_unknown = self.malformed.clone();
        rows.for_each(|row| is_unknown[row as usize] = true);
        Ok(nullif(results, &BooleanArray::from(is_unknown))?)
    }

    /// Evaluates `snapshot_time`. A row without a time is an error of the file, not of the row, unless it
    /// `may_lack` one.
    pub fn times(&self, time: &Computation, may_lack: bool) -> Result<Vec<(Option<String>, u64)>> {
        let computed = self.run(time)?;
        let mut is_invalid = vec![may_lack; self.lines.len()];
        self.row_errors.iter().for_each(|row_error| is_invalid[row_error.row as usize] = true);
        let times = self.without(&computed.array, computed.errors.iter().map(|(row, _)| *row))?;
        times_by_line(&times, self.lines, |row| is_invalid[row])
    }

    pub fn deletes(&mut self, condition: &Computation) -> Result<BooleanBuffer> {
        let (computed, _) = self.compute(condition, RowErrorKind::DeleteWhen)?;
        Ok(rows_that_are(true, &computed.array))
    }
}

fn cast_errors(values: &Values, kind: RowErrorKind) -> Vec<RowError> {
    let reasons = values.converted.reasons(&values.data_type).into_iter().zip(&values.invalid_values);
    reasons.map(|((row, reason), value)| RowError { row, kind, reason, value: value.clone() }).collect()
}

/// Repeats a partition value, or NULL, for every row.
fn constant(text: Option<&str>, read: &Read, rows: usize) -> Result<Values> {
    let data_type = read.to.clone().unwrap_or(DataType::String);
    let cell = text.map_or(Cell::NULL, |text| Cell::new(Kind::Text, text));
    let one = cast::from_cells(&[cell], &data_type, &read.parse_options)?;
    let array = take(&one.array, &UInt32Array::from_value(0, rows), None)?;
    let cast_errors: Vec<_> = one
        .errors
        .iter()
        .flat_map(|&(_, cast_error)| (0..rows as u32).map(move |row| (row, cast_error)))
        .collect();
    let invalid_values = vec![text.map(str::to_owned); cast_errors.len()];
    Ok(Values {
        converted: CastResult { array, errors: cast_errors, ..one },
        data_type,
        // A column that the file lacks has no type of its own.
        kinds: vec![Kind::Null; if text.is_none() && read.to.is_none() { rows } else { 0 }],
        invalid_values,
    })
}

fn line_numbers(lines: &[i64]) -> Values {
    Values {
        converted: CastResult::without_errors(Arc::new(Int64Array::from(lines.to_vec()))),
        data_type: DataType::BigInt,
        kinds: Vec::new(),
        invalid_values: Vec::new(),
    }
}
