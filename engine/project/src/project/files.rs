//! Finds and reads dictionaries and project files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::document::{Document, MAX_BYTES, decode_lossy};
use ingestia_core::suggest::{closest, code};
use walkdir::{DirEntry, WalkDir};

use crate::paths::DiagnosticResult;

const PROJECT_FILES: [&str; 2] = ["ingestia.yaml", "ingestia.yml"];

pub(super) fn is_project_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| PROJECT_FILES.iter().any(|known| name == *known))
}

pub(super) fn project_file_in(folder: &Path) -> Option<PathBuf> {
    PROJECT_FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

pub(super) fn is_delta_table(folder: &Path) -> bool {
    folder.join("_delta_log").is_dir()
}

/// Reads and parses a file. `name` identifies it in diagnostics.
pub(super) fn read(path: &Path, name: &str) -> DiagnosticResult<Document> {
    let bytes = head(path, MAX_BYTES + 1).map_err(|error| unreadable(path, name, &error))?;
    Document::parse(name, &bytes)
}

fn head(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn unreadable(path: &Path, name: &str, error: &io::Error) -> Diagnostic {
    if error.kind() != io::ErrorKind::NotFound {
        let diagnostic =
            Diagnostic::error(Code::Unreadable, format!("{} cannot be read: {error}", code(name)));
        return diagnostic.with_help("check that it is a file, and that you may read it");
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut near: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    near.sort();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    let help = match closest(&wanted, near.iter().filter_map(|name| name.to_str())) {
        Some(meant) => {
            format!("did you mean {}?", code(&Path::new(name).with_file_name(meant).to_string_lossy()))
        }
        None => "check the path".to_owned(),
    };
    Diagnostic::error(Code::NotFound, format!("{} does not exist", code(name))).with_help(help)
}

/// Lists the files below `folder` that may be dictionaries, in path order. Hidden and generated folders are skipped,
/// and so are those for which `enters` returns false.
pub fn search(
    folder: &Path,
    enters: impl Fn(&DirEntry) -> bool,
) -> impl Iterator<Item = DiagnosticResult<PathBuf>> {
    let wanted = move |entry: &DirEntry| match entry.file_type().is_dir() {
        _ if entry.depth() == 0 => true,
        _ if is_hidden(entry.path()) => false,
        true => !is_generated(entry.path()) && enters(entry),
        false => entry.file_type().is_file() && may_be_dictionary(entry.path()),
    };
    let entries =
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(wanted);
    entries.filter_map(|entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| Ok(entry.into_path())),
        Err(error) => {
            // A symlink loop hides no file, and a dangling link matters only if its name is that of a dictionary.
            let path = error.path()?;
            let cause = error.io_error()?;
            let matters =
                !is_hidden(path) && (cause.kind() != io::ErrorKind::NotFound || ending(path).is_some());
            matters.then(|| Err(unreadable(path, &path.display().to_string(), cause).into()))
        }
    })
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether the folder is a table of a lake, or the output of a build tool.
fn is_generated(folder: &Path) -> bool {
    let marks = ["_delta_log", "_ingestia", "CACHEDIR.TAG", "pyvenv.cfg"];
    folder.ends_with("node_modules") || marks.iter().any(|mark| folder.join(mark).exists())
}

fn ending(path: &Path) -> Option<&'static str> {
    let ending = path.extension()?;
    ["yaml", "yml", "json"].into_iter().find(|known| ending.eq_ignore_ascii_case(known))
}

/// JSON is also a data format, so a JSON file counts only if it starts like a dictionary.
fn may_be_dictionary(path: &Path) -> bool {
    let opens_like_one = |bytes: Vec<u8>| {
        let text = decode_lossy(&bytes).0.to_lowercase().replace(['_', '-', ' '], "");
        text.trim_start().starts_with('{')
            && !text.contains("//jsonschema.org")
            && ["\"datadict", "\"integritydict"].iter().any(|key| text.contains(key))
    };
    match ending(path) {
        Some("json") => head(path, 4096).map_or(true, opens_like_one),
        other => other.is_some(),
    }
}
