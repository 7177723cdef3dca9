//! `ingestia docs`: writes the static catalog.

use std::path::PathBuf;

use ingestia::CatalogOptions;
use serde_json::json;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The folder to write the catalog to
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Use the dictionaries alone, and leave out the runs that the lake records
    #[arg(long)]
    offline: bool,
    /// Ask the sources' databases for the tables and columns that their queries name
    #[arg(long, conflicts_with = "offline")]
    connect: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let project = args.paths.load(common, console)?;
    let mut options = CatalogOptions::default();
    (options.offline, options.connect) = (args.offline, args.connect);
    let written =
        crate::signals::stop().cut_short(ingestia::write_catalog(&project, &args.out, &options)).await??;
    console.diagnose(&written.warnings);
    console.field("index", &json!(written.index.to_string_lossy()));
    project.tables().iter().for_each(|table| console.table(&json!({"table": table.name()})));
    console.note(&render::catalog(project.tables().len(), &written.index));
    Ok(())
}
