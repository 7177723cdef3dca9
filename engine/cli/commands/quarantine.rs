//! `ingestia quarantine`: lists, exports, replays or discards quarantined rows.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Instant;

use ingestia::{Corrections, ExportTo, Options, Outcome, Project, QuarantineFilter, Subject, Table};
use serde_json::json;

use super::apply::{RunFlags, print_outcome};
use super::report::{Flags, Reports};
use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

/// The arguments of `ingestia quarantine`.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the open rows by rule, file and run, and show the first few
    List(List),
    /// Write the open rows as CSV, to be corrected in a spreadsheet
    Export(Export),
    /// Load the open rows, or their corrected export, under the current dictionary
    Replay(Replay),
    /// Close the open rows without loading them
    Discard(Discard),
}

/// The flags that select the quarantined rows to act on.
#[derive(clap::Args)]
struct RowSelection {
    #[command(flatten)]
    paths: Paths,
    /// Only rows that failed this check, such as amount_positive or type:amount. May be given several times
    #[arg(long, value_name = "NAME")]
    rule: Vec<String>,
    /// Only rows that this run quarantined. May be given several times
    #[arg(long, value_name = "ID")]
    run: Vec<String>,
    /// Only rows of this source file: its path, name or a glob. May be given several times
    #[arg(long, value_name = "FILE")]
    file: Vec<String>,
}

#[derive(clap::Args)]
struct List {
    #[command(flatten)]
    choice: RowSelection,
    /// How many rows to show of each table
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

#[derive(clap::Args)]
struct Export {
    #[command(flatten)]
    choice: RowSelection,
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Replay {
    #[command(flatten)]
    choice: RowSelection,
    /// Replay only the rows of this export, with its corrections: CSV or a workbook
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The export's encoding, such as windows-1252 [default: UTF-8, or what its byte order mark says]
    #[arg(long, value_name = "LABEL", requires = "from")]
    encoding: Option<String>,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    reports: Flags,
}

#[derive(clap::Args)]
struct Discard {
    #[command(flatten)]
    choice: RowSelection,
    /// Count the rows, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    match &args.action {
        Action::List(args) => list(args, common, console).await,
        Action::Export(args) => export(args, common, console).await,
        Action::Discard(args) => discard(args, common, console).await,
        Action::Replay(args) => {
            let mut reports = args.reports.open(Subject::Load, console)?;
            let result = replay(args, common, console, &mut reports).await;
            reports.write(result, console)
        }
    }
}

impl RowSelection {
    async fn load(
        &self,
        common: &Common,
        console: &mut Console,
    ) -> Result<(Project, QuarantineFilter, Options), Failure> {
        let project = self.paths.load(common, console)?;
        let options = common.options();
        let mut filter = QuarantineFilter::default();
        filter.rules = self.rule.clone();
        filter.runs = self.run.clone();
        filter.files = self.file.clone();
        filter.check(project.tables(), &options).await?;
        Ok((project, filter, options))
    }
}

fn only_table(project: &Project) -> Result<&Table, Failure> {
    match project.tables() {
        [table] => Ok(table),
        tables => {
            let message =
                format!("an export is of one table, but the paths hold {} dictionaries", tables.len());
            Err(Failure::usage(message).with_help("name that table's dictionary"))
        }
    }
}

async fn list(args: &List, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let (project, filter, options) = args.choice.load(common, console).await?;
    for table in project.tables() {
        match ingestia::list_quarantine(table, &filter, args.limit, &options).await {
            Ok(listing) => {
                console.table(&listing);
                console.print(&render::quarantine::listing(&listing, common.verbose > 0));
            }
            Err(error) => console.fail_table(&table.name(), error),
        }
    }
    Ok(())
}

async fn export(args: &Export, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let out = args.out.as_ref().filter(|path| path.as_os_str() != "-");
    let to = match out {
        Some(path) => ExportTo::File(path.clone()),
        None if console.is_json() || console.is_markdown() => {
            let failure =
                Failure::usage("the export is CSV, so it cannot share standard output with this --format");
            return Err(failure.with_help("give --out FILE"));
        }
        None if io::stdout().is_terminal() => ExportTo::Stream(Box::new(EscapedStdout)),
        None => ExportTo::Stream(Box::new(io::stdout())),
    };
    let (project, filter, options) = args.choice.load(common, console).await?;
    let table = only_table(&project)?;
    let rows = ingestia::export_quarantine(table, &filter, to, &options).await?;
    if let Some(file) = out.map(|path| path.display().to_string()) {
        console.table(&json!({"table": table.name(), "exported": rows, "file": file}));
        console.note(&render::quarantine::exported(table, rows, &file));
    }
    Ok(())
}

/// Writes to standard output with control characters escaped, so that no value can control the terminal.
struct EscapedStdout;

impl Write for EscapedStdout {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(record);
        text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", render::text::inert(line)))?;
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

async fn replay(
    args: &Replay,
    common: &Common,
    console: &mut Console,
    reports: &mut Reports,
) -> Result<(), Failure> {
    let started = Instant::now();
    args.from.iter().try_for_each(|file| reports.protect_input(file))?;
    let (project, filter, mut options) = args.choice.load(common, console).await?;
    super::warn_if_not_on_cluster(&project, console);
    args.run.set(&mut options);
    reports.attach(&project, &mut options)?;
    super::lineage::emit(&project, &mut options);
    let mut on_outcome = |outcome: &Outcome| {
        print_outcome(outcome, Subject::Load, args.run.strict, common, console);
        console.note(&render::quarantine::replayed(outcome));
    };
    let outcomes = match &args.from {
        None => ingestia::replay_quarantines(&project, &filter, &options, on_outcome).await,
        Some(path) => {
            let mut from = Corrections::new(path);
            from.encoding.clone_from(&args.encoding);
            let outcome =
                ingestia::replay_quarantine(only_table(&project)?, &filter, Some(&from), &options).await;
            on_outcome(&outcome);
            vec![outcome]
        }
    };
    console.note(&render::run::total(&outcomes, args.run.dry_run, started.elapsed()));
    super::lineage::flush(&options, console).await;
    reports.add(&project, &outcomes).await;
    Ok(())
}

async fn discard(args: &Discard, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let (project, filter, mut options) = args.choice.load(common, console).await?;
    options.dry_run = args.dry_run;
    super::lineage::emit(&project, &mut options);
    for table in project.tables() {
        let outcome = ingestia::discard_quarantine(table, &filter, &options).await;
        if outcome.error.is_some() {
            print_outcome(&outcome, Subject::Load, false, common, console);
        } else {
            console.note(&render::quarantine::discarded(&outcome));
            console.table(&outcome);
            console.diagnose(&outcome.diagnostics);
        }
    }
    super::lineage::flush(&options, console).await;
    Ok(())
}
