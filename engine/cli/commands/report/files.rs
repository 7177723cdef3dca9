//! The `--report` flag of the commands that produce outcomes. Report files are checked before the command does its
//! work, and written afterwards.

use std::path::{Path, PathBuf};

use ingestia::{Diagnostic, Options, Outcome, Project, Report, ReportFile, Subject};
use ingestia_core::diagnostic::Code;

use crate::console::Console;
use crate::exit::Failure;

/// The `--report` flag.
#[derive(clap::Args)]
#[group(id = "report_flags")]
pub struct Flags {
    /// Write a report, in the format of its extension: .html, .md, .json, .xml (JUnit), .sarif, or .jsonl (every
    /// violation). May be given several times
    #[arg(long, value_name = "FILE")]
    report: Vec<PathBuf>,
}

/// A command's report, and the files to write it to.
pub struct Reports {
    files: Vec<ReportFile>,
    report: Report,
    is_printed: bool,
    stage: Stage,
}

/// How far the checks on the report paths have got.
#[derive(PartialEq, Eq)]
enum Stage {
    /// The sources are not known yet.
    Opened,
    Attached,
    /// A report would overwrite a protected file, so no report is written.
    Refused,
}

impl Flags {
    pub fn open(&self, subject: Subject, console: &Console) -> Result<Reports, Failure> {
        let files = self.report.iter().map(|path| ReportFile::new(path)).collect::<Result<_, _>>()?;
        Ok(Reports {
            files,
            report: Report::new(subject),
            is_printed: console.is_markdown(),
            stage: Stage::Opened,
        })
    }
}

impl Reports {
    /// Fails if a report would overwrite `input`, a file that the command reads.
    pub fn protect_input(&mut self, input: &Path) -> Result<(), Failure> {
        let checked = self.files.iter().try_for_each(|file| file.output().keep_off(input));
        Ok(checked.inspect_err(|_| self.stage = Stage::Refused)?)
    }

    /// Attaches each report file to the project and the run. Call this after the options are set and before the work
    /// starts.
    pub fn attach(&mut self, project: &Project, options: &mut Options) -> Result<(), Failure> {
        self.report.diagnose(project.warnings());
        let checked = self.files.iter_mut().try_for_each(|file| file.attach(project, options));
        self.stage = if checked.is_ok() { Stage::Attached } else { Stage::Refused };
        Ok(checked?)
    }

    pub async fn add(&mut self, project: &Project, outcomes: &[Outcome]) {
        for outcome in outcomes.iter().filter(|_| self.is_printed || !self.files.is_empty()) {
            if let Some(table) = project.tables().iter().find(|table| table.name() == outcome.table) {
                self.report.add(table, outcome).await;
            }
        }
    }

    /// Writes every report file, whether or not the command succeeded, and returns `ended` unchanged.
    pub fn write(mut self, ended: Result<(), Failure>, console: &mut Console) -> Result<(), Failure> {
        match &ended {
            Ok(()) => console.markdown(|room| self.report.comment(room)),
            Err(failure) => self.report.diagnose(&failure.diagnostics),
        }
        for file in self.files.iter().filter(|_| self.stage != Stage::Refused) {
            if self.stage == Stage::Opened && file.may_hold_data() {
                let message = format!(
                    "`{}` is left as it is, since it may be a source",
                    file.output().name().display()
                );
                console.diagnose(&[Diagnostic::warning(Code::ReportFile, message)]);
            } else if let Err(error) = file.write(&self.report) {
                console.fail(error.into());
            }
        }
        ended
    }

    pub(super) fn lists_violations(&self) -> bool {
        self.files.iter().any(ReportFile::lists_violations)
    }
}
