//! Writes the static catalog of a project, with each table's recent runs.

mod folder;

use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use ingestia_common::error::Result;
use ingestia_common::util;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::lineage::Flow;
use ingestia_core::report::{Catalog, CatalogRun, CatalogTable, RECENT_RUNS};
use ingestia_project::project::{Project, Table};
use ingestia_table::run_log::RunSummary;

use self::folder::Folder;
use crate::history::{self, Run};
use crate::lineage::{Builder, Reach, label};

/// How many tables' runs are read at once. In a cloud store each read mostly waits.
const CONCURRENT_READS: usize = 16;

/// What a catalog may read. Start from `CatalogOptions::default()` and set the fields that you need.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CatalogOptions {
    /// Do not read the lake, and so leave out the runs.
    pub offline: bool,
    /// Ask the sources' databases for the tables and columns that their queries name.
    pub connect: bool,
}

/// A catalog that has been written.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WrittenCatalog {
    /// The page to open first.
    pub index: PathBuf,
    /// What is left out: lineage that could not be traced, and runs that could not be read.
    pub warnings: Vec<Diagnostic>,
}

/// Writes a static HTML catalog of the project's tables, which needs no server. In `folder`, only the files of an
/// earlier catalog are replaced or removed.
pub async fn write_catalog(
    project: &Project,
    folder: &Path,
    options: &CatalogOptions,
) -> Result<WrittenCatalog> {
    let folder = Folder::new(folder, project)?;
    let described = Vec::from_iter(project.tables().iter().map(|table| describe(table, options.offline)));
    let (tables, warnings): (Vec<_>, Vec<_>) =
        stream::iter(described).buffered(CONCURRENT_READS).unzip().await;
    let project = project.clone();
    let is_offline = options.offline;
    let reach = if options.connect { Reach::Databases } else { Reach::Offline };
    off_runtime(async move || {
        let project = if is_offline { project } else { project.with_stored_marks().await };
        let own = project.tables();
        let graph = Builder::new(own, reach).all();
        let warnings =
            warnings.into_iter().flatten().chain(graph.flows.iter().flat_map(Flow::warnings)).collect();
        let name = own.first().and_then(|table| table.base().file_name());
        let title = name.map_or("Catalog".into(), |name| name.to_string_lossy().into_owned());
        folder.fill(&Catalog { title, version: env!("CARGO_PKG_VERSION"), graph, tables }.files())?;
        Ok(WrittenCatalog { index: folder.index(), warnings })
    })
    .await
}

async fn describe(table: &Table, offline: bool) -> (CatalogTable, Option<Diagnostic>) {
    let path = table.dictionary().canonicalize().unwrap_or_else(|_| table.dictionary().to_owned());
    let mut described = CatalogTable {
        dictionary: util::slashed(path.strip_prefix(table.base()).unwrap_or(table.dictionary())),
        location: table.location().ok().map(|location| label(&location, table)),
        runs: None,
    };
    if offline {
        return (described, None);
    }
    match history::latest(table, RECENT_RUNS, |_| true).await {
        Ok(runs) => described.runs = Some(runs.into_iter().map(counts).collect()),
        Err(error) => {
            let message =
                format!("the catalog lacks the runs of {}: {}", table.name(), error.first_message());
            let mut warning =
                Diagnostic::warning(Code::RunsNotRead, message).with_help("`--offline` leaves all runs out");
            warning.table = Some(table.name());
            return (described, Some(warning));
        }
    }
    (described, None)
}

/// Keeps only a run's counts, because a catalog is widely shared.
fn counts(run: Run) -> CatalogRun {
    let Run { summary, undone } = run;
    let RunSummary { started, operation, status, version, rows, rules, .. } = summary;
    let failed = rules.into_iter().map(|rule| (rule.name, rule.failed)).collect();
    CatalogRun { started, operation, status, version, rows, failed, undone }
}
