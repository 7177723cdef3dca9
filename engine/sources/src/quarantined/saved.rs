//! Reads an export of the quarantine, in whichever format a spreadsheet saved it.

use std::path::Path;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::Source;
use ingestia_table::run_log::FormatFamily;

use crate::errors::{at_line, in_file, rejection, unreadable};
use crate::reader::{Members, OpenFile, Projection, ReadOptions};
use crate::split::{SourceFile, open_split};

/// Calls `visit` with each row's line, format family and cells. The header is the row that has the column `key`.
pub fn read_saved(
    path: &Path,
    encoding: Option<&str>,
    key: &str,
    mut visit: impl FnMut(u64, FormatFamily, Members) -> Result<()>,
) -> Result<()> {
    let name = path.display().to_string();
    let mut read = || {
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            // The export must be a regular file, since it is read again after each commit conflict.
            return Err(rejection(Code::NotAnExport, "this is a folder or a pipe", "name the saved file"));
        }
        let file = SourceFile::local(name.clone(), path.to_owned(), &metadata);
        let mut open_file = open_saved(&file, encoding, key)?;
        if warns(&open_file, Code::EmptyFile) {
            return Err(rejection(
                Code::NotAnExport,
                "the file is empty",
                "make one with `quarantine export`",
            ));
        }
        while let Some(decode) = open_file.reader.next()? {
            let rows = decode()?;
            if let Some((row, _)) = rows.malformed.first() {
                let help = "give it as many fields as the header, and quote a value that holds the delimiter";
                let error = rejection(Code::MalformedExport, "this record does not fit the header", help);
                return Err(at_line(error, rows.lines[*row as usize] as u64));
            }
            for (row, &line) in rows.lines.iter().enumerate() {
                visit(line as u64, open_file.format_info.family, Members(rows.source_records.members(row)))?;
            }
        }
        file.check_unchanged()
    };
    read().map_err(|error| in_file(error, &name))
}

/// Opens the export. No exported column name starts with a space, so a space after each delimiter is part of the
/// delimiter.
fn open_saved(file: &SourceFile, encoding: Option<&str>, key: &str) -> Result<OpenFile> {
    let open_with = |delimiter: Option<&str>| {
        let encoding = encoding.map(str::to_owned);
        let delimiter = delimiter.map(str::to_owned);
        let mut projection = Projection::new(Source { encoding, delimiter, ..Source::default() });
        projection.add_input(key, false, &[&[key]]);
        let read_options = ReadOptions::of(Arc::new(projection));
        open_split(file, &read_options).map(|(open_file, _)| open_file)
    };
    let open_file = open_with(None)?;
    if !warns(&open_file, Code::SpaceAfterDelimiter) {
        return Ok(open_file);
    }
    [", ", "; ", "\t ", "| "].into_iter().find_map(|delimiter| open_with(Some(delimiter)).ok()).ok_or_else(
        || rejection(Code::MalformedExport, "a space follows each delimiter", "save the file without them"),
    )
}

fn warns(open_file: &OpenFile, code: Code) -> bool {
    open_file.warnings.iter().any(|warning| warning.is(code))
}
