//! The sheets of a workbook, each of which counts as a file.

use ingestia_common::error::{ErrorKind, Result};
use ingestia_core::plan::Source;

use super::SourceFile;
use super::open::workbook;
use crate::bytes::hex;
use crate::errors::in_file;
use crate::formats::excel::select;

/// Returns one source file for each selected sheet, named like `a.xlsx#Sheet1`. Any other file is returned unchanged.
pub fn split_by_sheet(file: SourceFile, patterns: &[String]) -> Result<Vec<SourceFile>> {
    let book = match file.has_bytes().then(|| workbook(&file)).transpose() {
        // Leave a corrupt workbook for the scan to report.
        Err(error) if error.kind() == ErrorKind::Rejected => None,
        book => book.map_err(|error| in_file(error, &file.identity))?.flatten(),
    };
    let Some(book) = book else { return Ok(vec![file]) };
    let sheets = select(&book, patterns).map_err(|error| in_file(error, &file.identity))?;
    Ok(sheets.into_iter().map(|sheet| file.of_sheet(sheet)).collect())
}

pub fn hash_of_sheet(file: &SourceFile, name: &str) -> Result<String> {
    let mut book = workbook(file)?.ok_or_else(ingestia_storage::cloud::changed)?;
    Ok(hex(book.sheet(name, &Source::default())?.hash()))
}
