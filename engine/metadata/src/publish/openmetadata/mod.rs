//! Publishes to OpenMetadata.

mod api;
mod columns;
mod edge;
mod edits;
mod entities;
mod names;
mod owners;
mod table;
mod test_case;

use std::collections::HashMap;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::words::listed;
use ingestia_project::project::Project;
use serde_json::{Value, json};

use self::api::Api;
use self::edits::{Edits, EntityReceipt};
use super::entity::{
    Entity, EntityDiff, EntityError, EntityResult, PendingWrite, Receipt, Removal, StaleEntity, Target,
    non_empty,
};
use super::options::{OpenMetadataOptions, PublishOptions, Server};
use super::outcome::{EntityKind, Publication};
use super::reconcile::Reconciler;
use super::state::{EntityRecord, PublishState};
use super::subject::PublishInput;

const TABLES: &str = "tables";
const TEST_CASES: &str = "dataQuality/testCases";

pub(super) async fn publish(
    project: &Project,
    server: &Server,
    settings: &OpenMetadataOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let api = Api::new(server, &options.stop)?;
    let mut input = PublishInput::read(project, options, options.runs).await?;
    input.check_namespaces(&settings.source_services);
    let url = api.client.to_string();
    let mut warnings = Vec::new();
    let about = json!({"server": url, "service": settings.service, "scope": options.scope});
    let state = PublishState::open(&input.lake, "openmetadata", about).await?;
    let owners = async {
        api.check_version().await?;
        owners::find(&api, &input, &mut warnings).await
    };
    let owners = options.stop.cut_short(owners).await?.map_err(|failure| failure.of_server(&api.client))?;
    let overwrite = settings.overwrite_edits;
    let dry_run = options.dry_run;
    let catalog =
        Catalog { api, overwrite, dry_run, stored: HashMap::new(), listed: HashMap::new(), warnings };
    let entities = entities::entities(&input, settings, &owners);
    Ok(Reconciler::new(&input, options, state, url).run(catalog, &entities).await)
}

enum Body {
    /// Created if it is missing and otherwise left alone, because a service holds its owner's connection settings.
    Shared(EntityRequest),
    Source(EntityRequest),
    Table(EntityRequest),
    Edge(edge::Lineage),
    Test(EntityRequest),
    /// A test result. Its `fqn` is that of its test case.
    Result(EntityRequest),
}

/// The REST collection, fully qualified name and request body of one entity.
struct EntityRequest {
    collection: &'static str,
    fqn: String,
    body: Value,
}

impl EntityRequest {
    fn key(&self) -> String {
        key(self.collection, &self.fqn)
    }
}

fn key(collection: &str, fqn: &str) -> String {
    format!("{collection}/{fqn}")
}

struct Catalog {
    api: Api,
    overwrite: bool,
    dry_run: bool,
    /// The latest copy of each entity from the server, by key.
    stored: HashMap<String, Value>,
    /// The tables of each schema that something is pruned from.
    listed: HashMap<String, Vec<Value>>,
    warnings: Vec<Diagnostic>,
}

impl Catalog {
    /// Returns the latest copy of an entity, or null if the catalog lacks it.
    fn stored(&self, key: &str) -> &Value {
        self.stored.get(key).unwrap_or(&Value::Null)
    }

    fn edits<'a>(
        &self,
        call: &'a EntityRequest,
        stored: &'a Value,
        record: Option<&EntityRecord>,
    ) -> Edits<'a> {
        Edits { desired: &call.body, stored, written: EntityReceipt::of(record), overwrite: self.overwrite }
    }

    /// Decides whether an entity must be written. Kept edits cause a warning only on a write, so it is not repeated
    /// until the entity changes.
    fn compare(
        &mut self,
        call: &EntityRequest,
        stored: &Value,
        record: Option<&EntityRecord>,
        is_current: bool,
    ) -> EntityDiff {
        let edits = self.edits(call, stored, record);
        if is_current && stored["deleted"] != true && !edits.any_to_overwrite() {
            return EntityDiff::Same(edits.receipt(stored));
        }
        self.warnings.extend(non_empty(edits.conflicts()).map(|kept| {
            let message = format!("`{}` keeps what was edited in the catalog: {}", call.fqn, listed(&kept));
            Diagnostic::warning(Code::EditKept, message)
                .with_help("--overwrite-edits puts the dictionary's in its place")
        }));
        EntityDiff::Differs
    }
}

impl Target for Catalog {
    type Body = Body;

    async fn diff(
        &mut self,
        entity: &Entity<Body>,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff> {
        match &entity.body {
            Body::Shared(call) => match self.api.named(call.collection, &call.fqn, "").await? {
                None => Ok(EntityDiff::Absent),
                Some(stored) if stored["deleted"] == true => Err(deleted()),
                Some(_) => Ok(EntityDiff::Same(Receipt::Null)),
            },
            Body::Source(call) => self.diff_source(call).await,
            Body::Table(call) => self.diff_table(call, &entity.hash, record).await,
            Body::Edge(lineage) => self.diff_edge(&entity.key, lineage, record).await,
            Body::Test(call) => self.diff_test(call, &entity.hash, record).await,
            Body::Result(call) => Ok(self.diff_result(call)),
        }
    }

    async fn write(&mut self, pending: &PendingWrite<'_, Body>) -> EntityResult<Receipt> {
        match &pending.entity.body {
            Body::Shared(call) => self.api.put(call.collection, &call.body).await.map(|_| Receipt::Null),
            Body::Source(call) => self.write_source(call).await,
            Body::Table(call) => self.write_table(call, &pending.entity.hash, pending.record.as_ref()).await,
            Body::Edge(lineage) => self.write_edge(lineage, pending).await,
            Body::Test(call) => self.write_test(call, pending.record.as_ref()).await,
            Body::Result(call) => self.write_result(call).await,
        }
    }

    async fn remove(
        &mut self,
        StaleEntity { record, .. }: &StaleEntity<'_>,
        dry_run: bool,
    ) -> EntityResult<Removal> {
        match record.kind {
            EntityKind::Table => self.remove_table(record, dry_run).await,
            EntityKind::Edge => self.remove_edge(record, dry_run).await,
            _ if dry_run => Ok(Removal::Done),
            _ => self
                .api
                .soft_delete(TEST_CASES, &EntityReceipt::of(Some(record)).id)
                .await
                .map(|()| Removal::Done),
        }
    }

    fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings)
    }
}

/// The error for a soft-deleted shared entity. It is not restored, because that would bring back everything inside it.
fn deleted() -> EntityError {
    EntityError::new("it is soft-deleted in the catalog").with_help("restore it there, or delete it for good")
}

fn unknown_parent() -> EntityError {
    EntityError::new("the server did not return this entity's parent")
}
