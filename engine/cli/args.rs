//! The clap definition of the command line: the subcommands and the flags that they share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use ingestia::{LoadOptions, Options, Project};

use crate::commands::{
    apply, check, completions, discover, docs, erase, history, init, lineage, optimize, plan, publish,
    quarantine, query, report, revert, schema, test, vacuum, validate,
};
use crate::console::Console;
use crate::exit::Failure;
use crate::units;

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
    Cluster(crate::commands::cluster::Args),
    /// Print a JSON Schema, for editors
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// The flags that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The lake's folder or URL [default: the profile's, $INGESTIA_LAKE, the project file's, or ./lake]
    #[arg(long, global = true, value_name = "FOLDER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub lake: Option<String>,
    /// A profile from ingestia.yaml
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// How results are printed
    #[arg(long, global = true, value_enum, default_value_t)]
    pub format: Format,
    /// The number of worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = units::parse_threads)]
    pub threads: Option<NonZeroUsize>,
    /// The memory to stay within, such as 2GB [default: half of the machine's]
    #[arg(long, global = true, value_name = "SIZE", value_parser = units::parse_size)]
    pub memory_limit: Option<u64>,
    /// Print only what went wrong, or what was asked for
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Show every sample and file, and log each step; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

/// The output format, set by `--format`.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

/// The dictionaries that a command works on.
#[derive(Args)]
pub struct Paths {
    /// Dictionaries, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Paths {
    /// Loads and validates the dictionaries, and prints their warnings.
    pub fn load(&self, common: &Common, console: &mut Console) -> Result<Project, Failure> {
        let project = Project::load(&self.paths, &common.load_options())?;
        console.diagnose(project.warnings());
        Ok(project)
    }
}

impl Common {
    pub fn load_options(&self) -> LoadOptions {
        let mut options = LoadOptions::default();
        options.lake = self.lake.clone();
        options.profile = self.profile.clone();
        options
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.stop = crate::signals::stop();
        options.threads = self.threads;
        options.memory_limit = self.memory_limit;
        options
    }
}
