//! Publishes to the edge API. It lists nothing and takes the same edge twice, so our notes are all that we know.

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
    Attempt, Due, Entity, Found, Receipt, Refusal, Removal, Stale, Target, if_there, items, text,
};
use super::memory::{Memory, Note};
use super::options::{EdgeOptions, PublishOptions, Server, Unconfirmed};
use super::outcome::Publication;
use super::reconcile::Reconciler;
use super::subject::{Subject, usage};

const EDGES: &str = "v1/lineage/edges";
const EVENTS: &str = "v1/lineage/openlineage";
const EDGES_IN_A_BATCH: usize = 100;

pub(super) async fn publish(
    project: &Project,
    server: &Server,
    how: &EdgeOptions,
    options: &PublishOptions,
) -> Result<Publication> {
    let (ids, by_events) = (Ids::new(how)?, how.openlineage);
    if by_events && (options.prune || how.recheck || !how.entity_ids.is_empty()) {
        return Err(usage(
            "the OpenLineage routes take and give no ids, so nothing can be pruned, rechecked or given an id",
        ));
    }
    let client = server
        .client(&options.stop)?
        .header("X-Tenant-ID", &ids.tenant.to_string())
        .map_err(Error::internal)?;
    let subject = Subject::read(project, options, if by_events { options.runs } else { 0 }).await?;
    let (url, route) = (client.to_string(), if by_events { EVENTS } else { EDGES });
    let about =
        json!({"server": url, "route": route, "tenant": ids.tenant.to_string(), "scope": options.scope});
    let memory = Memory::open(&subject.lake, "edges", about).await?;
    let entities = match by_events {
        true => events::events(&subject, how.namespace.as_deref()),
        false => entities::edges(&subject, &ids),
    };
    let routes = Routes { client, route, warnings: ids.unused(&entities), ids, how: how.clone() };
    Ok(Reconciler::new(&subject, options, memory, url).run(routes, &entities).await)
}

struct Routes {
    client: Client,
    /// Where one entity is posted. Several go to `/batch` below it.
    route: &'static str,
    ids: Ids,
    how: EdgeOptions,
    warnings: Vec<Diagnostic>,
}

impl Routes {
    async fn post(&self, route: &str, body: &Value) -> Attempt<Value> {
        self.client.request(Method::POST, route).json(body).send().await.map_err(|fault| match Refusal::from(
            fault,
        ) {
            refusal if refusal.unconfirmed => refusal.with_help(UNCONFIRMED),
            refusal => refusal,
        })
    }

    /// None for each edge that the server surely did not create.
    fn edges_created(batch: &[Due<'_, Value>], answer: &Value) -> Vec<Option<Attempt<Receipt>>> {
        let created = |due: &Due<'_, Value>| {
            items(&answer["edges"]).iter().find(|edge| ends(edge) == ends(&due.entity.body)).map(receipt)
        };
        let listed: Vec<_> = batch.iter().map(created).collect();
        let is_whole = answer["totalCreated"] == listed.iter().flatten().count();
        let unsure = || {
            (!is_whole).then(|| Err(unconfirmed("the server's answer does not list the edges that it made")))
        };
        listed.into_iter().map(|edge| edge.or_else(unsure)).collect()
    }

    /// None for each entity whose fault only a request of its own can tell.
    async fn post_batch(&self, batch: &[Due<'_, Value>]) -> Vec<Option<Attempt<Receipt>>> {
        let bodies = batch.iter().map(|due| due.entity.body.clone()).collect();
        let is_about_the_body = |refusal: &Refusal| {
            let fate = refusal.fault.as_ref().map(|fault| fault.fate);
            matches!(fate, Some(RequestState::Answered(status)) if matches!(status.as_u16(), 400 | 409 | 413 | 422))
        };
        match self.post(&format!("{}/batch", self.route), &bodies).await {
            Ok(answer) if self.route == EDGES => Self::edges_created(batch, &answer),
            Ok(answer) => self.events_taken(batch, &answer).into_iter().map(Some).collect(),
            Err(refusal) if is_about_the_body(&refusal) => vec![None; batch.len()],
            Err(refusal) => vec![Some(Err(refusal)); batch.len()],
        }
    }
}

impl Target for Routes {
    type Body = Value;

