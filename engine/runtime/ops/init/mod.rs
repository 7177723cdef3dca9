//! `init`: drafts a dictionary for a file.
//!
//! The readers sample each file, `combine` merges the samples, and `ingestia_core::draft` writes the YAML. `trial` then
//! checks that the draft can read the files.

mod combine;
mod trial;

use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_core::check::names::tidy;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Sheets, Source};
use ingestia_core::suggest::code;
use ingestia_core::{draft, redact, text};
use ingestia_project::paths::written_from;
use ingestia_project::settings::Settings;
use ingestia_sources::files::find;
use ingestia_sources::sample::sample;
use ingestia_storage::location::Location;

const MAX_ROWS: usize = 200_000;
/// Every value of the sample is held as text, so a wide file gets fewer rows.
const MAX_VALUES: usize = 3_000_000;

/// Settings that [`draft()`] cannot infer, or might infer wrongly. Start from `DraftOptions::default()`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DraftOptions {
    /// The table's name. The default comes from the file's name.
    pub name: Option<String>,
    /// The folder where the dictionary will be kept, which makes `source.path` relative. Otherwise it is absolute.
    pub folder: Option<PathBuf>,
    /// The dictionary's `source.sheet`.
    pub sheet: Option<String>,
    /// The dictionary's `source.records`.
    pub records: Option<String>,
    /// The dictionary's `source.encoding`.
    pub encoding: Option<String>,
    /// Whether the first row is data rather than names.
    pub no_header: bool,
}

/// Returns a commented data dictionary, as YAML, that loads `file`, or all the files of a folder or glob.
///
/// The types are inferred from the first rows of each file, so a person should review the result before it is used.
///
/// # Errors
///
/// Fails if the encoding is unknown, if the source is missing, unreadable, a pipe or without columns, or if the draft
/// cannot read all the files.
pub fn draft(file: &Path, options: &DraftOptions) -> Result<String> {
    if let Some(label) = options.encoding.as_ref().filter(|label| text::encoding(label).is_none()) {
        let diagnostic = Diagnostic::error(Code::InvalidValue, format!("unknown encoding {}", code(label)));
        return Err(Error::usage(
            diagnostic.with_help("expected a name such as `utf-16le` or `windows-1252`"),
        ));
    }
    let given = Source {
        sheet: options.sheet.clone().map(Sheets::One),
        records: options.records.clone(),
        encoding: options.encoding.clone(),
        header: options.no_header.then_some(false),
        ..Source::default()
    };
    let remote = file.to_str().map(|text| Settings::default().remote(text)).transpose()?.flatten();
    let source = remote.clone().unwrap_or_else(|| Location::Local(file.to_owned()));
    let files = find(&source, &std::env::current_dir().unwrap_or_default(), &given, Default::default())?;
    let Some(first) = files.first().filter(|file| file.repeatable()) else {
        let diagnostic = Diagnostic::error(Code::NoSource, "a dictionary cannot be drafted from a pipe");
        return Err(Error::usage(diagnostic.with_help("save it as a file first")));
    };
    let width = sample(first, &given, 100)?.columns.len().max(1);
    let rows = (MAX_VALUES / width).min(MAX_ROWS).div_ceil(files.len());
    let mut sample = combine::combine(files.iter().map(|file| sample(file, &given, rows)))?;
    if sample.columns.is_empty() {
        let diagnostic =
            Diagnostic::error(Code::NoColumns, "the file has no columns to draft a dictionary from");
        return Err(Error::rejected(
            diagnostic.with_help("give one that has a header or a record").in_file(source.to_string()),
        ));
    }
    // A folder may receive more files, so its sample is never complete.
    sample.complete &= file.is_file();
    let url = remote.map(|_| redact::url(&file.to_string_lossy()));
    let name = options.name.clone().unwrap_or_else(|| name_of(url.as_ref().map_or(file, Path::new)));
    sample.options.path = Some(url.map_or_else(|| written_from(file, options.folder.as_deref()), Ok)?);
    let dictionary = draft::dictionary(&name, &sample);
    trial::check_draft(&dictionary, files)?;
    Ok(dictionary)
}

/// Returns the last part of the path that is not a glob, without its extensions.
fn name_of(file: &Path) -> String {
    let parts = file.iter().rev().map(|part| part.to_string_lossy());
    let mut stems = parts.map(|part| part.split(['.', '*']).next().unwrap_or_default().to_owned());
    tidy(&stems.find(|stem| stem.contains(char::is_alphanumeric)).unwrap_or_default())
}
