//! `ingestia revert`: undoes one run of one table.

use ingestia::Status;
use ingestia_core::diagnostic::Code;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render;

/// The arguments of `ingestia revert`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The id of the run to undo, as `history` shows it, or a unique prefix of it
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run: String,
    /// Show what would be undone, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let project = args.paths.load(common, console)?;
    super::warn_if_not_on_cluster(&project, console);
    let mut options = common.options();
    options.dry_run = args.dry_run;
    super::lineage::emit(&project, &mut options);
    let outcome = ingestia::revert(table_of(project.tables(), &args.run).await?, &args.run, &options).await;
    let summary = render::repair::reverted(&outcome, common.verbose > 0);
    let leaves_keys = outcome.reverted.as_ref().is_some_and(|reverted| reverted.left > 0);
    match outcome.status {
        Status::Applied | Status::Unchanged if !leaves_keys => console.note(&summary),
        _ => console.print(&summary),
    }
    console.table(&outcome);
    console.diagnose(&outcome.diagnostics);
    super::lineage::flush(&options, console).await;
    console.raise(outcome.error.map_or(Exit::Done, Exit::from));
    Ok(())
}

/// Returns the only table, or else the one whose history has a run id that starts with `run`.
async fn table_of<'a>(tables: &'a [ingestia::Table], run: &str) -> Result<&'a ingestia::Table, Failure> {
    if let [only] = tables {
        return Ok(only);
    }
    let prefix = run.trim().to_lowercase();
    let mut owners = Vec::new();
    for table in tables {
        let runs = ingestia::history(table).await?;
        owners.extend(runs.iter().any(|run| run.summary.run_id.starts_with(&prefix)).then_some(table));
    }
    match owners[..] {
        [only] => Ok(only),
        [] => Err(Failure::new(
            Exit::Usage,
            Code::UnknownRun,
            format!("none of these tables has a run `{run}`"),
        )
        .with_help("`history` lists their runs")),
        _ => Err(Failure::new(
            Exit::Usage,
            Code::AmbiguousRun,
            format!("runs of {} tables start with `{run}`", owners.len()),
        )
        .with_help("give more of the id, or name one dictionary")),
    }
}
