//! The flags and arguments that the subcommands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ArgAction, Args};
use ingestia::{LoadOptions, Options, Project};

use crate::console::{Console, Format};
use crate::exit::Failure;
use crate::units;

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
