//! `ingestia erase`: takes every trace of some rows out of a table and all that depend on it.

use ingestia::EraseOptions;
use ingestia_core::diagnostic::Code;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The table whose rows are matched
    #[arg(long, value_name = "NAME")]
    table: String,
    /// A column and its value. Rows must match in every column; name one twice for either value
    #[arg(long = "match", value_name = "COLUMN=VALUE", num_args = 1.., required = true)]
    matches: Vec<String>,
    /// Erase for good. Without it, the counts are shown and nothing changes
    #[arg(long)]
    yes: bool,
    /// Let a table that is loaded again drop rows which no source can give again
    #[arg(long)]
    migrate: bool,
    /// Do not read the source files to find all that still hold the rows
    #[arg(long)]
    skip_sources: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut request = EraseOptions::default();
    (request.table, request.skips_sources) = (args.table.clone(), args.skip_sources);
    request.matches = args.matches.iter().map(|written| split(written)).collect::<Result<_, _>>()?;
    let project = args.paths.load(common, console)?;
    super::note_if_not_on_cluster(&project, console);
    let mut options = common.options();
    (options.dry_run, options.migrate) = (!args.yes, args.migrate);
    let receipts = ingestia::erase(&project, &request, &options).await?;
    for receipt in &receipts {
        console.table(receipt);
        console.print(&render::erase::receipt(receipt));
        console.diagnose(&receipt.diagnostics);
        console.raise(receipt.error.map_or(Exit::Done, Exit::from));
    }
    if receipts.iter().all(|receipt| receipt.error.is_none()) {
        console.print(&render::erase::total(&receipts));
        if !args.yes {
            return Err(Failure::new(
                Exit::Usage,
                Code::NeedsConsent,
                "nothing was erased, since that cannot be undone",
            )
            .with_help("check the counts, and add --yes"));
        }
    }
    Ok(())
}

/// The parser of arguments would quote what it refuses.
fn split(written: &str) -> Result<(String, String), Failure> {
    let (column, value) = written.split_once('=').ok_or_else(|| {
        Failure::new(Exit::Usage, Code::InvalidMatch, "a `--match` names no column")
            .with_help("write `--match COLUMN=VALUE`, and give the paths before it")
    })?;
    Ok((column.to_owned(), value.to_owned()))
}
