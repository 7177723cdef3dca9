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
use ingestia_common::util::listed;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_project::project::Project;
use serde_json::{Value, json};

use self::api::Api;
use self::edits::{Edits, Written};
use super::entity::{Attempt, Due, Entity, Found, Receipt, Refusal, Removal, Stale, Target, some};
use super::memory::{Memory, Note};
use super::options::{OpenMetadataOptions, PublishOptions, Server};
use super::outcome::{EntityKind, Publication};
use super::reconcile::Reconciler;
use super::subject::Subject;

const TABLES: &str = "tables";
const TEST_CASES: &str = "dataQuality/testCases";

pub(super) async fn publish(
    project: &Project,
    server: &Server,
    how: &OpenMetadataOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let api = Api::new(server, &options.stop)?;
    let mut subject = Subject::read(project, options, options.runs).await?;
    subject.check_namespaces(&how.source_services);
    let (url, mut warnings) = (api.client.to_string(), Vec::new());
    let about = json!({"server": url, "service": how.service, "scope": options.scope});
    let memory = Memory::open(&subject.lake, "openmetadata", about).await?;
    let owners = async {
        api.greet().await?;
        owners::find(&api, &subject, &mut warnings).await
    };
    let owners = options.stop.cut_short(owners).await?.map_err(|refusal| refusal.of_server(&api.client))?;
    let (overwrite, dry_run) = (how.overwrite_edits, options.dry_run);
    let catalog =
        Catalog { api, overwrite, dry_run, stored: HashMap::new(), listed: HashMap::new(), warnings };
    let entities = entities::entities(&subject, how, &owners);
    Ok(Reconciler::new(&subject, options, memory, url).run(catalog, &entities).await)
}

enum Body {
    /// Made if it is missing, and otherwise left alone: a service holds its owner's connection settings.
    Shared(Call),
    Source(Call),
    Table(Call),
    Edge(edge::Lineage),
    Test(Call),
    /// It has the name of its test case.
    Result(Call),
}

struct Call {
    collection: &'static str,
    fqn: String,
    body: Value,
}

impl Call {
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
    /// The server's last word on each entity, by its key.
    stored: HashMap<String, Value>,
    /// The tables of each schema that something is pruned from.
    listed: HashMap<String, Vec<Value>>,
    warnings: Vec<Diagnostic>,
}

impl Catalog {
    /// Null if the catalog lacks it.
    fn stored(&self, key: &str) -> &Value {
        self.stored.get(key).unwrap_or(&Value::Null)
    }

    fn edits<'a>(&self, call: &'a Call, stored: &'a Value, note: Option<&Note>) -> Edits<'a> {
        Edits { wanted: &call.body, stored, written: Written::of(note), overwrite: self.overwrite }
    }

    /// Warns of people's edits when the entity is written, and not again until it changes.
    fn compare(&mut self, call: &Call, stored: &Value, note: Option<&Note>, is_current: bool) -> Found {
        let edits = self.edits(call, stored, note);
        if is_current && stored["deleted"] != true && !edits.any_to_overwrite() {
            return Found::Same(edits.receipt(stored));
        }
        self.warnings.extend(some(edits.in_the_way()).map(|kept| {
            let message = format!("`{}` keeps what was edited in the catalog: {}", call.fqn, listed(&kept));
            Diagnostic::warning(Code::EditKept, message)
                .with_help("--overwrite-edits puts the dictionary's in its place")
        }));
        Found::Differs
    }
}

impl Target for Catalog {
    type Body = Body;

    async fn look(&mut self, entity: &Entity<Body>, note: Option<&Note>) -> Attempt<Found> {
        match &entity.body {
            Body::Shared(call) => match self.api.named(call.collection, &call.fqn, "").await? {
                None => Ok(Found::Absent),
                Some(stored) if stored["deleted"] == true => Err(deleted()),
                Some(_) => Ok(Found::Same(Receipt::Null)),
            },
            Body::Source(call) => self.look_at_source(call).await,
            Body::Table(call) => self.look_at_table(call, &entity.hash, note).await,
            Body::Edge(lineage) => self.look_at_edge(&entity.key, lineage, note).await,
            Body::Test(call) => self.look_at_test(call, &entity.hash, note).await,
            Body::Result(call) => Ok(self.look_at_result(call)),
        }
    }

    async fn write(&mut self, due: &Due<'_, Body>) -> Attempt<Receipt> {
        match &due.entity.body {
            Body::Shared(call) => self.api.put(call.collection, &call.body).await.map(|_| Receipt::Null),
            Body::Source(call) => self.write_source(call).await,
            Body::Table(call) => self.write_table(call, &due.entity.hash, due.note.as_ref()).await,
            Body::Edge(lineage) => self.write_edge(lineage, due).await,
            Body::Test(call) => self.write_test(call, due.note.as_ref()).await,
            Body::Result(call) => self.write_result(call).await,
        }
    }

    async fn remove(&mut self, Stale { note, .. }: &Stale<'_>, dry_run: bool) -> Attempt<Removal> {
        match note.kind {
            EntityKind::Table => self.remove_table(note, dry_run).await,
            EntityKind::Edge => self.remove_edge(note, dry_run).await,
            _ if dry_run => Ok(Removal::Done),
            _ => self.api.soft_delete(TEST_CASES, &Written::of(Some(note)).id).await.map(|()| Removal::Done),
        }
    }

    fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings)
    }
}

/// Restoring something shared would bring back all that it held.
fn deleted() -> Refusal {
    Refusal::new("it is soft-deleted in the catalog").with_help("restore it there, or delete it for good")
}

fn unknown_parent() -> Refusal {
    Refusal::new("the server did not say what it made of the entity that this one belongs to")
}
