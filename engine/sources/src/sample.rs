//! Samples files that have no dictionary yet, so that one can be drafted.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;
use ingestia_common::cast::{self, ParseOptions};
use ingestia_common::error::Result;
use ingestia_core::draft::{Sample, SampleColumn};
use ingestia_core::plan::{Format, Sheets, Source};
use ingestia_core::text::{CastError, Cell, Kind, fold, json};
use ingestia_core::types::DataType;

use crate::delta_table::DeltaVersion;
use crate::errors::{in_file, names};
use crate::reader::{Fractions, GuessedHeader, OpenFile, Projection, ReadOptions, Rows, Shape};
use crate::split::{SourceFile, open_split};

/// Returns the first `rows` rows of a file, and the source options that it needs in addition to the `given` ones.
pub fn sample(file: &SourceFile, given: &Source, rows: usize) -> Result<Sample> {
    let look = |options: Source| look(file, options, rows).map_err(|error| in_file(error, &file.identity));
    let (mut sample, garbled) = look(given.clone())?;
    let mut notes = Vec::new();
    if garbled && given.encoding.is_none() {
        sample = look(Source { encoding: Some("windows-1252".to_owned()), ..given.clone() })?.0;
    }
    if let Some(records) = records_path(&sample).filter(|_| given.records.is_none()) {
        let beside = sample.columns.iter().map(|column| column.name.as_str()).filter(|name| *name != records);
        let beside = Some(names(beside)).filter(|beside| !beside.is_empty());
        notes.extend(beside.map(|beside| {
            format!("Left out: {beside}, outside `records`. Without that option, each document is one row.")
        }));
        sample = look(Source { records: Some(records), ..sample.options })?.0;
    }
    if file.batch_source::<DeltaVersion>().is_some() {
        sample.options.format = Some(Format::Delta);
    }
    sample.notes.extend(notes);
    Ok(sample)
}

/// Reads the file once for the column names and again for the values. The flag is set if some bytes are not UTF-8.
fn look(file: &SourceFile, mut options: Source, rows: usize) -> Result<(Sample, bool)> {
    let (mut open_file, mut parts, _) = first_parts(file, Projection::new(options.clone()), rows)?;
    let mut notes = locate_table(&open_file, &mut options);
    if options.header == Some(false) && open_file.top.is_some() {
        (open_file, parts, _) = first_parts(file, Projection::new(options.clone()), rows)?;
    }
    // Unnamed columns of delimited text cannot be declared. Only JSON supplies names record by record.
    let (in_records, unnamed): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| part.seen.is_some() || options.header == Some(false));
    let unnamed = IndexSet::<_>::from_iter(unnamed.iter().flat_map(|part| &part.extra).map(String::as_str));
    if !unnamed.is_empty() {
        notes.push(format!(
            "Left out, as the header gives them no name: the fields {}, counted from 0.",
            names(unnamed)
        ));
    }
    let (duplicates, own) = split_duplicates(open_file.extra);
    let mut later = IndexSet::<_>::from_iter(in_records.into_iter().flat_map(|part| part.extra));
    if options.header == Some(false)
        && let Some(last) =
            later.iter().filter_map(|name| name.strip_prefix("_c")?.parse::<usize>().ok()).max()
    {
        later = (0..=last).map(|field| format!("_c{field}")).collect();
    }
    let mut known = IndexSet::new();
    let found: Vec<_> = own.into_iter().chain(later).filter(|name| known.insert(fold(name))).collect();

    let mut projection = Projection::new(options.clone());
    for name in &found {
        let input = projection.add_input(name, false, &[&[name]]);
        projection.add_read(input, None, ParseOptions::default());
        projection.positions.push(input);
    }
    let (_, parts, at_end) = first_parts(file, projection, rows)?;
    let count: usize = parts.iter().map(|part| part.lines.len()).sum();
    if let Some((line, reason)) = parts
        .iter()
        .find_map(|part| part.malformed.first().map(|(row, reason)| (part.lines[*row as usize], reason)))
    {
        notes.push(format!(
            "Malformed records go to quarantine. The one on line {line} of {} {reason}.",
            names([&*file.identity])
        ));
    }
    let garbled = (0..found.len()).any(|read| has_cast_error(&parts, read, CastError::Garbled))
        || found.iter().any(|name| name.contains("\\x"));

    let mut columns: Vec<_> =
        found.into_iter().enumerate().map(|(read, name)| column(name, read, &parts, rows)).collect();
    let length = columns.first().map_or(0, |column| column.values.len());
    columns.extend(duplicates.into_iter().map(|name| SampleColumn::new(name, vec![None; length])));
    for (name, value) in file.folders().into_iter().rev().filter(|(name, _)| known.insert(fold(name))) {
        columns.push(SampleColumn::new(name, vec![value; length]));
    }
    Ok((Sample { options, columns, complete: at_end && count <= rows, notes }, garbled))
}

