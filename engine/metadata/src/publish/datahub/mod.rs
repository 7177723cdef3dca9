//! Publishes to DataHub, by its REST API or through a file.

mod entities;
mod file;
mod rest;
mod schema;
mod urn;

use std::path::Path;

use ingestia_common::error::Result;
use ingestia_common::util::without_nulls;
use ingestia_project::project::Project;
use serde_json::{Value, json};

use self::urn::Urns;
use super::entity::{Entity, Receipt, items};
use super::options::{DataHubOptions, PublishOptions, Server};
use super::outcome::Publication;
use super::reconcile::Reconciler;
use super::state::{EntityRecord, PublishState};
use super::subject::PublishInput;
use crate::report::OutputFile;

/// The custom property that holds an entity's hash, as DataHub has no `sourceHash`.
const HASH: &str = "ingestia.hash";
/// Marks the schemas and tags that Ingestia wrote.
const MARK: &str = "ingestia";
/// Marks the owners that Ingestia wrote.
const OWNER_SOURCE: &str = "SOURCE_CONTROL";

pub(super) async fn publish(
    project: &Project,
    server: &Server,
    settings: &DataHubOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let client = server.client(&options.stop)?;
    let urns = Urns::new(settings)?;
    let (input, state) = open(project, Some(client.to_string()), settings, options).await?;
    let service = options.stop.cut_short(rest::Service::connect(client.clone())).await?;
    let service = service.map_err(|failure| failure.of_server(&client))?;
    let mut entities: Vec<_> = input.sources().map(|source| entities::source(source, &urns)).collect();
    entities.extend(entities::tables(&input, &urns));
    Ok(Reconciler::new(&input, options, state, client.to_string()).run(service, &entities).await)
}

/// Writes the proposals to a file. It has no placeholders for sources, as they would overwrite what DataHub's own
/// connectors have ingested.
pub(super) async fn write(
    project: &Project,
    path: &Path,
    settings: &DataHubOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let output = OutputFile::new("proposals", path)?;
    let urns = Urns::new(settings)?;
    output.keep_out_of(project, None)?;
    let (input, state) = open(project, None, settings, options).await?;
    let reconciler = Reconciler::new(&input, options, state, path.display().to_string());
    Ok(reconciler.run(file::File::new(output), &entities::tables(&input, &urns)).await)
}

async fn open(
    project: &Project,
    server: Option<String>,
    settings: &DataHubOptions,
    options: &PublishOptions,
) -> Result<(PublishInput, PublishState)> {
    let mut input = PublishInput::read(project, options, options.runs).await?;
    input.check_namespaces(&settings.source_instances);
    let env = settings.env.to_uppercase();
    let instance = &settings.platform_instance;
    let about = json!({"server": server, "env": env, "platform_instance": instance, "scope": options.scope});
    let state = PublishState::open(&input.lake, "datahub", about).await?;
    Ok((input, state))
}

/// A change proposal. It replaces one aspect of one entity.
#[derive(Clone)]
struct Proposal {
    urn: String,
    aspect: &'static str,
    value: Value,
}

impl Proposal {
    fn new(urn: &str, aspect: &'static str, value: Value) -> Self {
        Self { urn: urn.to_owned(), aspect, value: without_nulls(value) }
    }

    fn removal(urn: &str) -> Self {
        Self::new(urn, "status", json!({"removed": true}))
    }

    /// Whether the aspect is an empty list of upstreams, owners or tags.
    fn is_empty_list(&self) -> bool {
        ["upstreams", "owners", "tags"]
            .iter()
            .any(|list| self.value[list].is_array() && items(&self.value[list]).is_empty())
    }

    /// Wraps `aspect` in a proposal. The caller encodes it, because files and requests use different encodings.
    fn with_aspect(&self, aspect: Value) -> Value {
        json!({
            "entityType": urn::entity_type(&self.urn),
            "entityUrn": self.urn,
            "changeType": "UPSERT",
            "aspectName": self.aspect,
            "aspect": aspect,
        })
    }
}

/// Records whether the entity has lineage. Only lineage that Ingestia published is ever replaced by an empty list.
fn receipt(entity: &Entity<Vec<Proposal>>) -> Receipt {
    let has_lineage = entity.body.iter().any(|one| one.aspect == "upstreamLineage" && !one.is_empty_list());
    if has_lineage { json!({"lineage": true}) } else { Receipt::Null }
}

fn had_lineage(record: Option<&EntityRecord>) -> bool {
    record.is_some_and(|record| record.receipt["lineage"] == true)
}
