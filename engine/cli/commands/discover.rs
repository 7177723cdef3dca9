//! `ingestia discover`: drafts and patches dictionaries for the tables of a database or a lake.

use std::path::PathBuf;

use ingestia::{DiscoverOptions, Drift};

use crate::args::Common;
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// A database's URL, a connection of ingestia.yaml, or a lake's folder or URL
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    url: String,
    /// The folder of the dictionaries
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Write nothing, and exit 1 if the dictionaries are out of date
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    patterns: Patterns,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Patterns (regular expressions in any letter case; each flag may be repeated)")]
struct Patterns {
    /// Only these databases
    #[arg(long, value_name = "PATTERN")]
    include_database: Vec<String>,
    /// Not these databases
    #[arg(long, value_name = "PATTERN")]
    exclude_database: Vec<String>,
    /// Only these schemas
    #[arg(long, value_name = "PATTERN")]
    include_schema: Vec<String>,
    /// Not these schemas
    #[arg(long, value_name = "PATTERN")]
    exclude_schema: Vec<String>,
    /// Only these tables and views
    #[arg(long, value_name = "PATTERN")]
    include_table: Vec<String>,
    /// Not these tables and views
    #[arg(long, value_name = "PATTERN")]
    exclude_table: Vec<String>,
    /// Only these columns
    #[arg(long, value_name = "PATTERN")]
    include_column: Vec<String>,
    /// Not these columns
    #[arg(long, value_name = "PATTERN")]
    exclude_column: Vec<String>,
}

pub async fn run(
    Args { url, out, check, patterns }: Args,
    common: &Common,
    console: &mut Console,
) -> Result<(), Failure> {
    let (mut wanted, mut options) = (DiscoverOptions::default(), common.options());
    (wanted.databases.include, wanted.databases.exclude) =
        (patterns.include_database, patterns.exclude_database);
    (wanted.schemas.include, wanted.schemas.exclude) = (patterns.include_schema, patterns.exclude_schema);
    (wanted.tables.include, wanted.tables.exclude) = (patterns.include_table, patterns.exclude_table);
    (wanted.columns.include, wanted.columns.exclude) = (patterns.include_column, patterns.exclude_column);
    (wanted.load, options.dry_run) = (common.load_options(), check);
    // On a thread of its own, so that a signal need not wait for a server.
    let walking = tokio::task::spawn_blocking(move || ingestia::discover(&url, &out, &wanted, &options));
    let discovery = crate::signals::stop().cut_short(walking).await?.map_err(Failure::internal)??;
    console.diagnose(&discovery.diagnostics);
    for table in &discovery.tables {
        console.table(table);
        let has_drifted = !matches!(table.status, Drift::Unchanged | Drift::Failed);
        let text = render::discover::table(table, check);
        match table.status {
            Drift::Unchanged if table.kept.is_empty() && common.verbose == 0 => {}
            _ if table.status == Drift::Failed || (check && has_drifted) => console.print(&text),
            _ => console.note(&text),
        }
        console.raise(if check && has_drifted { Exit::Rejected } else { Exit::Done });
    }
    console.note(&render::discover::total(&discovery.tables, check));
    console.raise(discovery.error.map_or(Exit::Done, Exit::from));
    Ok(())
}
