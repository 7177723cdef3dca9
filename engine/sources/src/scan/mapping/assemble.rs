//! Builds a chunk from a part's rows: fills in partition values, evaluates computed columns, and collects row errors.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{nullif, take};
use arrow::datatypes::DataType as Arrow;
use ingestia_common::cast::{self, CastResult, RowError, RowErrorKind};
use ingestia_common::error::Result;
use ingestia_core::text::{Cell, Kind};
use ingestia_core::types::DataType;
use parking_lot::Mutex;

use super::ColumnMapping;
use super::formula::{Computation, Computed, Part};
use super::original::Row;
use super::time::times_by_line;
use crate::reader::{Folder, Read, Rows, Values};
use crate::scan::chunk::Chunk;
use crate::scan::findings::Findings;

/// The position of a part in the scan, and the state of its file.
pub struct Place<'a> {
    pub sequence: u64,
    pub file: usize,
    pub identity: &'a str,
    pub folders: &'a Arc<[Folder]>,
    pub findings: &'a Mutex<Findings>,
}

/// A chunk under construction.
struct Work<'a> {
    lines: &'a [i64],
    identity: &'a str,
    values: Vec<Values>,
    sensitive: &'a [bool],
    columns: Vec<ArrayRef>,
    /// For each column, the rows in which it or one of its dependencies has an error.
    spoiled: Vec<Vec<u32>>,
    malformed: Vec<bool>,
    faults: Vec<RowError>,
}

impl ColumnMapping {
    pub fn chunk(&self, rows: Rows, place: &Place) -> Result<Chunk> {
        let mut work = self.begin(rows.values, &rows.lines, place)?;
        for (row, reason) in rows.malformed {
            work.malformed[row as usize] = true;
            work.faults.push(RowError { row, kind: RowErrorKind::Malformed, reason, value: None });
        }
        for &(column, read) in &self.read {
            work.columns[column] = work.values[read].converted.array.clone();
            work.spoiled[column] = work.report(misfits(&work.values[read], RowErrorKind::Type(column)), &[]);
        }
        for (column, computation) in &self.computed {
            let (computed, spoiled) = work.compute(computation, RowErrorKind::Type(*column))?;
            place.findings.lock().add_marks(&self.plan.columns[*column].name, computed.marks);
            (work.columns[*column], work.spoiled[*column]) = (computed.array, spoiled);
        }
        let deletes = self.delete_when.as_ref().map(|condition| work.deletes(condition)).transpose()?;
        let times = self.snapshot_time.as_ref().map(|time| work.times(time));

        let mut findings = place.findings.lock();
        findings.add_times(times.transpose()?.unwrap_or_default());
        findings.add_extra(rows.extra);
        findings.add_seen(rows.seen);
        findings.rows += rows.lines.len() as u64;
        for (values, read) in work.values.iter().zip(&self.wanted.reads) {
            let name = &self.wanted.inputs[read.input].name;
            findings.add_marks(name, values.converted.marks);
            findings.add_extra(values.converted.undeclared.iter().map(|field| format!("{name}.{field}")));
        }
        let Work { columns, faults, .. } = work;
        Ok(Chunk {
            sequence: place.sequence,
            file: place.file,
            columns,
            lines: rows.lines.into(),
            deletes,
            faults,
            original: Arc::new(Row { sent: rows.sent, folders: place.folders.clone() }),
        })
    }

    fn begin<'a>(
        &'a self,
        values: Vec<Option<Values>>,
        lines: &'a [i64],
        place: &Place<'a>,
    ) -> Result<Work<'a>> {
        let (folders, rows) = (self.wanted.in_folders(place.folders), lines.len());
        let filled = values.into_iter().zip(&self.wanted.reads).map(|(values, read)| {
            let folder = folders[read.input].and_then(|(_, value)| value.as_deref());
            values.map_or_else(|| constant(folder, read, rows), Ok)
        });
        Ok(Work {
            lines,
            identity: place.identity,
            sensitive: &self.sensitive,
            values: filled.collect::<Result<_>>()?,
            columns: vec![new_empty_array(&Arrow::Null); self.plan.columns.len()],
            spoiled: vec![Vec::new(); self.plan.columns.len()],
            malformed: vec![false; rows],
            faults: Vec::new(),
        })
    }
}

