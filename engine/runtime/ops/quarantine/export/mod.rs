//! `quarantine export`: writes open rows as CSV that can be corrected in a spreadsheet.
//!
//! `index` assigns the row ids and headers, and `guard` escapes the cells. `correct` reads the saved file back for a
//! replay. It uses `cell` and `lookalike` to distinguish edits from the spreadsheet's own changes, and collects
//! diagnostics in `notes`.

mod cell;
mod correct;
mod guard;
mod index;
mod lookalike;
mod notes;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::redact::MASK;
use ingestia_pipeline::open_rows::{OpenRowIndex, OpenRows, open_read_only};
use ingestia_project::project::Table;
use ingestia_sources::files;
use ingestia_sources::reader::Members;

pub use self::correct::{Corrections, correct};
use self::index::{Index, labels};
use super::filter::QuarantineFilter;
use crate::options::Options;

const ID: &str = "_quarantine_id";
const LINE: &str = "_source_line";
/// The export's own columns, which stand before and after the source's.
const BEFORE: [&str; 3] = [ID, "_violations", "_messages"];
const AFTER: [&str; 3] = ["_source_file", LINE, "_ingestion_id"];

/// Where an export goes.
#[non_exhaustive]
pub enum ExportTo {
    /// A file, which is written atomically.
    File(PathBuf),
    /// A stream. Each write is one whole record. A broken pipe is not an error.
    Stream(Box<dyn Write + Send>),
}

/// Writes a table's open rows as CSV, and returns their number. It writes nothing to the lake.
///
/// # Errors
///
/// Fails if the path has the extension of another format or would be loaded as a source file, if the quarantine cannot
/// be read, or if the output cannot be written.
pub async fn export_quarantine(
    table: &Table,
    filter: &QuarantineFilter,
    to: ExportTo,
    options: &Options,
) -> Result<u64> {
    let table = table.clone();
    let filter = filter.clone();
    let options = options.clone();
    off_runtime(async move || {
        if let ExportTo::File(path) = &to {
            check_path(&table, path)?;
        }
        let session = options.reading_session()?;
        let resources = session.resources()?;
        let row_index =
            OpenRowIndex::open(&open_read_only(&table, &session.storage, &resources).await?, &resources)
                .await?;
        let matcher = filter.matcher();
        let rows = OpenRows::load(row_index, |row| matcher.takes(row), &resources).await?;
        match to {
            ExportTo::File(path) => to_file(&rows, &path, &resources)?,
            ExportTo::Stream(mut stream) => match write(&rows, &mut stream, &resources)? {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    return Err(unwritable(Path::new("the output"), &error));
                }
                _ => {}
            },
        }
        Ok(rows.chosen().count() as u64)
    })
    .await
}

fn check_path(table: &Table, path: &Path) -> Result<()> {
    const NOT_CSV: [&str; 12] =
        ["xlsx", "xlsm", "xlsb", "xls", "ods", "json", "jsonl", "parquet", "yaml", "yml", "gz", "zip"];
    let refuse = |message: &str, help: &str| {
        let diagnostic = Diagnostic::error(Code::BadExportPath, message).in_file(path.display().to_string());
        Err(Error::usage(diagnostic.with_help(help)))
    };
    if path.extension().is_some_and(|ending| NOT_CSV.iter().any(|other| ending.eq_ignore_ascii_case(other))) {
        return refuse(
            "an export is CSV, but this name has another format's extension",
            "end the name in .csv",
        );
    }
    let real = real_path(path).map_err(|error| unwritable(path, &error))?;
    if files::takes(table, None, &real) {
        return refuse(
            "the next `apply` would load the export as a source file",
            "write it to another folder",
        );
    }
    Ok(())
}

fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|missing| {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(missing)?;
        Ok(folder.canonicalize()?.join(name))
    })
}

fn to_file(rows: &OpenRows, path: &Path, resources: &ExecResources) -> Result<()> {
    let failed = |error: io::Error| unwritable(path, &error);
    // A device or a pipe cannot be replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return write(rows, &mut BufWriter::new(File::create(path).map_err(failed)?), resources)?
            .map_err(failed);
    }
    let real = real_path(path).map_err(failed)?;
    let draft = tempfile::Builder::new()
        .prefix(".export")
        .make_in(real.parent().unwrap_or(&real), |draft| File::create_new(draft));
    let draft = draft.map_err(failed)?;
    write(rows, &mut BufWriter::new(draft.as_file()), resources)?.map_err(failed)?;
    draft.persist(&real).map(drop).map_err(|error| failed(error.error))
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    let diagnostic =
        Diagnostic::error(Code::UnwritableExport, format!("cannot write {}: {cause}", path.display()));
    Error::environment(diagnostic.with_help("check that its folder exists, has room, and may be written"))
}

/// Writes the CSV. The inner result holds errors from `out`, and the outer result all other errors.
fn write(rows: &OpenRows, out: &mut impl Write, resources: &ExecResources) -> Result<io::Result<()>> {
    let index = Index::of(rows, |entry| entry.is_chosen, resources)?;
    let header = BEFORE.into_iter().chain(index.columns.values().map(String::as_str)).chain(AFTER);
    let mut written = out.write_all(format!("\u{feff}{}", record(header.map(guard::guard))).as_bytes());
    for at in rows.chosen() {
        if written.is_err() {
            break;
        }
        resources.workers.check()?;
        written = out.write_all(record(cells(rows, &index, at)?).as_bytes());
    }
    Ok(written.and_then(|()| out.flush()))
}

fn cells(rows: &OpenRows, index: &Index, at: usize) -> Result<Vec<String>> {
    let row = rows.row_index.files[rows.entries[at].file as usize].secrets.mask(rows.row(at)?);
    let members = Members::of(&row.json);
    let mut values = vec![String::new(); index.columns.len()];
    for (label, (_, value)) in labels(&members).iter().zip(&members.0) {
        if let Some((column, text)) = index.columns.get_index_of(&label.key).zip(guard::shown(value)) {
            values[column] = if text == MASK { text } else { guard::guard(&text) };
        }
    }
    let before = [index.id(at), row.violations.join(", "), row.messages.join(" | ")];
    let after = [row.file, row.line.to_string(), row.run];
    let own = |text: &String| guard::guard(text);
    Ok(before.iter().map(own).chain(values).chain(after.iter().map(own)).collect())
}

/// Formats one CSV record. A cell is quoted if it contains any character that some spreadsheet treats as a delimiter.
fn record(cells: impl IntoIterator<Item = String>) -> String {
    let quoted = |cell: String| {
        if cell.contains([',', ';', '"', '|', '\t', '\n', ' ']) {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell
        }
    };
    Vec::from_iter(cells.into_iter().map(quoted)).join(",") + "\r\n"
}
