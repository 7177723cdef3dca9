//! `ingestia discover`: drafts and patches dictionaries for the tables of a database or a lake.

use std::path::PathBuf;

use ingestia::{DiscoverOptions, Drift};

use crate::args::Common;
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render;

/// The arguments of `ingestia discover`.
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
    let mut request = DiscoverOptions::default();
    let mut options = common.options();
    request.databases.include = patterns.include_database;
    request.databases.exclude = patterns.exclude_database;
    request.schemas.include = patterns.include_schema;
    request.schemas.exclude = patterns.exclude_schema;
    request.tables.include = patterns.include_table;
    request.tables.exclude = patterns.exclude_table;
    request.columns.include = patterns.include_column;
    request.columns.exclude = patterns.exclude_column;
    request.load = common.load_options();
    options.dry_run = check;
    // Runs on a blocking thread, so that a signal can end the command without waiting for the server.
    let task = tokio::task::spawn_blocking(move || ingestia::discover(&url, &out, &request, &options));
    let discovery = crate::signals::stop().cut_short(task).await?.map_err(Failure::internal)??;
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
