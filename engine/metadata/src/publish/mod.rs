//! Tells outside catalogs of the lineage graph. Each target turns it into entities, and one loop sends them.

mod datahub;
mod edges;
mod entity;
mod memory;
mod openmetadata;
mod options;
mod outcome;
mod quality;
mod reconcile;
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
        Destination::OpenMetadata(server, how) => openmetadata::publish(project, server, how, options).await,
        Destination::DataHub(server, how) => datahub::publish(project, server, how, options).await,
        Destination::DataHubFile(file, how) => datahub::write(project, file, how, options).await,
        Destination::Edges(server, how) => edges::publish(project, server, how, options).await,
    }
}