impl Work<'_> {
    /// Records the first error of each row that is neither malformed nor in `excused`. Returns the rows that got one.
    fn report(&mut self, mut faults: Vec<RowError>, excused: &[u32]) -> Vec<u32> {
        faults.retain(|fault| {
            !self.malformed[fault.row as usize] && excused.binary_search(&fault.row).is_err()
        });
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        let rows = faults.iter().map(|fault| fault.row).collect();
        self.faults.extend(faults);
        rows
    }

    fn run(&self, computation: &Computation) -> Result<Computed> {
        computation.run(&Part {
            columns: &self.columns,
            values: &self.values,
            identity: self.identity,
            lines: self.lines,
        })
    }

    /// Evaluates a computation. Also returns the rows in which the result is NULL because of an error.
    fn compute(&mut self, computation: &Computation, kind: RowErrorKind) -> Result<(Computed, Vec<u32>)> {
        let mut spoiled: Vec<_> =
            computation.columns.iter().flat_map(|&column| &self.spoiled[column]).copied().collect();
        spoiled.sort_unstable();
        spoiled.dedup();
        let mut computed = self.run(computation)?;
        let mut faults: Vec<_> =
            computation.reads.iter().flat_map(|&read| misfits(&self.values[read], kind)).collect();
        let input = |row: u32| match computation.reads[..] {
            [read] => cast::text(&self.values[read].converted.array, row as usize),
            _ => None,
        };
        faults.extend(computed.errors.drain(..).map(|(row, reason)| RowError {
            row,
            kind,
            reason,
            value: input(row),
        }));
        if computation.reads.iter().any(|&read| self.sensitive[read]) {
            faults.iter_mut().for_each(|fault| fault.value = None);
        }
        faults.extend(computed.misfits.drain(..).map(|(row, reason, value)| RowError {
            row,
            kind,
            reason,
            value,
        }));
        let faulty = self.report(faults, &spoiled);
        spoiled.extend(faulty);
        if !spoiled.is_empty() || self.malformed.contains(&true) {
            computed.array = self.without(&computed.array, spoiled.iter().copied())?;
        }
        Ok((computed, spoiled))
    }

    /// Sets the results to NULL in `rows` and in the malformed rows.
    fn without(&self, results: &ArrayRef, rows: impl Iterator<Item = u32>) -> Result<ArrayRef> {
        let mut is_unknown = self.malformed.clone();
        rows.for_each(|row| is_unknown[row as usize] = true);
        Ok(nullif(results, &BooleanArray::from(is_unknown))?)
    }

    /// Evaluates `snapshot_time`. A row without a time is an error of the file, not of the row.
    fn times(&self, time: &Computation) -> Result<Vec<(Option<String>, u64)>> {
        let (computed, mut is_invalid) = (self.run(time)?, vec![false; self.lines.len()]);
        self.faults.iter().for_each(|fault| is_invalid[fault.row as usize] = true);
        let times = self.without(&computed.array, computed.errors.iter().map(|(row, _)| *row))?;
        times_by_line(&times, self.lines, |row| is_invalid[row])
    }

    fn deletes(&mut self, condition: &Computation) -> Result<BooleanBuffer> {
        let (computed, _) = self.compute(condition, RowErrorKind::DeleteWhen)?;
        let results = computed.array.as_boolean();
        Ok(results.nulls().map_or_else(|| results.values().clone(), |nulls| results.values() & nulls.inner()))
    }
}

fn misfits(values: &Values, kind: RowErrorKind) -> Vec<RowError> {
    let reasons = values.converted.reasons(&values.data_type).into_iter().zip(&values.misfit_values);
    reasons.map(|((row, reason), value)| RowError { row, kind, reason, value: value.clone() }).collect()
}

/// Repeats a partition value, or NULL, for every row.
fn constant(text: Option<&str>, read: &Read, rows: usize) -> Result<Values> {
    let data_type = read.to.clone().unwrap_or(DataType::String);
    let cell = text.map_or(Cell::NULL, |text| Cell::new(Kind::Text, text));
    let one = cast::from_cells(&[cell], &data_type, &read.spelling)?;
    let array = take(&one.array, &UInt32Array::from_value(0, rows), None)?;
    let misfits: Vec<_> =
        one.misfits.iter().flat_map(|&(_, misfit)| (0..rows as u32).map(move |row| (row, misfit))).collect();
    let misfit_values = vec![text.map(str::to_owned); misfits.len()];
    Ok(Values {
        converted: CastResult { array, misfits, ..one },
        data_type,
        // A column that the file lacks has no type of its own.
        kinds: vec![Kind::Null; if text.is_none() && read.to.is_none() { rows } else { 0 }],
        misfit_values,
    })
}
