//! `ingestia erase`: permanently removes matching rows from a table and its downstream tables.

use ingestia::EraseOptions;
use ingestia_core::diagnostic::Code;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render;

/// The arguments of `ingestia erase`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The table whose rows are matched
    #[arg(long, value_name = "NAME")]
    table: String,
    /// A column and its value. Rows must match in every column; repeat a column to match either value
    #[arg(long = "match", value_name = "COLUMN=VALUE", num_args = 1.., required = true)]
    matches: Vec<String>,
    /// Erase permanently. Without this flag, the counts are shown and nothing changes
    #[arg(long)]
    yes: bool,
    /// Also erase the rows that refer to an erased row of their own table, such as the replies to a comment
    #[arg(long)]
    cascade: bool,
    /// Go on although a downstream table keeps earlier values that can no longer be linked to the person
    #[arg(long)]
    keep_unlinked: bool,
    /// Allow a table that is reloaded to drop rows that cannot be read from its source again
    #[arg(long)]
    migrate: bool,
    /// Do not scan the source files to list those that still contain the rows
    #[arg(long)]
    skip_sources: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let mut request = EraseOptions::default();
    request.table = args.table.clone();
    request.skips_sources = args.skip_sources;
    request.keeps_unlinked = args.keep_unlinked;
    request.cascades = args.cascade;
    request.matches = args.matches.iter().map(|argument| parse_match(argument)).collect::<Result<_, _>>()?;
    let project = args.paths.load(common, console)?;
    super::warn_if_not_on_cluster(&project, console);
    let mut options = common.options();
    options.dry_run = !args.yes;
    options.migrate = args.migrate;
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

/// Splits `COLUMN=VALUE`. This is not a clap value parser, because clap's errors would quote the value to be erased.
fn parse_match(argument: &str) -> Result<(String, String), Failure> {
    let (column, value) = argument.split_once('=').ok_or_else(|| {
        Failure::new(Exit::Usage, Code::InvalidMatch, "a `--match` names no column")
            .with_help("write `--match COLUMN=VALUE`, and give the paths before it")
    })?;
    Ok((column.to_owned(), value.to_owned()))
}
