//! `ingestia check`.

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    args.paths.load(common, console)?;
    Err(Failure::usage("`check` is not available in this version"))
}
