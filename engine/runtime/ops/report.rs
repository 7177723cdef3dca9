//! [`ReportFile`]: the destination of a report, whose extension selects the format.

use std::path::Path;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_common::violations::ViolationLog;
use ingestia_metadata::report::{OutputFile, Report, ending, refusal};
use ingestia_project::project::Project;

use crate::options::Options;

const NOUN: &str = "report";

/// The file that a report will be written to. Its extension selects the format: `.html`, `.md`, `.json`, `.xml`
/// (JUnit), `.sarif`, or `.jsonl` for every violation.
pub struct ReportFile {
    output: OutputFile,
    kind: Format,
    /// The violations for a `.jsonl` report. [`Self::attach`] sets it.
    log: Option<Arc<ViolationLog>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Html,
    Markdown,
    Json,
    Junit,
    Sarif,
    Violations,
}

impl ReportFile {
    /// Checks the path, and writes nothing yet.
    ///
    /// # Errors
    ///
    /// Fails if the extension is unknown, or if the file cannot be written.
    pub fn new(name: &Path) -> Result<Self> {
        let kind = match ending(name).as_str() {
            "html" | "htm" => Format::Html,
            "md" | "markdown" => Format::Markdown,
            "json" => Format::Json,
            "xml" => Format::Junit,
            "sarif" => Format::Sarif,
            "jsonl" | "ndjson" => Format::Violations,
            _ => {
                let help = "end it in .html, .md, .json, .xml (JUnit), .sarif or .jsonl";
                return Err(refusal(NOUN, name, "its ending names no kind of report", help));
            }
        };
        Ok(Self { output: OutputFile::new(NOUN, name)?, kind, log: None })
    }

    /// The file itself.
    pub fn output(&self) -> &OutputFile {
        &self.output
    }

    /// Whether the report lists every violation, which only a run in progress can supply.
    pub fn lists_violations(&self) -> bool {
        self.kind == Format::Violations
    }

    /// Connects the report to a run. For `.jsonl`, this sets [`Options::violations`].
    ///
    /// # Errors
    ///
    /// Fails if the file is part of a source or would become one, or if the violation log cannot be created.
    pub fn attach(&mut self, project: &Project, options: &mut Options) -> Result<()> {
        self.output.keep_out_of(project, options.source.as_deref())?;
        if self.lists_violations() && options.violations.is_none() {
            let log = ViolationLog::new(self.output.folder()).map_err(|error| self.output.failed(&error))?;
            options.violations = Some(Arc::new(log));
        }
        self.log = options.violations.clone();
        Ok(())
    }

    /// Whether the path holds a file that could be data: JSON that is not an earlier report. Until the dictionaries
    /// have loaded, there is no way to know whether the file is a source.
    pub fn may_hold_data(&self) -> bool {
        let head = self.output.head(1024).unwrap_or_default();
        let start = String::from_utf8_lossy(&head).replace([' ', '\n'], "");
        let is_ours = start.starts_with(r#"{"format_version":1,"diagnostics":"#)
            || (start.starts_with(r#"{"table":"#) && start.contains(r#","severity":"#));
        matches!(self.kind, Format::Json | Format::Violations) && !start.is_empty() && !is_ours
    }

    /// Replaces the file atomically, so that no reader sees a partial report.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn write(&self, report: &Report) -> Result<()> {
        self.output.write(&match self.kind {
            Format::Html => report.model.html(),
            Format::Markdown => report.model.markdown(),
            Format::Json => report.model.json(),
            Format::Junit => report.model.junit(),
            Format::Sarif => report.model.sarif(),
            Format::Violations => {
                return self.output.replace(|out| self.log.iter().try_for_each(|log| log.write_to(out)));
            }
        })
    }
}
