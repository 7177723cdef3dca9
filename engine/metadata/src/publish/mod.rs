//! Publishes the lineage graph to external catalogs.
//!
//! `PublishInput` gathers the graph and the recent runs. Each target (`openmetadata`, `datahub`, `edges`) converts them to
//! entities. The `Reconciler` writes the entities that differ, prunes stale ones, and records the result in the
//! `PublishState`.

mod datahub;
mod edges;
mod entity;
mod openmetadata;
mod options;
mod outcome;
mod quality;
mod reconcile;
mod state;
mod subject;

use ingestia_common::error::Result;
use ingestia_project::project::Project;

pub use self::options::{
    DataHubOptions, Destination, EdgeOptions, OpenMetadataOptions, PublishOptions, Server, Unconfirmed,
};
pub use self::outcome::{EntityAction, EntityKind, Publication, Published};

/// Brings a catalog up to date with the project's tables, their lineage and their recent runs.
///
/// An error means that nothing was sent. The failures of single entities are in the [`Publication`],
/// and a later call sends what this one could not.
pub async fn publish(project: &Project, to: &Destination, options: &PublishOptions) -> Result<Publication> {
    match to {
        Destination::OpenMetadata(server, settings) => {
            openmetadata::publish(project, server, settings, options).await
        }
        Destination::DataHub(server, settings) => datahub::publish(project, server, settings, options).await,
        Destination::DataHubFile(file, settings) => datahub::write(project, file, settings, options).await,
        Destination::Edges(server, settings) => edges::publish(project, server, settings, options).await,
    }
}
