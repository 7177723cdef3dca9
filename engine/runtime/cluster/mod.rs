//! Decides whether a run goes to a cluster, and exports the entry points of the cluster's processes.
//!
//! [`Address`] and [`Driver`] come from `ingestia_cluster`, or from `stub` in a build without it.

#[cfg(feature = "cluster")]
mod processes;
#[cfg(not(feature = "cluster"))]
mod stub;

#[cfg(feature = "cluster")]
pub(crate) use ingestia_cluster::{Address, Driver};
use ingestia_common::config::Placement;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_project::project::Table;

#[cfg(feature = "cluster")]
pub use self::processes::{run_executor, run_scheduler};
#[cfg(not(feature = "cluster"))]
pub(crate) use self::stub::{Address, Driver};
use crate::options::Options;

/// The version, and a hash of the sources of all crates. It is computed here so that an edit rebuilds no lower crate.
pub(crate) const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("INGESTIA_SOURCES"));

/// Returns the address of the scheduler to use, or None for a run in this process.
pub(crate) fn scheduler_address(table: &Table, options: &Options) -> Result<Option<Address>> {
    let scheduler_url = match &options.placement {
        Placement::Local => None,
        Placement::Cluster(url) => Some(url.clone()),
        _ => table.lake().settings().cluster()?,
    };
    if scheduler_url.is_none() && options.tasks.is_some() {
        let diagnostic = Diagnostic::error(Code::Usage, "--tasks is for a run on a cluster");
        return Err(Error::usage(diagnostic.with_help("add --cluster URL, or use --threads")));
    }
    if scheduler_url.is_none() && options.credentials.is_some() {
        let diagnostic = Diagnostic::error(Code::Usage, "--credentials is for a run on a cluster");
        return Err(Error::usage(diagnostic.with_help("add --cluster URL, or leave it out")));
    }
    if scheduler_url.is_some() && options.analyze {
        return Err(Error::only_local("--analyze", "leave it out"));
    }
    scheduler_url.as_deref().map(Address::parse).transpose()
}
