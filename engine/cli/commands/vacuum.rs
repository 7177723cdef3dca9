//! `ingestia vacuum`: deletes the files that each table and its quarantine no longer need.

use std::time::Duration;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::{render, units};

/// The arguments of `ingestia vacuum`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// List the files that would be deleted, and delete none
    #[arg(long)]
    dry_run: bool,
    /// Keep the files that versions within this span need, such as 7d [default: the table's own retention]
    #[arg(long, value_name = "SPAN", value_parser = units::parse_span)]
    retain: Option<Duration>,
    /// Allow a --retain below the table's own, which can break running readers and writers
    #[arg(long)]
    force: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut options = common.options();
    options.dry_run = args.dry_run;
    for table in args.paths.load(common, console)?.tables() {
        match ingestia::vacuum(table, args.retain, args.force, &options).await {
            Ok(results) => results.iter().for_each(|result| {
                console.table(result);
                console.note(&render::maintenance::vacuumed(result, common.verbose > 0));
            }),
            Err(error) => console.fail_table(&table.name(), error),
        }
    }
    Ok(())
}
