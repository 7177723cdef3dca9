//! `ingestia apply`: loads each table and prints its row outcomes.

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use ingestia::{Options, Outcome, Placement, Status, Subject};

use super::Source;
use super::report::{Flags, Reports};
use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::progress::Bar;
use crate::{render, units};

/// The arguments of `ingestia apply`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    run: RunFlags,
    /// Reload every source file under the current dictionary, in one commit
    #[arg(long)]
    rebuild: bool,
    /// How many independent tables run at once [default: up to 16; 1 with --threads or on a cluster]
    #[arg(long, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
    /// Print the executed plan, with the rows, time and spills of each node
    #[arg(long)]
    analyze: bool,
    /// Do only what this file from `plan --out` shows, and refuse if it is stale
    #[arg(long, value_name = "FILE")]
    plan: Option<std::path::PathBuf>,
    /// Run on the cluster whose scheduler is at this URL [default: the profile's, if it has one]
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    /// A copy of the cluster's credentials [default: ingestia/cluster.pem in the user's config folder]
    #[arg(long, value_name = "FILE")]
    credentials: Option<std::path::PathBuf>,
    /// Run on this machine, whatever the profile says
    #[arg(long, conflicts_with_all = ["cluster", "tasks", "credentials"])]
    local: bool,
    /// On a cluster, split each run into this many tasks [default: by its size and the cluster's]
    #[arg(long, value_name = "N")]
    tasks: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    reports: Flags,
}

/// The flags that `apply` and `quarantine replay` share.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// Read and check all the data, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Exit with 4 if the data is committed but some rule failed
    #[arg(long)]
    pub strict: bool,
    /// The run's clock, such as 2024-03-09T14:30:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    as_of: Option<DateTime<Utc>>,
    /// Rewrite a table whose types, key, partitions or columns changed
    #[arg(long)]
    migrate: bool,
}

impl RunFlags {
    pub fn set(&self, options: &mut Options) {
        options.dry_run = self.dry_run;
        options.as_of = self.as_of;
        options.migrate = self.migrate;
    }
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut reports = args.reports.open(Subject::Load, console)?;
    let result = load(args, common, console, &mut reports).await;
    reports.write(result, console)
}

async fn load(
    args: &Args,
    common: &Common,
    console: &mut Console,
    reports: &mut Reports,
) -> Result<(), Failure> {
    let started = Instant::now();
    args.plan.iter().try_for_each(|file| reports.protect_input(file))?;
    let project = args.paths.load(common, console)?;
    let mut options = common.options();
    options.source = args.source.of(&project)?;
    args.run.set(&mut options);
    options.rebuild = args.rebuild;
    options.analyze = args.analyze;
    options.jobs = args.jobs;
    options.tasks = args.tasks;
    options.credentials.clone_from(&args.credentials);
    options.placement = match &args.cluster {
        Some(url) => Placement::Cluster(url.clone()),
        None if args.local => Placement::Local,
        None => Placement::AsProfile,
    };
    reports.attach(&project, &mut options)?;
    if let Some(file) = &args.plan {
        super::plan::enforce_saved_plan(file, &project, &mut options).await?;
    }
    super::lineage::emit(&project, &mut options);
    let bar = Arc::new(Bar::default());
    // The bar is off under `--verbose`, because log lines would break up its drawing.
    if !common.quiet && common.verbose == 0 {
        let bar = Arc::clone(&bar);
        options.on_progress = Some(Arc::new(move |progress| bar.show(progress)));
    }
    let outcomes = ingestia::apply(&project, &options, |outcome| {
        bar.clear();
        print_outcome(outcome, Subject::Load, args.run.strict, common, console);
    })
    .await;
    console.note(&render::run::total(&outcomes, args.run.dry_run, started.elapsed()));
    super::lineage::flush(&options, console).await;
    reports.add(&project, &outcomes).await;
    Ok(())
}

/// Prints one table's outcome in the console's format, and raises the exit status to match.
pub fn print_outcome(
    outcome: &Outcome,
    subject: Subject,
    strict: bool,
    common: &Common,
    console: &mut Console,
) {
    let exit = exit_of(outcome, strict);
    let verbose = common.verbose > 0;
    let summary = match subject {
        Subject::Check => render::run::checked(outcome, verbose),
        _ => render::run::summary(outcome, verbose),
    };
    match (exit, outcome.status) {
        (Exit::Done, Status::Applied | Status::Unchanged) => console.note(&summary),
        _ => console.print(&summary),
    }
    outcome.analysis.iter().for_each(|plan| console.print(&render::run::analysis(plan)));
    console.table(outcome);
    console.diagnose(&outcome.diagnostics);
    console.raise(exit);
}

/// Returns the exit status for one outcome. A blocked table counts as done: the table that blocked it sets the status.
fn exit_of(outcome: &Outcome, strict: bool) -> Exit {
    match outcome.error {
        Some(kind) => kind.into(),
        None if strict && outcome.rules.iter().any(|rule| rule.failed > 0) => Exit::RuleFailed,
        None => Exit::Done,
    }
}
