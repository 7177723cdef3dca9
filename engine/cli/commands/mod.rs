//! The subcommands, one module each.
//!
//! A module defines its clap `Args` and a `run` function, which calls the `ingestia` library and prints the result
//! through the [`Console`].

pub mod apply;
pub mod check;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod completions;
pub mod discover;
pub mod docs;
pub mod erase;
pub mod history;
pub mod init;
pub mod lineage;
pub mod optimize;
pub mod plan;
pub mod publish;
pub mod quarantine;
pub mod query;
pub mod report;
pub mod revert;
pub mod schema;
pub mod test;
pub mod vacuum;
pub mod validate;

use clap::{Parser, Subcommand};
use ingestia::{Diagnostic, Project};
use ingestia_core::diagnostic::Code;

use crate::args::Common;
use crate::console::Console;
use crate::exit::Failure;

const EXIT_CODES: &str = "\
Exit status:
  0  Done, or nothing to do
  1  The data was rejected; that table is unchanged
  2  Bad usage, a bad dictionary, or a change that needs consent
  3  The environment failed, such as storage or a path that matches no file
  4  With --strict: the data was committed, but some rule failed";

/// Loads files and databases into checked Delta tables, as YAML data dictionaries declare.
#[derive(Parser)]
#[command(name = "ingestia", version, after_help = EXIT_CODES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

/// The subcommands. Each variant's doc comment is its summary in `--help`.
#[derive(Subcommand)]
pub enum Command {
    /// Draft a dictionary that loads a file
    Init(init::Args),
    /// Draft or update a dictionary for each table of a database or a lake
    Discover(discover::Args),
    /// Check dictionaries, with no lake, source or credentials
    Validate(validate::Args),
    /// Run the dictionaries' own tests, with no lake or source
    Test(test::Args),
    /// Show what `apply` would do, and write nothing
    Plan(plan::Args),
    /// Load the sources into their tables
    Apply(apply::Args),
    /// Run the rules and constraints on the stored rows
    Check(check::Args),
    /// List past runs, rejected ones too
    History(history::Args),
    /// Regenerate the report of a past run
    Report(report::Args),
    /// List, export, replay or discard quarantined rows
    Quarantine(quarantine::Args),
    /// Undo one run in a new commit
    Revert(revert::Args),
    /// Permanently erase matching rows from a table and its downstream tables
    Erase(erase::Args),
    /// Run read-only SQL on the lake
    Query(query::Args),
    /// Compact small files and cluster those that need it
    Optimize(optimize::Args),
    /// Delete the files that no recent version of a table needs
    Vacuum(vacuum::Args),
    /// Write a static HTML catalog of the tables
    Docs(docs::Args),
    /// Show where a table or column comes from, and what reads it
    Lineage(lineage::Args),
    /// Send tables, lineage and quality to OpenMetadata, DataHub or an edge API
    Publish(publish::Args),
    /// Run the scheduler or an executor of a cluster, for `apply --cluster`
    #[cfg(feature = "cluster")]
    Cluster(cluster::Args),
    /// Print a JSON Schema, for editors
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

pub async fn run(Cli { command, common }: Cli, console: &mut Console) -> Result<(), Failure> {
    // On a signal, the future of a read-only command is dropped. The other commands get the stop request through their
    // options.
    let stop = crate::signals::stop();
    match command {
        Command::Init(args) => init::run(args, console).await,
        Command::Discover(args) => discover::run(args, &common, console).await,
        Command::Validate(args) => validate::run(&args, &common, console),
        Command::Plan(args) => stop.cut_short(plan::run(&args, &common, console)).await?,
        Command::Apply(args) => apply::run(&args, &common, console).await,
        Command::History(args) => stop.cut_short(history::run(&args, &common, console)).await?,
        Command::Test(args) => test::run(&args, &common, console).await,
        Command::Check(args) => check::run(&args, &common, console).await,
        Command::Report(args) => stop.cut_short(report::run(&args, &common, console)).await?,
        Command::Quarantine(args) => quarantine::run(&args, &common, console).await,
        Command::Revert(args) => revert::run(&args, &common, console).await,
        Command::Erase(args) => erase::run(&args, &common, console).await,
        Command::Query(args) => query::run(&args, &common, console).await,
        Command::Optimize(args) => optimize::run(&args, &common, console).await,
        Command::Vacuum(args) => vacuum::run(&args, &common, console).await,
        Command::Docs(args) => docs::run(&args, &common, console).await,
        Command::Lineage(args) => lineage::run(&args, &common, console).await,
        Command::Publish(args) => publish::run(&args, &common, console).await,
        #[cfg(feature = "cluster")]
        Command::Cluster(args) => cluster::run(args, &common).await,
        Command::Schema(args) => schema::run(&args, console),
        Command::Completions(args) => completions::run(&args, console),
    }
}

/// Warns if the profile names a cluster. Called by the commands that read rows but always run locally.
fn warn_if_not_on_cluster(project: &Project, console: &mut Console) {
    if project.tables().iter().any(ingestia::Table::has_cluster) {
        let warning = Diagnostic::warning(
            Code::NotOnCluster,
            "this command runs on this machine, not on the profile's cluster",
        );
        console.diagnose(&[warning.with_help("only `apply` uses a cluster")]);
    }
}

/// The `--source` flag of `plan` and `apply`.
#[derive(clap::Args)]
struct Source {
    /// A file, folder, glob or URL to read in place of the dictionary's source.path
    #[arg(long, value_name = "SOURCE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    source: Option<String>,
}

impl Source {
    /// Returns the flag's value. A source belongs to one table, so the flag is an error with several dictionaries.
    fn of(&self, project: &Project) -> Result<Option<String>, Failure> {
        let tables = project.tables().len();
        if self.source.is_some() && tables > 1 {
            let message = format!("--source is for one table, but the paths hold {tables} dictionaries");
            return Err(Failure::usage(message).with_help("name the one dictionary that reads it"));
        }
        Ok(self.source.clone())
    }
}
