//! `ingestia docs`: writes the static catalog.

use std::path::PathBuf;

use ingestia::CatalogOptions;
use serde_json::json;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

/// The arguments of `ingestia docs`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The folder to write the catalog to
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Use only the dictionaries, and leave out the lake's run history
    #[arg(long)]
    offline: bool,
    /// Ask the sources' databases for the tables and columns that their queries name
    #[arg(long, conflicts_with = "offline")]
    connect: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let project = args.paths.load(common, console)?;
    let mut options = CatalogOptions::default();
    options.offline = args.offline;
    options.connect = args.connect;
    let catalog =
        crate::signals::stop().cut_short(ingestia::write_catalog(&project, &args.out, &options)).await??;
    console.diagnose(&catalog.warnings);
    console.field("index", &json!(catalog.index.to_string_lossy()));
    project.tables().iter().for_each(|table| console.table(&json!({"table": table.name()})));
    console.note(&render::catalog(project.tables().len(), &catalog.index));
    Ok(())
}
