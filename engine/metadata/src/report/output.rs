//! A file that a command was asked to write: refused before the work if it cannot or must not be
//! written, and then replaced whole.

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

/// Where a report or a saved plan will be written. It never takes the place of a dictionary or a table's file.
#[derive(Debug)]
pub struct OutputFile {
    /// What messages call it.
    noun: &'static str,
    /// As it was given.
    name: PathBuf,
    /// Absolute, and through no link.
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
        let file = Self { noun, name: name.to_owned(), path: real(name).map_err(unwritable)? };
        if file.path.ancestors().any(|folder| folder.join("_delta_log").is_dir()) {
            return Err(file.in_the_way("it is inside a table"));
        }
        file.try_writing().map_err(unwritable)?;
        file.declares().map_or(Ok(()), |why| Err(file.in_the_way(why)))?;
        Ok(file)
    }

    /// For a command whose very job is to write dictionaries. Their folder is made if need be.
    #[doc(hidden)]
    pub fn dictionary(name: &Path) -> Result<Self> {
        let path = name.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| real(name));
        let unwritable = |error: io::Error| {
            Error::environment(fault(
                "dictionary",
                name,
                &error.to_string(),
                "check the folder's permissions",
            ))
        };
        let file = Self { noun: "dictionary", name: name.to_owned(), path: path.map_err(unwritable)? };
        file.try_writing().map_err(unwritable).map(|()| file)
    }

    /// The path, as it was given.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Fails if the file would replace `input`.
    pub fn keep_off(&self, input: &Path) -> Result<()> {
        match input.canonicalize().is_ok_and(|input| input == self.path) {
            true => Err(self.in_the_way("this command reads that file")),
            false => Ok(()),
        }
    }

    /// Fails if the file is part of one of the project's sources or of `source`, or would become one.
    pub fn keep_out_of(&self, project: &Project, source: Option<&str>) -> Result<()> {
        for table in project.tables() {
            self.keep_off(table.dictionary())?;
            if [source, None].into_iter().any(|source| files::takes(table, source, &self.path)) {
                return Err(self.in_the_way(&format!("{} would read it as a source", table.name())));
            }
        }
        Ok(())
    }

    /// Replaces the file in one step, so that no reader sees half of it.
    pub fn write(&self, text: &str) -> Result<()> {
        self.replace(|out| out.write_all(text.as_bytes()))
    }

    pub fn replace(&self, fill: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>) -> Result<()> {
        let written = || {
            let mut draft = BufWriter::new(self.draft()?);
            fill(&mut draft)?;
            let draft = draft.into_inner()?;
            // A file that was kept from other users stays so.
            if let Ok(earlier) = self.path.metadata() {
                draft.as_file().set_permissions(earlier.permissions())?;
            }
            draft.as_file().sync_all()?;
            draft.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        written().map_err(|error| self.failed(&error))
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The first bytes of what is there now.
    pub fn head(&self, most: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(&self.path).ok()?.take(most as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn failed(&self, error: &io::Error) -> Error {
        Error::environment(fault(self.noun, &self.name, &error.to_string(), "check the folder's free space"))
    }

    fn try_writing(&self) -> io::Result<()> {
        match self.path.metadata() {
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a plain file")),
            Ok(found) if found.permissions().readonly() => return Err(io::Error::other("it is read-only")),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        self.draft().map(drop)
    }

    /// Hidden, so that no source takes it. It gets the permissions of any new file.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let create = |path: &Path| File::create_new(path);
        tempfile::Builder::new().prefix(".ingestia-draft-").make_in(self.folder(), create)
    }

    /// Why what is there now may be someone's declarations. No command writes YAML here.
    fn declares(&self) -> Option<&'static str> {
        match ending(&self.path).as_str() {
            "yaml" | "yml" => self.path.exists().then_some("it may be a dictionary or a project file"),
            "json" => {
                let document = Document::parse("", &self.head(MAX_BYTES + 1)?).ok()?;
                SchemaKind::of(&document).map(|_| "it is a dictionary")
            }
            _ => None,
        }
    }

    fn in_the_way(&self, why: &str) -> Error {
        refusal(self.noun, &self.name, why, &format!("write the {} somewhere else", self.noun))
    }
}

/// In lower case, and without its dot.
pub fn ending(name: &Path) -> String {
    name.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// The file need not exist, but its folder must.
fn real(name: &Path) -> io::Result<PathBuf> {
    if name.as_os_str().to_string_lossy().ends_with(std::path::is_separator) {
        return Err(io::Error::other("it names a folder"));
    }
    fs::canonicalize(name).or_else(|_| {
        let folder = Path::new(".").join(name).with_file_name("").canonicalize()?;
        Ok(folder.join(name.file_name().unwrap_or_default()))
    })
}

pub fn refusal(noun: &str, name: &Path, why: &str, help: &str) -> Error {
    Error::usage(fault(noun, name, why, help))
}

fn fault(noun: &str, name: &Path, why: &str, help: &str) -> Diagnostic {
    let message = format!("cannot write the {noun} `{}`: {why}", name.display());
    let code = match noun {
        "plan" => Code::PlanFile,
        "proposals" => Code::ProposalsFile,
        "dictionary" => Code::DictionaryFile,
        _ => Code::ReportFile,
    };
    Diagnostic::error(code, message).with_help(help)
}
