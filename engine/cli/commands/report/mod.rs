//! `ingestia report`: regenerates the report of a past run from its run record.

mod files;

use ingestia::{Outcome, Project, Subject};
use ingestia_core::diagnostic::Code;

pub use self::files::{Flags, Reports};
use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render;

/// The arguments of `ingestia report`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The run's id from `history`, or a unique prefix of it [default: each table's latest run]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run: Option<String>,
    #[command(flatten)]
    reports: Flags,
}

/// The exit status is that of this command, not that of the past run.
pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut reports = args.reports.open(Subject::Load, console)?;
    if reports.lists_violations() {
        let message =
            "a .jsonl report cannot be made again: a run's record keeps its counts and samples only";
        let help = "give that --report to `apply --dry-run`, with --rebuild if the files are already loaded; \
                    `quarantine export` gives the quarantined rows";
        return Err(Failure::usage(message).with_help(help));
    }
    let project = args.paths.load(common, console)?;
    reports.attach(&project, &mut common.options())?;
    let outcomes = outcomes(&project, args.run.as_deref()).await?;
    for outcome in &outcomes {
        console.print(&render::repair::reverted(outcome, common.verbose > 0));
        console.table(outcome);
        console.diagnose(&outcome.diagnostics);
    }
    reports.add(&project, &outcomes).await;
    reports.write(Ok(()), console)
}

async fn outcomes(project: &Project, run: Option<&str>) -> Result<Vec<Outcome>, Failure> {
    let mut outcomes = Vec::new();
    for table in project.tables() {
        outcomes.extend(ingestia::past_outcome(table, run).await?);
    }
    let whose = match project.tables() {
        [only] => format!("{} has", only.name()),
        _ => "these tables have".to_owned(),
    };
    let (code, message, help) = match (run, outcomes.len()) {
        (None, 1..) | (Some(_), 1) => return Ok(outcomes),
        (None, 0) => {
            (Code::NoRun, format!("{whose} no run yet"), "`apply` loads a table; a dry run leaves no record")
        }
        (Some(id), 0) => {
            (Code::UnknownRun, format!("{whose} no run `{id}`"), "`history` lists the runs and their ids")
        }
        (Some(id), _) => (
            Code::AmbiguousRun,
            format!("several tables have a run whose id starts with `{id}`"),
            "give more of the id",
        ),
    };
    Err(Failure::new(Exit::Usage, code, message).with_help(help))
}
