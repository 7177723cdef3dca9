//! `ingestia plan`: shows what `apply` would do.

use ingestia::{Diagnostic, Preview};
use serde::Serialize;

use super::Source;
use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    source: Source,
    /// Use the dictionaries alone: no lake, source or credentials
    #[arg(long, conflicts_with = "source")]
    offline: bool,
    /// Also show DataFusion's physical plan
    #[arg(long)]
    explain: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    preview: &'a Preview,
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<&'a str>,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let project = args.paths.load(common, console)?;
    let mut options = common.options();
    options.source = args.source.of(&project)?;
    let mut previews = Vec::new();
    for table in project.tables() {
        let planned = match args.offline {
            true => ingestia::plan_offline(table),
            false => ingestia::plan(table, &options).await,
        };
        match planned {
            Ok(mut preview) => {
                preview.diagnostics.retain(|diagnostic| !is_settled_by(&previews, diagnostic));
                let explain = args.explain.then_some(preview.explain.as_str());
                console.table(&Entry { preview: &preview, explain });
                console.print(&render::plan::table(&preview, explain, common.verbose > 0));
                console.diagnose(&preview.diagnostics);
                previews.push(preview);
            }
            Err(error) => console.fail_table(&table.name(), error),
        }
    }
    console.print(&render::plan::total(&previews, project.tables().len() - previews.len()));
    Ok(())
}

/// Sets up `apply --plan`.
pub async fn hold_to(
    _: &std::path::Path,
    _: &ingestia::Project,
    _: &mut ingestia::Options,
) -> Result<(), Failure> {
    Err(Failure::usage("`--plan` is not available in this version"))
}

/// A table that does not exist yet is no cause for a warning when this same plan creates it first.
fn is_settled_by(earlier: &[Preview], diagnostic: &Diagnostic) -> bool {
    let missing = diagnostic.message.split(' ').next();
    diagnostic.code == "missing_table"
        && earlier.iter().any(|preview| Some(preview.table.as_str()) == missing)
}
