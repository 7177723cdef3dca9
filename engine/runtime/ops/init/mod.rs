//! Drafts a dictionary for a file: the readers take a sample, and core writes it up.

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

const MOST_ROWS: usize = 200_000;
/// Every value of the sample is held as text, so a wide file gets fewer rows.
const MOST_VALUES: usize = 3_000_000;

/// What [`draft`] cannot find out, or might get wrong. Start from `DraftOptions::default()`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DraftOptions {
    /// The table's name. The default comes from the file's.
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

/// A commented data dictionary, as YAML, that loads `file`, or all the files of a folder or glob.
///
/// The types come from the first rows of each, so a person should read the result before it is used.
pub fn draft(file: &Path, options: &DraftOptions) -> Result<String> {
    if let Some(label) = options.encoding.as_ref().filter(|label| text::encoding(label).is_none()) {
        let fault = Diagnostic::error(Code::InvalidValue, format!("unknown encoding {}", code(label)));
        return Err(Error::usage(fault.with_help("expected a name such as `utf-16le` or `windows-1252`")));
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
        let fault = Diagnostic::error(Code::NoSource, "a dictionary cannot be drafted from a pipe");
        return Err(Error::usage(fault.with_help("save it as a file first")));
    };
    let width = sample(first, &given, 100)?.columns.len().max(1);
    let rows = (MOST_VALUES / width).min(MOST_ROWS).div_ceil(files.len());
    let mut sample = combine::combine(files.iter().map(|file| sample(file, &given, rows)))?;
    if sample.columns.is_empty() {
        let fault = Diagnostic::error(Code::NoColumns, "the file has no columns to draft a dictionary from");
        return Err(Error::rejected(
            fault.with_help("give one that has a header or a record").in_file(source.to_string()),
        ));
    }
    // More files may come to a folder.
    sample.complete &= file.is_file();
    let url = remote.map(|_| redact::url(&file.to_string_lossy()));
    let name = options.name.clone().unwrap_or_else(|| name_of(url.as_ref().map_or(file, Path::new)));
    sample.options.path = Some(url.map_or_else(|| written_from(file, options.folder.as_deref()), Ok)?);
    let dictionary = draft::dictionary(&name, &sample);
    trial::try_on(&dictionary, files)?;
    Ok(dictionary)
}

/// The last part of the path that is no glob, without its endings.
fn name_of(file: &Path) -> String {
    let parts = file.iter().rev().map(|part| part.to_string_lossy());
    let mut stems = parts.map(|part| part.split(['.', '*']).next().unwrap_or_default().to_owned());
    tidy(&stems.find(|stem| stem.contains(char::is_alphanumeric)).unwrap_or_default())
}
