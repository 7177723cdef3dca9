//! `ingestia plan`: shows what `apply` would do.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia::{Options, OutputFile, Preview, Project, SavedPlan, Table};
use ingestia_core::diagnostic::Code;
use serde::Serialize;

use super::Source;
use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render::plan::{self as render, RenderOptions};

/// The arguments of `ingestia plan`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    source: Source,
    /// Use the dictionaries alone: no lake, source or credentials
    #[arg(long, conflicts_with_all = ["source", "out", "rebuild"])]
    offline: bool,
    /// Compare with the dictionaries of another checkout, with no lake or source
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["source", "out", "rebuild"])]
    base: Option<PathBuf>,
    /// Save the plan, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Plan for `apply --rebuild`
    #[arg(long)]
    rebuild: bool,
    /// Also show DataFusion's physical plan
    #[arg(long)]
    explain: bool,
}

/// One table's entry in the JSON output.
#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    preview: &'a Preview,
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<&'a str>,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let out = args.out.as_deref().map(|out| OutputFile::new("plan", out)).transpose()?;
    let project = args.paths.load(common, console)?;
    let mut options = common.options();
    options.source = args.source.of(&project)?;
    options.rebuild = args.rebuild;
    let (planned, saved) = match (&args.base, &out) {
        (Some(base), _) => {
            let comparison = ingestia::compare(&project, base)?;
            console.diagnose(&comparison.warnings);
            (comparison.tables.into_iter().map(Ok).collect(), None)
        }
        (None, Some(out)) => {
            out.keep_out_of(&project, options.source.as_deref())?;
            SavedPlan::make(&project, &options).await
        }
        (None, None) if args.offline => (ingestia::plan_project_offline(&project), None),
        (None, None) => (ingestia::plan_project(&project, &options).await, None),
    };
    show(planned, &project, RenderOptions { explain: args.explain, verbose: common.verbose > 0 }, console);
    match (&out, saved) {
        (Some(out), Some(saved)) => {
            saved.write(out)?;
            console.note(&render::saved(out.name()));
            Ok(())
        }
        // The table that failed has set the exit status.
        (Some(out), None) => Err(Failure::new(
            Exit::Usage,
            Code::NotSaved,
            format!("{} was not written", out.name().display()),
        )
        .with_help("a plan is saved only when every table can be planned")),
        (None, _) => Ok(()),
    }
}

fn show(
    planned: Vec<ingestia::Result<Preview>>,
    project: &Project,
    options: RenderOptions,
    console: &mut Console,
) {
    let mut previews = Vec::new();
    let mut failed = Vec::new();
    for (at, planned) in planned.into_iter().enumerate() {
        match planned {
            Ok(preview) => {
                console.table(&Entry {
                    preview: &preview,
                    explain: options.explain.then_some(&preview.explain),
                });
                console.print(&render::table(&preview, options));
                console.diagnose(&preview.diagnostics);
                previews.push(preview);
            }
            Err(error) => {
                let table = project.tables().get(at).map(Table::name).unwrap_or_default();
                console.fail_table(&table, error);
                failed.push(table);
            }
        }
    }
    console.print(&render::total(&previews, failed.len(), options));
    console.markdown(|room| render::markdown(&previews, &failed, options, room));
}

/// Sets up `apply --plan`: rejects a stale plan before any table is written, and binds each run to the plan.
pub async fn enforce_saved_plan(
    file: &Path,
    project: &Project,
    options: &mut Options,
) -> Result<(), Failure> {
    let saved = SavedPlan::read(file)?;
    saved.verify(project, options).await?;
    options.reviewed = Some(Arc::new(saved));
    Ok(())
}
