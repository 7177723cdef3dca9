//! `ingestia history`: lists each table's past runs.

use serde_json::json;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

/// The arguments of `ingestia history`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    for table in args.paths.load(common, console)?.tables() {
        let name = table.name();
        match ingestia::history(table).await {
            Ok(runs) => {
                console.table(&json!({"table": name, "runs": runs}));
                console.print(&render::history(&name, &runs));
            }
            Err(error) => console.fail_table(&name, error),
        }
    }
    Ok(())
}
