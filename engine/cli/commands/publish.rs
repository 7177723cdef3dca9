//! `ingestia publish`.

use crate::args::Common;
use crate::console::Console;
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: &Args, _: &Common, _: &mut Console) -> Result<(), Failure> {
    Err(Failure::usage("`publish` is not available in this version"))
}
