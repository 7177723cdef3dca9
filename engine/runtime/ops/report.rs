//! A report's file, whose ending tells its kind.

use std::path::Path;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_common::violations::ViolationLog;
use ingestia_metadata::report::{OutputFile, Report, ending, refusal};
use ingestia_project::project::Project;

use crate::options::Options;

const NOUN: &str = "report";

/// Where a report will be written. Its kind follows the name's ending: `.html`, `.md`, `.json`, `.xml`
/// (JUnit), `.sarif`, or `.jsonl` for every violation.
pub struct ReportFile {
    output: OutputFile,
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
        let kind = match ending(name).as_str() {
            "html" | "htm" => Kind::Html,
            "md" | "markdown" => Kind::Markdown,
            "json" => Kind::Json,
            "xml" => Kind::Junit,
            "sarif" => Kind::Sarif,
            "jsonl" | "ndjson" => Kind::Violations,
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

    /// Whether it lists every violation, which only a run in progress can give.
    pub fn lists_violations(&self) -> bool {
        self.kind == Kind::Violations
    }

    /// Fails if the file is part of a source, or would become one. For `.jsonl` it sets
    /// [`Options::violations`].
    pub fn attach(&mut self, project: &Project, options: &mut Options) -> Result<()> {
        self.output.keep_out_of(project, options.source.as_deref())?;
        if self.lists_violations() && options.violations.is_none() {
            let log = ViolationLog::new(self.output.folder()).map_err(|error| self.output.failed(&error))?;
            options.violations = Some(Arc::new(log));
        }
        self.log = options.violations.clone();
        Ok(())
    }

    /// Whether a file is there that could be data: JSON that is no earlier report. Until the dictionaries
    /// have loaded, nothing tells whether it is a source.
    pub fn may_hold_data(&self) -> bool {
        let head = self.output.head(1024).unwrap_or_default();
        let start = String::from_utf8_lossy(&head).replace([' ', '\n'], "");
        let is_ours = start.starts_with(r#"{"format_version":1,"diagnostics":"#)
            || (start.starts_with(r#"{"table":"#) && start.contains(r#","severity":"#));
        matches!(self.kind, Kind::Json | Kind::Violations) && !start.is_empty() && !is_ours
    }

    /// Replaces the file in one step, so that no reader sees half a report.
    pub fn write(&self, report: &Report) -> Result<()> {
        self.output.write(&match self.kind {
            Kind::Html => report.model.html(),
            Kind::Markdown => report.model.markdown(),
            Kind::Json => report.model.json(),
            Kind::Junit => report.model.junit(),
            Kind::Sarif => report.model.sarif(),
            Kind::Violations => {
                return self.output.replace(|out| self.log.iter().try_for_each(|log| log.write_to(out)));
            }
        })
    }
}