/// Sets the options that locate the table within the file. Returns notes on what those options leave out.
fn locate_table(open_file: &OpenFile, options: &mut Source) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some((name, others)) = &open_file.sheets {
        options.sheet = Some(Sheets::One(name.clone()));
        if !others.is_empty() {
            let others = names(others.iter().map(String::as_str));
            notes.push(format!(
                "Left out: the sheets {others}. `sheet` takes a list of those with the same columns."
            ));
        }
    }
    let Some(GuessedHeader { line, above, has_values, is_record }) = &open_file.top else { return notes };
    if *has_values && !is_record {
        notes.push(format!(
            "Line {line} is taken for a header that names years or dates. If it is a row, use --no-header."
        ));
    } else if *is_record {
        options.header = Some(false);
        notes.push(format!(
            "Line {line} holds numbers or dates, so it is taken for a row and not for a header."
        ));
    }
    // A title needs no option, and may be longer in the next file.
    if above.iter().any(|row| row.filled() > 1 || *is_record) {
        options.skip_rows = line - 1;
    }
    notes.extend((!above.is_empty()).then(|| format!("Left out: what stands above line {line}.")));
    notes
}

/// Separates the duplicate names from the unique ones. Columns bind by name, so duplicates cannot be read.
fn split_duplicates(names: Vec<String>) -> (Vec<String>, Vec<String>) {
    let mut seen = HashSet::new();
    let shared: HashSet<_> =
        names.iter().map(|name| fold(name)).filter(|name| !seen.insert(name.clone())).collect();
    names.into_iter().partition(|name| shared.contains(&fold(name)))
}

/// Decodes enough parts to cover `rows` rows. The flag is set if the file has no more parts.
fn first_parts(
    file: &SourceFile,
    projection: Projection,
    rows: usize,
) -> Result<(OpenFile, Vec<Rows>, bool)> {
    let (mut open_file, _) = open_split(file, &ReadOptions::of(Arc::new(projection)))?;
    let mut parts = Vec::<Rows>::new();
    let mut count = 0;
    while let Some(decode) = open_file.reader.next()? {
        if count >= rows {
            return Ok((open_file, parts, false));
        }
        let part = decode()?;
        count += part.lines.len();
        parts.push(part);
    }
    Ok((open_file, parts, true))
}

fn has_cast_error(parts: &[Rows], read: usize, expected: CastError) -> bool {
    let values = parts.iter().filter_map(|part| part.values[read].as_ref());
    values.flat_map(|values| &values.converted.errors).any(|(_, cast_error)| *cast_error == expected)
}

fn column(name: String, read: usize, parts: &[Rows], rows: usize) -> SampleColumn {
    let decoded = || parts.iter().filter_map(|part| Some((part, part.values[read].as_ref()?)));
    let texts = decoded().flat_map(|(part, values)| {
        let is_valid =
            |row: &usize| part.malformed.binary_search_by_key(&(*row as u32), |(row, _)| *row).is_err();
        (0..part.lines.len()).filter(is_valid).map(|row| cast::text(&values.converted.array, row))
    });
    let values: Vec<_> = texts.take(rows).collect();
    let is_nested = decoded().any(|(_, values)| values.kinds.contains(&Kind::Json));
    let data_type = match decoded().next() {
        Some((part, decoded)) if part.source_records.is_typed() => Some(decoded.data_type.clone()),
        _ => is_nested.then(|| nested_type(&values)),
    };
    SampleColumn {
        data_type,
        has_nanos: has_cast_error(parts, read, CastError::SubMicrosecond),
        ..SampleColumn::new(name, values)
    }
}

/// Infers one type for a column of JSON texts.
pub fn nested_type(values: &[Option<String>]) -> DataType {
    let mut shape = Shape::default();
    for text in values.iter().flatten() {
        shape.add(json::value(text).unwrap_or(Cell::new(Kind::Text, text)));
    }
    shape.data_type(Fractions::Double, &DataType::String)
}

/// For a file with a single JSON record, returns the path to the record's only array of objects.
fn records_path(sample: &Sample) -> Option<String> {
    fn arrays(path: &str, data_type: &DataType) -> Vec<String> {
        match data_type {
            DataType::Array(item) if matches!(**item, DataType::Struct(_)) => vec![path.to_owned()],
            DataType::Struct(fields) => {
                fields.iter().flat_map(|(name, inner)| arrays(&format!("{path}.{name}"), inner)).collect()
            }
            _ => Vec::new(),
        }
    }
    let typed = sample.columns.iter().filter(|column| sample.complete && column.values.len() == 1);
    let mut paths: Vec<_> =
        typed.filter_map(|column| Some(arrays(&column.name, column.data_type.as_ref()?))).flatten().collect();
    paths.pop().filter(|_| paths.is_empty())
}