    const DUPLICATES: bool = true;

    async fn look(&mut self, entity: &Entity<Value>, note: Option<&Note>) -> Attempt<Found> {
        if note.is_some_and(|note| note.unconfirmed.is_some()) {
            match self.how.unconfirmed {
                Unconfirmed::Hold => {
                    return Err(unconfirmed("it was sent before, and no answer told whether it was stored"));
                }
                Unconfirmed::Resend => return Ok(Found::Absent),
                Unconfirmed::Accept => {}
            }
        }
        if let Some(path) = note.and_then(path_of).filter(|_| self.how.recheck)
            && if_there(&self.client, Method::GET, &path).await?.is_none()
        {
            return Ok(Found::Absent);
        }
        Ok(Found::by_note(entity, note))
    }

    async fn write(&mut self, due: &Due<'_, Value>) -> Attempt<Receipt> {
        let answer = self.post(self.route, &due.entity.body).await?;
        if self.route == EDGES { receipt(&answer) } else { self.accepted(&answer) }
    }

    fn batch_size(&self) -> usize {
        // The answer to a batch of events may not say which of them failed.
        self.how.batch_size.map_or(if self.route == EDGES { EDGES_IN_A_BATCH } else { 1 }, usize::from)
    }

    async fn write_all(&mut self, batch: &[Due<'_, Value>]) -> Vec<Attempt<Receipt>> {
        let known = if batch.len() > 1 { self.post_batch(batch).await } else { vec![None] };
        let (mut results, mut down) = (Vec::new(), None::<Refusal>);
        for (due, known) in batch.iter().zip(known) {
            results.push(match (known, &down) {
                (Some(result), _) => result,
                (None, Some(why)) => Err(Refusal { unconfirmed: false, help: None, ..why.clone() }),
                (None, None) => {
                    let result = self.write(due).await;
                    down = result.clone().err().filter(|why| why.is_final() || why.is_setback());
                    result
                }
            });
        }
        results
    }

    async fn remove(&mut self, Stale { note, last_of, .. }: &Stale<'_>, dry_run: bool) -> Attempt<Removal> {
        let tenant = self.ids.tenant;
        let tables = last_of
            .iter()
            .map(|table| format!("v1/lineage/entity/{}?tenantId={tenant}", self.ids.derived(table)));
        let paths: Vec<_> = path_of(note).into_iter().chain(tables).collect();
        for path in paths.iter().filter(|_| !dry_run) {
            if_there(&self.client, Method::DELETE, path).await?;
        }
        Ok(if paths.is_empty() { Removal::Left("the server never told its id") } else { Removal::Done })
    }

    fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings)
    }
}

const UNCONFIRMED: &str = "look in the catalog; then add `--unconfirmed accept` if it is there, or `--unconfirmed resend` if it is not";

fn unconfirmed(why: &str) -> Refusal {
    Refusal { unconfirmed: true, ..Refusal::new(why).with_help(UNCONFIRMED) }
}

fn ends(edge: &Value) -> [&str; 2] {
    [text(&edge["sourceEntityFqn"]), text(&edge["targetEntityFqn"])]
}

fn receipt(edge: &Value) -> Attempt<Receipt> {
    match &edge["id"] {
        Value::String(id) => Ok(json!({"id": id})),
        Value::Number(id) => Ok(json!({"id": id.to_string()})),
        _ => Err(unconfirmed("the server's answer does not give the edge an id")),
    }
}

fn path_of(note: &Note) -> Option<String> {
    Some(format!("{EDGES}/{}", encode(note.receipt["id"].as_str()?)))
}
