//! Looks at a file of which nothing is declared, so that a dictionary can be drafted for it.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::draft::{Sample, SampleColumn};
use ingestia_core::plan::{Format, Source};
use ingestia_core::text::{Cell, Kind, Misfit, fold, json};
use ingestia_core::types::DataType;

use super::file::Origin;
use super::list::find;
use super::open::open;
use super::problems::in_file;
use super::reader::{Opened, Request, Rows};
use super::shape::Shape;
use super::wanted::Wanted;
use super::{SourceFile, limits};
use crate::convert::{self, Spelling};
use crate::location::Location;
use crate::{Error, Result};

/// The first `rows` rows of a file, or of the first file of a folder or glob.
pub(crate) fn sample(path: &Location, options: &Source, rows: usize) -> Result<Sample> {
    let base = std::env::current_dir().unwrap_or_default();
    let files = find(path, &base, options, Default::default())?;
    let Some(file) = files.first().filter(|file| file.repeatable()) else {
        let fault = Diagnostic::error("no_source", "a dictionary cannot be drafted from a pipe");
        return Err(Error::usage(fault.with_help("save it as a file first")));
    };
    let look = |options: Source| look(file, options, rows).map_err(|error| in_file(error, &file.identity));
    let (mut sample, garbled) = look(options.clone())?;
    if garbled && options.encoding.is_none() {
        sample = look(Source { encoding: Some("windows-1252".to_owned()), ..sample.options })?.0;
    }
    if let Some(records) = records_path(&sample).filter(|_| options.records.is_none()) {
        sample = look(Source { records: Some(records), ..sample.options })?.0;
    }
    if let Origin::Delta(_) = file.origin {
        sample.options.format = Some(Format::Delta);
    }
    Ok(sample)
}

/// Reads once for the names and once for their values. The flag tells of bytes that are not UTF-8.
fn look(file: &SourceFile, mut options: Source, rows: usize) -> Result<(Sample, bool)> {
    let (opened, parts, _) = first_parts(file, Wanted::new(options.clone()), rows)?;
    options.sheet = options.sheet.or(opened.sheet);
    // Unnamed columns of text could not be declared; only JSON tells its names record by record.
    let in_records = parts.into_iter().filter(|part| part.seen.is_some() || options.header == Some(false));
    let mut known = IndexSet::new();
    let (twins, own) = twins_and_others(opened.extra);
    let names: Vec<_> = own
        .into_iter()
        .chain(in_records.flat_map(|part| part.extra))
        .filter(|name| known.insert(fold(name)))
        .collect();

    let mut wanted = Wanted::new(options.clone());
    for name in &names {
        let input = wanted.add_input(name, false, &[&[name]]);
        wanted.add_read(input, None, Spelling::default());
        wanted.positions.push(input);
    }
    let (_, parts, at_end) = first_parts(file, wanted, rows)?;
    let count: usize = parts.iter().map(|part| part.lines.len()).sum();
    let misfits = parts
        .iter()
        .flat_map(|part| part.values.iter().flatten())
        .flat_map(|values| &values.converted.misfits);
    let garbled = misfits.into_iter().any(|(_, misfit)| *misfit == Misfit::Garbled)
        || names.iter().any(|name| name.contains("\\x"));

    let mut columns: Vec<_> =
        names.into_iter().enumerate().map(|(read, name)| column(name, read, &parts, rows)).collect();
    let length = columns.first().map_or(0, |column| column.values.len());
    columns.extend(twins.into_iter().map(|name| SampleColumn {
        name,
        data_type: None,
        values: vec![None; length],
    }));
    for (name, value) in file.folders().into_iter().rev().filter(|(name, _)| known.insert(fold(name))) {
        columns.push(SampleColumn { name, data_type: None, values: vec![value; length] });
    }
    Ok((Sample { options, columns, complete: at_end && count <= rows }, garbled))
}

/// Columns bind by name, so those that share one cannot be read.
fn twins_and_others(names: Vec<String>) -> (Vec<String>, Vec<String>) {
    let mut seen = HashSet::new();
    let shared: HashSet<_> =
        names.iter().map(|name| fold(name)).filter(|name| !seen.insert(name.clone())).collect();
    names.into_iter().partition(|name| shared.contains(&fold(name)))
}

/// Enough parts for this many rows, and whether they are all.
fn first_parts(file: &SourceFile, wanted: Wanted, rows: usize) -> Result<(Opened, Vec<Rows>, bool)> {
    let request = Request { wanted: Arc::new(wanted), folders: Arc::new([]), part_size: limits::PART };
    let (mut opened, _) = open(file, &request)?;
    let (mut parts, mut count) = (Vec::<Rows>::new(), 0);
    while let Some(decode) = opened.reader.next()? {
        if count >= rows {
            return Ok((opened, parts, false));
        }
        let part = decode()?;
        count += part.lines.len();
        parts.push(part);
    }
    Ok((opened, parts, true))
}

fn column(name: String, read: usize, parts: &[Rows], rows: usize) -> SampleColumn {
    let held = || parts.iter().filter_map(|part| Some((part, part.values[read].as_ref()?)));
    let texts = held().flat_map(|(part, values)| {
        let sound =
            |row: &usize| part.malformed.binary_search_by_key(&(*row as u32), |(row, _)| *row).is_err();
        (0..part.lines.len()).filter(sound).map(|row| convert::text(&values.converted.array, row))
    });
    let values: Vec<_> = texts.take(rows).collect();
    let data_type = held().next().and_then(|(part, held)| match &held.shape {
        Some(shape) if shape.is_nested() => Some(nested_type(&values)),
        _ => part.sent.is_typed().then(|| held.data_type.clone()),
    });
    SampleColumn { name, data_type, values }
}

fn nested_type(values: &[Option<String>]) -> DataType {
    let mut shape = Shape::default();
    for text in values.iter().flatten() {
        shape.add(json::value(text).unwrap_or(Cell::new(Kind::Text, text)));
    }
    shape.data_type()
}

/// In a file that is one JSON record, the path to its only array of objects.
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
