//! `ingestia validate`: checks dictionaries, and reads nothing else.

use serde_json::json;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

/// The arguments of `ingestia validate`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
}

pub fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let project = args.paths.load(common, console)?;
    for table in project.tables() {
        console.table(&json!({"table": table.name()}));
    }
    console.note(&render::valid(project.tables().len(), project.warnings().len()));
    Ok(())
}
