//! A file that a command was asked to write. The path is checked before the work starts, and the file is replaced
//! atomically.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::SchemaKind;
use ingestia_core::document::{Document, MAX_BYTES};
use ingestia_project::project::Project;
use ingestia_sources::files;
use tempfile::NamedTempFile;

/// The destination of a report or a saved plan. It never overwrites a dictionary or a table's file.
#[derive(Debug)]
pub struct OutputFile {
    /// The word for the file in messages, such as `plan`.
    noun: &'static str,
    /// The path as the user gave it.
    name: PathBuf,
    /// The absolute path, with symbolic links resolved.
    path: PathBuf,
}

impl OutputFile {
    /// Fails unless the file can be written. It changes nothing yet. `noun` is what it holds, such as `plan`.
    pub fn new(noun: &'static str, name: &Path) -> Result<Self> {
        let unwritable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => {
                refusal(noun, name, "its folder does not exist", "make the folder first")
            }
            _ => refusal(noun, name, &error.to_string(), "name a file that you may write"),
        };
        let file = Self { noun, name: name.to_owned(), path: canonical(name).map_err(unwritable)? };
        if file.path.ancestors().any(|folder| folder.join("_delta_log").is_dir()) {
            return Err(file.protected("it is inside a table"));
        }
        file.check_writable().map_err(unwritable)?;
        file.may_be_dictionary().map_or(Ok(()), |why| Err(file.protected(why)))?;
        Ok(file)
    }

    /// Creates the destination of a dictionary, for commands that are meant to write one. The folder is created if
    /// needed.
    #[doc(hidden)]
    pub fn dictionary(name: &Path) -> Result<Self> {
        let path = name.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| canonical(name));
        let unwritable = |error: io::Error| {
            Error::environment(write_diagnostic(
                "dictionary",
                name,
                &error.to_string(),
                "check the folder's permissions",
            ))
        };
        let file = Self { noun: "dictionary", name: name.to_owned(), path: path.map_err(unwritable)? };
        file.check_writable().map_err(unwritable).map(|()| file)
    }

    /// The path, as it was given.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Fails if the file would replace `input`.
    pub fn keep_off(&self, input: &Path) -> Result<()> {
        if input.canonicalize().is_ok_and(|input| input == self.path) {
            Err(self.protected("this command reads that file"))
        } else {
            Ok(())
        }
    }

    /// Fails if the file is part of one of the project's sources or of `source`, or would become one.
    pub fn keep_out_of(&self, project: &Project, source: Option<&str>) -> Result<()> {
        for table in project.tables() {
            self.keep_off(table.dictionary())?;
            if [source, None].into_iter().any(|source| files::takes(table, source, &self.path)) {
                return Err(self.protected(&format!("{} would read it as a source", table.name())));
            }
        }
        Ok(())
    }

    /// Replaces the file atomically, so that no reader sees a partial write.
    pub fn write(&self, text: &str) -> Result<()> {
        self.replace(|out| out.write_all(text.as_bytes()))
    }

    pub fn replace(&self, fill: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>) -> Result<()> {
        let written = || {
            let mut temp_file = BufWriter::new(self.temp_file()?);
            fill(&mut temp_file)?;
            let temp_file = temp_file.into_inner()?;
            // Keep the old file's permissions, so that a private file stays private.
            if let Ok(earlier) = self.path.metadata() {
                temp_file.as_file().set_permissions(earlier.permissions())?;
            }
            temp_file.as_file().sync_all()?;
            temp_file.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        written().map_err(|error| self.failed(&error))
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Returns the first `limit` bytes of the existing file.
    pub fn head(&self, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(&self.path).ok()?.take(limit as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn failed(&self, error: &io::Error) -> Error {
        Error::environment(write_diagnostic(
            self.noun,
            &self.name,
            &error.to_string(),
            "check the folder's free space",
        ))
    }

    fn check_writable(&self) -> io::Result<()> {
        match self.path.metadata() {
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a plain file")),
            Ok(found) if found.permissions().readonly() => return Err(io::Error::other("it is read-only")),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        self.temp_file().map(drop)
    }

    /// Creates the temporary file. It is hidden so that no source matches it, and has the default permissions of a new
    /// file.
    fn temp_file(&self) -> io::Result<NamedTempFile> {
        let create = |path: &Path| File::create_new(path);
        tempfile::Builder::new().prefix(".ingestia-draft-").make_in(self.folder(), create)
    }

    /// Returns a reason if the existing file may be a dictionary or a project file. Reports and plans are never YAML,
    /// so any YAML file is protected.
    fn may_be_dictionary(&self) -> Option<&'static str> {
        match ending(&self.path).as_str() {
            "yaml" | "yml" => self.path.exists().then_some("it may be a dictionary or a project file"),
            "json" => {
                let document = Document::parse("", &self.head(MAX_BYTES + 1)?).ok()?;
                SchemaKind::of(&document).map(|_| "it is a dictionary")
            }
            _ => None,
        }
    }

    fn protected(&self, why: &str) -> Error {
        refusal(self.noun, &self.name, why, &format!("write the {} somewhere else", self.noun))
    }
}

/// Returns the file extension in lower case, without the dot.
pub fn ending(name: &Path) -> String {
    name.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Canonicalizes a path. The file need not exist, but its folder must.
fn canonical(name: &Path) -> io::Result<PathBuf> {
    if name.as_os_str().to_string_lossy().ends_with(std::path::is_separator) {
        return Err(io::Error::other("it names a folder"));
    }
    fs::canonicalize(name).or_else(|_| {
        let folder = Path::new(".").join(name).with_file_name("").canonicalize()?;
        Ok(folder.join(name.file_name().unwrap_or_default()))
    })
}

pub fn refusal(noun: &str, name: &Path, why: &str, help: &str) -> Error {
    Error::usage(write_diagnostic(noun, name, why, help))
}

fn write_diagnostic(noun: &str, name: &Path, why: &str, help: &str) -> Diagnostic {
    let message = format!("cannot write the {noun} `{}`: {why}", name.display());
    let code = match noun {
        "plan" => Code::PlanFile,
        "proposals" => Code::ProposalsFile,
        "dictionary" => Code::DictionaryFile,
        _ => Code::ReportFile,
    };
    Diagnostic::error(code, message).with_help(help)
}
