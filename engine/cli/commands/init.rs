//! `ingestia init`: drafts a dictionary for a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ingestia::DraftOptions;
use ingestia_core::diagnostic::Code;

use crate::console::Console;
use crate::exit::{Exit, Failure};

/// The arguments of `ingestia init`.
#[derive(clap::Args)]
pub struct Args {
    /// A data file, or a folder or glob of them
    file: PathBuf,
    /// Write the dictionary to this new file instead of printing it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The table's name [default: derived from the file's name]
    #[arg(long)]
    name: Option<String>,
    /// The workbook's sheet
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The dotted path to the array of records in a JSON document
    #[arg(long, value_name = "PATH")]
    records: Option<String>,
    /// The file's encoding, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The first row is data, not column names
    #[arg(long)]
    no_header: bool,
}

pub async fn run(args: Args, console: &mut Console) -> Result<(), Failure> {
    let mut options = DraftOptions::default();
    options.folder = args.out.as_deref().and_then(Path::parent).map(Path::to_owned);
    options.name = args.name;
    options.sheet = args.sheet;
    options.records = args.records;
    options.encoding = args.encoding;
    options.no_header = args.no_header;
    // Runs on a blocking thread, so that a signal can end the command without waiting for a large file.
    let drafting = tokio::task::spawn_blocking(move || ingestia::draft(&args.file, &options));
    let dictionary = crate::signals::stop().cut_short(drafting).await?.map_err(Failure::internal)??;
    match &args.out {
        Some(out) => {
            save(out, &dictionary)?;
            console.note(&format!("Drafted {out:?}. Read it, then try `ingestia apply --dry-run` on it.\n"));
        }
        None => console.print(&dictionary),
    }
    console.field("dictionary", &dictionary.into());
    Ok(())
}

/// Writes a new file. An existing dictionary may hold someone's edits, so it is never replaced.
fn save(out: &Path, dictionary: &str) -> Result<(), Failure> {
    let failed = |error| {
        Failure::new(Exit::Environment, Code::Output, format!("cannot write {}: {error}", out.display()))
    };
    out.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
    match File::create_new(out) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(Failure::usage(format!("{} exists already", out.display()))
                .with_help("remove it, or choose another name"))
        }
        created => created.and_then(|mut file| file.write_all(dictionary.as_bytes())).map_err(failed),
    }
}
