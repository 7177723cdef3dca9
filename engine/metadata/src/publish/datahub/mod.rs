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
use super::memory::{Memory, Note};
use super::options::{DataHubOptions, PublishOptions, Server};
use super::outcome::Publication;
use super::reconcile::Reconciler;
use super::subject::Subject;
use crate::report::OutputFile;

/// The custom property that holds an entity's hash, as DataHub has no `sourceHash`.
const HASH: &str = "ingestia.hash";
/// Marks the schemas and tags that are ours.
const MARK: &str = "ingestia";
/// Marks the owners that are ours.
const OWNER_SOURCE: &str = "SOURCE_CONTROL";

pub(super) async fn publish(
    project: &Project,
    server: &Server,
    how: &DataHubOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let (client, urns) = (server.client(&options.stop)?, Urns::new(how)?);
    let (subject, memory) = open(project, Some(client.to_string()), how, options).await?;
    let service = options.stop.cut_short(rest::Service::connect(client.clone())).await?;
    let service = service.map_err(|refusal| refusal.of_server(&client))?;
    let mut entities: Vec<_> = subject.sources().map(|source| entities::source(source, &urns)).collect();
    entities.extend(entities::tables(&subject, &urns));
    Ok(Reconciler::new(&subject, options, memory, client.to_string()).run(service, &entities).await)
}

/// The file has no stand-ins for sources: they would replace what DataHub's own sources have ingested.
pub(super) async fn write(
    project: &Project,
    path: &Path,
    how: &DataHubOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let (output, urns) = (OutputFile::new("proposals", path)?, Urns::new(how)?);
    output.keep_out_of(project, None)?;
    let (subject, memory) = open(project, None, how, options).await?;
    let reconciler = Reconciler::new(&subject, options, memory, path.display().to_string());
    Ok(reconciler.run(file::File::new(output), &entities::tables(&subject, &urns)).await)
}

async fn open(
    project: &Project,
    server: Option<String>,
    how: &DataHubOptions,
    options: &PublishOptions,
) -> Result<(Subject, Memory)> {
    let mut subject = Subject::read(project, options, options.runs).await?;
    subject.check_namespaces(&how.source_instances);
    let (env, instance) = (how.env.to_uppercase(), &how.platform_instance);
    let about = json!({"server": server, "env": env, "platform_instance": instance, "scope": options.scope});
    let memory = Memory::open(&subject.lake, "datahub", about).await?;
    Ok((subject, memory))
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

    /// Whether it is a list of upstreams, owners or tags that has none.
    fn says_nothing(&self) -> bool {
        ["upstreams", "owners", "tags"]
            .iter()
            .any(|list| self.value[list].is_array() && items(&self.value[list]).is_empty())
    }

    /// A file and a request hold the aspect in different forms.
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

/// Only lineage that we gave is ever replaced by none, so it is remembered whether we gave any.
fn receipt(entity: &Entity<Vec<Proposal>>) -> Receipt {
    let has_lineage = entity.body.iter().any(|one| one.aspect == "upstreamLineage" && !one.says_nothing());
    if has_lineage { json!({"lineage": true}) } else { Receipt::Null }
}

fn had_lineage(note: Option<&Note>) -> bool {
    note.is_some_and(|note| note.receipt["lineage"] == true)
}
