//! `ingestia optimize`: compacts and clusters each table and its quarantine.

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Tell which files would be rewritten, and touch none
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut options = common.options();
    options.dry_run = args.dry_run;
    let project = args.paths.load(common, console)?;
    super::note_if_not_on_cluster(&project, console);
    for table in project.tables() {
        match ingestia::optimize(table, &options).await {
            Ok(done) => done.iter().for_each(|upkeep| {
                console.table(upkeep);
                console.note(&render::upkeep::optimized(upkeep, common.verbose > 0));
            }),
            Err(error) => console.fail_table(&table.name(), error),
        }
    }
    Ok(())
}
