//! Tests that write files to a temporary folder, and read them as a run would.

mod csv;
mod excel;
mod files;
mod formulas;
mod json;
mod parquet;
mod quarantined;

use std::path::PathBuf;

use ingestia_common::cast::{self, RowErrorKind};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_eval::Environment;
use ingestia_project::project::{LoadOptions, Project, Table};
use tempfile::TempDir;

use crate::files::list;
use crate::limits;
use crate::scan::{Chunk, FileRead, Scan};
use crate::split::SourceFile;

const AB: &str = "a: {data_type: int}, b: {data_type: string}";
const SALES: &str = "name: {data_type: string}, day: {data_type: date}, amount: {data_type: 'decimal(9,2)'}";

/// A folder with one dictionary, whose source is the folder `in`.
struct Case {
    folder: TempDir,
    table: Table,
}

#[derive(Debug, PartialEq)]
struct Read {
    /// The line, then each value: `-` for NULL, and `!` followed by the source's text for an error.
    rows: Vec<String>,
    originals: Vec<String>,
    reasons: Vec<String>,
    extra: Vec<String>,
    warnings: Vec<String>,
    hashes: Vec<ingestia_table::run_log::ContentHash>,
}

impl Case {
    fn new(columns: &str, options: &str) -> Self {
        Self::with_table(columns, options, "write_mode: append")
    }

    fn with_table(columns: &str, options: &str, table: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("t.yaml");
        let table =
            format!("table: {{schema: s, {table}}}, source: {{path: in, {options}}}, columns: {{{columns}}}");
        std::fs::write(&path, format!("data_dictionary: {{t: {{{table}}}}}")).unwrap();
        let table = Project::load(&[path], &LoadOptions::default()).unwrap().tables()[0].clone();
        Self { folder, table }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("in").join(name)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    fn scan(&self, files: Vec<SourceFile>, part_size: usize) -> Result<Scan> {
        let environment = Environment { now: chrono::DateTime::UNIX_EPOCH };
        let splits = crate::scan::ScanSplits { part_size, ..crate::scan::ScanSplits::all(files.len()) };
        Scan::new(self.table.plan().clone(), files, environment, splits)
    }

    /// Decodes the parts last to first, since no order is promised.
    fn read_files(&self, files: Vec<SourceFile>, part_size: usize) -> Result<Read> {
        let scan = self.scan(files, part_size)?;
        let parts = std::iter::from_fn(|| scan.next().transpose()).collect::<Result<Vec<_>>>()?;
        let chunks: Vec<_> =
            parts.into_iter().rev().map(|part| part.decode()?.collect::<Result<Vec<_>>>()).collect();
        let chunks = chunks.into_iter().rev().collect::<Result<Vec<_>>>()?.concat();
        Ok(Read::new(&chunks, &scan.finish()?))
    }

    /// Reads the files, and asserts that the result is the same for every part size.
    fn result(&self) -> Result<Read> {
        let read = |size| list(&self.table, None).and_then(|files| self.read_files(files, size));
        let whole = read(limits::PART);
        for size in [1, 7, 100] {
            assert_eq!(
                read(size).as_ref().map_err(Error::to_string),
                whole.as_ref().map_err(Error::to_string),
                "{size}"
            );
        }
        whole
    }

    fn read(&self) -> Read {
        self.result().unwrap()
    }

    #[track_caller]
    fn assert_rejected(&self, words: &[&str]) {
        let error = self.result().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rejected, "{error}");
        assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
    }
}

impl Read {
    fn new(chunks: &[Chunk], files: &[FileRead]) -> Self {
        let rows = || chunks.iter().flat_map(|chunk| (0..chunk.len()).map(move |row| (chunk, row)));
        let row_errors = |(chunk, row): (&Chunk, usize)| -> Vec<_> {
            chunk
                .row_errors
                .iter()
                .filter(|row_error| row_error.row as usize == row)
                .map(|row_error| row_error.reason.to_string())
                .collect()
        };
        chunks
            .iter()
            .flat_map(|chunk| &chunk.columns)
            .for_each(|column| column.to_data().validate_full().unwrap());
        Self {
            rows: rows().map(|(chunk, row)| show(chunk, row)).collect(),
            originals: rows().map(|(chunk, row)| chunk.original.json(row)).collect(),
            reasons: rows().flat_map(row_errors).collect(),
            extra: files.iter().flat_map(|file| file.extra_columns.clone()).collect(),
            warnings: files
                .iter()
                .flat_map(|file| &file.warnings)
                .map(|warning| warning.code.clone())
                .collect(),
            hashes: files.iter().map(|file| file.content_hash.clone()).collect(),
        }
    }
}

fn show(chunk: &Chunk, row: usize) -> String {
    let row_error = |kind| {
        chunk.row_errors.iter().find(|row_error| row_error.row as usize == row && row_error.kind == kind)
    };
    let value = |column: usize| match row_error(RowErrorKind::Type(column)) {
        Some(row_error) => format!("!{}", row_error.value.as_deref().unwrap_or_default()),
        None => cast::text(&chunk.columns[column], row).unwrap_or("-".to_owned()),
    };
    let mut values: Vec<_> = (0..chunk.columns.len()).map(value).collect();
    if row_error(RowErrorKind::Malformed).is_some() {
        values = vec!["malformed".to_owned()];
    }
    values.extend(row_error(RowErrorKind::DeleteWhen).map(|_| "!delete".to_owned()));
    values.extend(chunk.deletes.iter().filter(|deletes| deletes.value(row)).map(|_| "delete".to_owned()));
    format!("{}: {}", chunk.lines.value(row), values.join("|"))
}

fn zipped(entries: &[(&str, &str)]) -> Vec<u8> {
    use std::io::Write;

    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
