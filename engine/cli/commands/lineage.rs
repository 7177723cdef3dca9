//! `ingestia lineage`: shows what is upstream and downstream of tables and columns. Also sets up OpenLineage events for
//! the commands that start runs.

use std::io::Write;
use std::num::NonZeroUsize;

use ingestia::{Diagnostic, Emitter, Lineage, Options, Project};
use ingestia_core::lineage::{Direction, Flow, Graph, Node, View};
use ingestia_core::report::markup::fenced;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render;

/// The arguments of `ingestia lineage`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Start at this table or source [default: the tables in PATH]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Start at this column, given as COLUMN or TABLE.COLUMN
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Show only where it comes from
    #[arg(long)]
    upstream: bool,
    /// Show only where it goes
    #[arg(long)]
    downstream: bool,
    /// Go at most this many steps [default: all the way]
    #[arg(long, value_name = "N")]
    depth: Option<NonZeroUsize>,
    /// Print a Mermaid flowchart in place of the tree
    #[arg(long)]
    mermaid: bool,
    /// Ask the sources' databases for the tables and columns that their queries name
    #[arg(long)]
    connect: bool,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let project = args.paths.load(common, console)?;
    let owned_project = project.clone();
    let trace = if args.connect { Lineage::connected } else { Lineage::offline };
    let lineage =
        crate::signals::stop().cut_short(tokio::task::spawn_blocking(move || trace(&owned_project))).await?;
    let lineage = lineage.map_err(Failure::internal)?;
    let starts = args
        .starts(lineage.graph(), &project)
        .map_err(|diagnostic| Failure { exit: Exit::Usage, diagnostics: vec![*diagnostic] })?;
    let directions: &[_] = match (args.upstream, args.downstream) {
        (true, false) => &[Direction::Upstream],
        (false, true) => &[Direction::Downstream],
        _ => &[Direction::Upstream, Direction::Downstream],
    };
    let view =
        View::new(lineage.graph(), starts, directions, args.depth.map_or(usize::MAX, NonZeroUsize::get));
    show(&view, args.mermaid, common.verbose > 0, console);
    console.diagnose(&Vec::from_iter(view.flows().into_iter().flat_map(Flow::warnings)));
    Ok(())
}

impl Args {
    fn starts<'a>(&self, graph: &'a Graph, project: &Project) -> Result<Vec<Node<'a>>, Box<Diagnostic>> {
        let datasets = match &self.table {
            Some(name) => vec![graph.find(name)?],
            // The project's own tables come first.
            None => graph.flows[..project.tables().len()]
                .iter()
                .map(|flow| &graph.datasets[&flow.output])
                .collect(),
        };
        match &self.column {
            Some(name) => Ok(vec![graph.find_column(name, &datasets)?]),
            None => Ok(datasets.iter().map(|dataset| Node::Dataset(&dataset.id)).collect()),
        }
    }
}

fn show(view: &View, mermaid: bool, verbose: bool, console: &mut Console) {
    if console.is_json() {
        let (nodes, edges) = view.json();
        console.field("nodes", &nodes);
        console.field("edges", &edges);
        if mermaid {
            console.field("mermaid", &view.mermaid().into());
        }
        view.tables_json().iter().for_each(|table| console.table(table));
    } else if console.is_markdown() {
        let too_large = "_The graph is too large for a comment. Narrow it with `--table` or `--depth`._\n";
        let chart = fenced("mermaid", &view.mermaid());
        console.markdown(|room| if chart.len() <= room { chart } else { too_large.to_owned() });
    } else {
        console.print(&if mermaid { view.mermaid() } else { render::lineage::trees(view, verbose) });
    }
}

/// Makes the runs that use `options` emit OpenLineage events. The `console` transport writes to standard error, because
/// standard output is for results.
pub fn emit(project: &Project, options: &mut Options) {
    let console = |event: &str| _ = writeln!(std::io::stderr(), "{}", render::text::inert_json(event));
    options.lineage = (!options.dry_run).then(|| Emitter::open(project, console));
}

/// Waits a bounded time for queued events, and warns about any that were not delivered.
pub async fn flush(options: &Options, console: &mut Console) {
    if let Some(emitter) = &options.lineage {
        console.diagnose(&emitter.finish().await);
    }
}
