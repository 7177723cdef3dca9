//! `ingestia optimize`: compacts and clusters each table and its quarantine.

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

/// The arguments of `ingestia optimize`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// List the files that would be rewritten, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut options = common.options();
    options.dry_run = args.dry_run;
    let project = args.paths.load(common, console)?;
    super::warn_if_not_on_cluster(&project, console);
    for table in project.tables() {
        match ingestia::optimize(table, &options).await {
            Ok(results) => results.iter().for_each(|result| {
                console.table(result);
                console.note(&render::maintenance::optimized(result, common.verbose > 0));
            }),
            Err(error) => console.fail_table(&table.name(), error),
        }
    }
    Ok(())
}
