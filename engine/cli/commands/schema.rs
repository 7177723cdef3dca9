//! `ingestia schema`: prints the JSON Schema of one kind of file.

use ingestia::SchemaKind;

use crate::console::Console;
use crate::exit::Failure;

/// The arguments of `ingestia schema`.
#[derive(clap::Args)]
pub struct Args {
    /// The kind of file
    #[arg(value_enum, default_value_t)]
    kind: Kind,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Kind {
    /// A data dictionary
    #[default]
    Dictionary,
    /// An integrity dictionary
    Integrity,
    /// ingestia.yaml
    Project,
}

pub fn run(args: &Args, console: &mut Console) -> Result<(), Failure> {
    console.document(&ingestia::json_schema(match args.kind {
        Kind::Dictionary => SchemaKind::Dictionary,
        Kind::Integrity => SchemaKind::Integrity,
        Kind::Project => SchemaKind::Project,
    }));
    Ok(())
}
