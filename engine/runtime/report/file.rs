//! A report's file: refused before the work if it cannot or must not be written, and then written whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::dictionary::SchemaKind;
use ingestia_core::document::{Document, MAX_BYTES};
use tempfile::NamedTempFile;

use super::{Report, ViolationLog};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::project::Project;
use crate::source;

/// Where a report will be written. Its kind follows the name's ending: `.html`, `.md`, `.json`, `.xml`
/// (JUnit), `.sarif`, or `.jsonl` for every violation.
pub struct ReportFile {
    /// As it was given.
    name: PathBuf,
    /// Absolute, and through no link.
    path: PathBuf,
    kind: Kind,
    /// For `.jsonl`, once it is attached.
    log: Option<Arc<ViolationLog>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Html,
    Markdown,
    Json,
    Junit,
    Sarif,
    Violations,
}

impl ReportFile {
    /// Fails unless the kind is known and the file can be written. It changes nothing yet.
    pub fn new(name: &Path) -> Result<Self> {
        let kind = match name.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html" | "htm") => Kind::Html,
            Some("md" | "markdown") => Kind::Markdown,
            Some("json") => Kind::Json,
            Some("xml") => Kind::Junit,
            Some("sarif") => Kind::Sarif,
            Some("jsonl" | "ndjson") => Kind::Violations,
            _ => {
                let help = "end it in .html, .md, .json, .xml (JUnit), .sarif or .jsonl";
                return Err(refusal(name, "its ending names no kind of report", help));
            }
        };
        let unwritable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => refusal(name, "its folder does not exist", "make the folder first"),
            _ => refusal(name, &error.to_string(), "name a file that you may write"),
        };
        let file = Self { name: name.to_owned(), path: real(name).map_err(unwritable)?, kind, log: None };
        file.try_writing().map_err(unwritable)?;
        if file.is_dictionary() {
            return Err(file.in_the_way("it is a dictionary"));
        }
        Ok(file)
    }

    /// Whether it lists every violation, which only a run in progress can give.
    pub fn lists_violations(&self) -> bool {
        self.kind == Kind::Violations
    }

    /// Fails if the report would replace `input`.
    pub fn keep_off(&self, input: &Path) -> Result<()> {
        match input.canonicalize().is_ok_and(|input| input == self.path) {
            true => Err(self.in_the_way("this command reads that file")),
            false => Ok(()),
        }
    }

    /// Fails if the file is part of a source or a table, or would become one. For `.jsonl` it sets
    /// [`Options::violations`].
    pub fn attach(&mut self, project: &Project, options: &mut Options) -> Result<()> {
        for table in project.tables() {
            let sources = [options.source.as_deref(), None];
            if sources.into_iter().any(|source| source::takes(table, source, &self.path)) {
                return Err(self.in_the_way(&format!("{} would read it as a source", table.name())));
            }
        }
        if self.path.ancestors().any(|folder| folder.join("_delta_log").is_dir()) {
            return Err(self.in_the_way("it is inside a table"));
        }
        if self.lists_violations() && options.violations.is_none() {
            let log = ViolationLog::new(self.folder()).map_err(|error| self.failed(&error))?;
            options.violations = Some(Arc::new(log));
        }
        self.log = options.violations.clone();
        Ok(())
    }

    /// Whether a file is there that could be data: JSON that is no earlier report. Until the dictionaries
    /// have loaded, nothing tells whether it is a source.
    pub fn may_hold_data(&self) -> bool {
        let start = String::from_utf8_lossy(&self.head(1024).unwrap_or_default()).replace([' ', '\n'], "");
        let is_ours = start.starts_with(r#"{"format_version":1,"diagnostics":"#)
            || (start.starts_with(r#"{"table":"#) && start.contains(r#","severity":"#));
        matches!(self.kind, Kind::Json | Kind::Violations) && !start.is_empty() && !is_ours
    }

    /// The path, as it was given.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Replaces the file in one step, so that no reader sees half a report.
    pub fn write(&self, report: &Report) -> Result<()> {
        let written = || {
            let mut draft = BufWriter::new(self.draft()?);
            let text = match self.kind {
                Kind::Html => report.model.html(),
                Kind::Markdown => report.model.markdown(),
                Kind::Json => report.model.json(),
                Kind::Junit => report.model.junit(),
                Kind::Sarif => report.model.sarif(),
                Kind::Violations => {
                    self.log.iter().try_for_each(|log| log.write_to(&mut draft))?;
                    String::new()
                }
            };
            draft.write_all(text.as_bytes())?;
            let draft = draft.into_inner()?;
            // A report that was kept from other users stays so.
            if let Ok(earlier) = self.path.metadata() {
                draft.as_file().set_permissions(earlier.permissions())?;
            }
            draft.as_file().sync_all()?;
            draft.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        written().map_err(|error| self.failed(&error))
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
        tempfile::Builder::new().prefix(".ingestia-report-").make_in(self.folder(), create)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn head(&self, most: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(&self.path).ok()?.take(most as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    fn is_dictionary(&self) -> bool {
        let parsed = || Document::parse("", &self.head(MAX_BYTES + 1)?).ok();
        self.may_hold_data() && parsed().is_some_and(|document| SchemaKind::of(&document).is_some())
    }

    fn in_the_way(&self, why: &str) -> Error {
        refusal(&self.name, why, "write the report somewhere else")
    }

    fn failed(&self, error: &io::Error) -> Error {
        let help = "check the folder's free space; `ingestia report` makes a past run's report again";
        Error::environment(fault(&self.name, &error.to_string(), help))
    }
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

fn refusal(name: &Path, why: &str, help: &str) -> Error {
    Error::usage(fault(name, why, help))
}

fn fault(name: &Path, why: &str, help: &str) -> Diagnostic {
    Diagnostic::error("report_file", format!("cannot write the report `{}`: {why}", name.display()))
        .with_help(help)
}
