//! `ingestia check`: runs the rules and constraints on each table's stored rows.

use std::time::Instant;

use chrono::{DateTime, Utc};
use ingestia::Subject;

use super::{apply, report};
use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::{render, units};

/// The arguments of `ingestia check`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Exit with 4 if the table passes but some rule failed
    #[arg(long)]
    strict: bool,
    /// The clock that rules read, such as 2024-03-09T14:30:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    as_of: Option<DateTime<Utc>>,
    #[command(flatten)]
    reports: report::Flags,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut reports = args.reports.open(Subject::Check, console)?;
    let result = check(args, common, console, &mut reports).await;
    reports.write(result, console)
}

async fn check(
    args: &Args,
    common: &Common,
    console: &mut Console,
    reports: &mut report::Reports,
) -> Result<(), Failure> {
    let started = Instant::now();
    let project = args.paths.load(common, console)?;
    super::warn_if_not_on_cluster(&project, console);
    let mut options = common.options();
    options.as_of = args.as_of;
    reports.attach(&project, &mut options)?;
    let mut outcomes = Vec::new();
    for table in project.tables() {
        let outcome = ingestia::check(table, &options).await;
        apply::print_outcome(&outcome, Subject::Check, args.strict, common, console);
        outcomes.push(outcome);
    }
    reports.add(&project, &outcomes).await;
    console.note(&render::run::total_checked(&outcomes, started.elapsed()));
    Ok(())
}
