//! Publishes to the edge API. The API cannot list edges and accepts duplicates, so the publish state is the only record
//! of what was sent.

mod entities;
mod events;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_project::project::Project;
use ingestia_storage::http::{Client, RequestState, encode};
use reqwest::Method;
use serde_json::{Value, json};

use self::entities::Ids;
use super::entity::{
    Entity, EntityDiff, EntityError, EntityResult, PendingWrite, Receipt, Removal, StaleEntity, Target,
    items, request_optional, text,
};
use super::options::{EdgeOptions, PublishOptions, Server, Unconfirmed};
use super::outcome::Publication;
use super::reconcile::Reconciler;
use super::state::{EntityRecord, PublishState};
use super::subject::{PublishInput, usage};

const EDGES: &str = "v1/lineage/edges";
const EVENTS: &str = "v1/lineage/openlineage";
const EDGES_IN_A_BATCH: usize = 100;

pub(super) async fn publish(
    project: &Project,
    server: &Server,
    settings: &EdgeOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let ids = Ids::new(settings)?;
    let by_events = settings.openlineage;
    if by_events && (options.prune || settings.recheck || !settings.entity_ids.is_empty()) {
        return Err(usage(
            "the OpenLineage routes take and give no ids, so nothing can be pruned, rechecked or given an id",
        ));
    }
    let client = server
        .client(&options.stop)?
        .header("X-Tenant-ID", &ids.tenant.to_string())
        .map_err(Error::internal)?;
    let input = PublishInput::read(project, options, if by_events { options.runs } else { 0 }).await?;
    let url = client.to_string();
    let route = if by_events { EVENTS } else { EDGES };
    let about =
        json!({"server": url, "route": route, "tenant": ids.tenant.to_string(), "scope": options.scope});
    let state = PublishState::open(&input.lake, "edges", about).await?;
    let entities = if by_events {
        events::events(&input, settings.namespace.as_deref())
    } else {
        entities::edges(&input, &ids)
    };
    let routes = Routes { client, route, warnings: ids.unused(&entities), ids, settings: settings.clone() };
    Ok(Reconciler::new(&input, options, state, url).run(routes, &entities).await)
}

struct Routes {
    client: Client,
    /// Where one entity is posted. Several go to `/batch` below it.
    route: &'static str,
    ids: Ids,
    settings: EdgeOptions,
    warnings: Vec<Diagnostic>,
}

impl Routes {
    async fn post(&self, route: &str, body: &Value) -> EntityResult<Value> {
        self.client.request(Method::POST, route).json(body).send().await.map_err(|error| {
            match EntityError::from(error) {
                failure if failure.unconfirmed => failure.with_help(UNCONFIRMED),
                failure => failure,
            }
        })
    }

    /// Maps a batch response to one result for each edge. `None` means that the edge was certainly not created.
    fn edges_created(
        batch: &[PendingWrite<'_, Value>],
        answer: &Value,
    ) -> Vec<Option<EntityResult<Receipt>>> {
        let created = |pending: &PendingWrite<'_, Value>| {
            items(&answer["edges"]).iter().find(|edge| ends(edge) == ends(&pending.entity.body)).map(receipt)
        };
        let listed: Vec<_> = batch.iter().map(created).collect();
        let is_complete = answer["totalCreated"] == listed.iter().flatten().count();
        let unsure = || {
            (!is_complete)
                .then(|| Err(unconfirmed("the server's answer does not list the edges that it made")))
        };
        listed.into_iter().map(|edge| edge.or_else(unsure)).collect()
    }

    /// Posts a batch. `None` means that the entity must be sent alone to learn its result.
    async fn post_batch(&self, batch: &[PendingWrite<'_, Value>]) -> Vec<Option<EntityResult<Receipt>>> {
        let bodies = batch.iter().map(|pending| pending.entity.body.clone()).collect();
        let is_about_the_body = |failure: &EntityError| {
            let result_of = failure.cause.as_ref().map(|error| error.state);
            matches!(result_of, Some(RequestState::Answered(status)) if matches!(status.as_u16(), 400 | 409 | 413 | 422))
        };
        match self.post(&format!("{}/batch", self.route), &bodies).await {
            Ok(answer) if self.route == EDGES => Self::edges_created(batch, &answer),
            Ok(answer) => self.events_taken(batch, &answer).into_iter().map(Some).collect(),
            Err(failure) if is_about_the_body(&failure) => vec![None; batch.len()],
            Err(failure) => vec![Some(Err(failure)); batch.len()],
        }
    }
}

impl Target for Routes {
    type Body = Value;

