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

use ingestia::{Diagnostic, Project};
use ingestia_core::diagnostic::Code;

use crate::args::{Cli, Command};
use crate::console::Console;
use crate::exit::Failure;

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
