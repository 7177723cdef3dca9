//! `ingestia completions`: prints a shell's completion script.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::console::Console;
use crate::exit::Failure;

/// The arguments of `ingestia completions`.
#[derive(clap::Args)]
pub struct Args {
    /// The shell [default: the one that $SHELL names, or bash]
    #[arg(value_enum)]
    shell: Option<Shell>,
}

pub fn run(args: &Args, console: &mut Console) -> Result<(), Failure> {
    let shell = args.shell.or_else(Shell::from_env).unwrap_or(Shell::Bash);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ingestia", &mut script);
    let script = String::from_utf8(script).map_err(Failure::internal)?;
    console.print(&script);
    console.field("script", &script.into());
    Ok(())
}