    const ALLOWS_DUPLICATES: bool = true;

    async fn diff(
        &mut self,
        entity: &Entity<Value>,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff> {
        if record.is_some_and(|record| record.unconfirmed.is_some()) {
            match self.settings.unconfirmed {
                Unconfirmed::Hold => {
                    return Err(unconfirmed(
                        "it was sent before, and no response confirmed whether it was stored",
                    ));
                }
                Unconfirmed::Resend => return Ok(EntityDiff::Absent),
                Unconfirmed::Accept => {}
            }
        }
        if let Some(path) = record.and_then(path_of).filter(|_| self.settings.recheck)
            && request_optional(&self.client, Method::GET, &path).await?.is_none()
        {
            return Ok(EntityDiff::Absent);
        }
        Ok(EntityDiff::by_record(entity, record))
    }

    async fn write(&mut self, pending: &PendingWrite<'_, Value>) -> EntityResult<Receipt> {
        let answer = self.post(self.route, &pending.entity.body).await?;
        if self.route == EDGES { receipt(&answer) } else { self.accepted(&answer) }
    }

    fn batch_size(&self) -> usize {
        // Events default to one per request, because a batch response may not say which of them failed.
        self.settings.batch_size.map_or(if self.route == EDGES { EDGES_IN_A_BATCH } else { 1 }, usize::from)
    }

    async fn write_all(&mut self, batch: &[PendingWrite<'_, Value>]) -> Vec<EntityResult<Receipt>> {
        let known = if batch.len() > 1 { self.post_batch(batch).await } else { vec![None] };
        let mut results = Vec::new();
        let mut down = None::<EntityError>;
        for (pending, known) in batch.iter().zip(known) {
            results.push(match (known, &down) {
                (Some(result), _) => result,
                (None, Some(why)) => Err(EntityError { unconfirmed: false, help: None, ..why.clone() }),
                (None, None) => {
                    let result = self.write(pending).await;
                    down = result.clone().err().filter(|why| why.is_fatal() || why.is_transient());
                    result
                }
            });
        }
        results
    }

    async fn remove(
        &mut self,
        StaleEntity { record, last_of, .. }: &StaleEntity<'_>,
        dry_run: bool,
    ) -> EntityResult<Removal> {
        let tenant = self.ids.tenant;
        let tables = last_of
            .iter()
            .map(|table| format!("v1/lineage/entity/{}?tenantId={tenant}", self.ids.derived(table)));
        let paths: Vec<_> = path_of(record).into_iter().chain(tables).collect();
        for path in paths.iter().filter(|_| !dry_run) {
            request_optional(&self.client, Method::DELETE, path).await?;
        }
        Ok(if paths.is_empty() { Removal::Left("the server never returned its id") } else { Removal::Done })
    }

    fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings)
    }
}

const UNCONFIRMED: &str = "look in the catalog; then add `--unconfirmed accept` if it is there, or `--unconfirmed resend` if it is not";

fn unconfirmed(why: &str) -> EntityError {
    EntityError { unconfirmed: true, ..EntityError::new(why).with_help(UNCONFIRMED) }
}

fn ends(edge: &Value) -> [&str; 2] {
    [text(&edge["sourceEntityFqn"]), text(&edge["targetEntityFqn"])]
}

fn receipt(edge: &Value) -> EntityResult<Receipt> {
    match &edge["id"] {
        Value::String(id) => Ok(json!({"id": id})),
        Value::Number(id) => Ok(json!({"id": id.to_string()})),
        _ => Err(unconfirmed("the server's answer does not give the edge an id")),
    }
}

fn path_of(record: &EntityRecord) -> Option<String> {
    Some(format!("{EDGES}/{}", encode(record.receipt["id"].as_str()?)))
}
