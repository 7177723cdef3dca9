//! The OpenLineage routes, on which the server makes the edges from one event for each table.

use chrono::{DateTime, Utc};
use ingestia_core::outcome::Status;
use serde_json::Value;

use super::{Routes, unconfirmed};
use crate::lineage;
use crate::publish::entity::{Entity, EntityError, EntityResult, PendingWrite, Receipt, digest, items, text};
use crate::publish::outcome::EntityKind;
use crate::publish::subject::{DeclaredTable, PublishInput};

/// Returns one event for each table. The hash covers only the lineage, because a new run with the same lineage would
/// create the same edges again.
pub(super) fn events(input: &PublishInput, namespace: Option<&str>) -> Vec<Entity<Value>> {
    let namespace = namespace.unwrap_or(lineage::NAMESPACE);
    let event = |table: DeclaredTable<'_>| {
        let static_event = |at| lineage::job_event(&input.graph, table.flow, namespace, at);
        let latest = table.runs.iter().rfind(|run| run.summary.status == Status::Applied);
        let events =
            latest.into_iter().flat_map(|run| lineage::past_run(&input.graph, table.flow, namespace, run));
        let mut ended =
            events.filter(|event| event["eventType"] == "COMPLETE" && !items(&event["inputs"]).is_empty());
        let body = ended
            .find(|event| !items(&event["outputs"]).is_empty())
            .unwrap_or_else(|| static_event(Utc::now()));
        let entity = Entity::new(EntityKind::Event, table.name.to_owned(), table.name.to_owned(), body);
        entity.of(table.name, digest(lineage_of(&static_event(DateTime::UNIX_EPOCH))))
    };
    input.tables().map(event).collect()
}

/// Extracts the parts of an event from which the server creates edges. This excludes the producer version and
/// descriptions.
fn lineage_of(event: &Value) -> Value {
    let datasets = [&event["job"]].into_iter().chain(items(&event["inputs"])).chain(items(&event["outputs"]));
    let parts = datasets.flat_map(|dataset| {
        let columns = &dataset["facets"]["columnLineage"];
        [&dataset["namespace"], &dataset["name"], &columns["fields"], &columns["dataset"]]
    });
    parts.cloned().collect()
}

impl Routes {
    pub(super) fn accepted(&self, answer: &Value) -> EntityResult<Receipt> {
        if !answer.is_object() {
            return Err(unconfirmed(
                "the server's answer is not the API's; a sign-in page may be in the way",
            ));
        }
        match text(&answer["status"]).to_lowercase().as_str() {
            "" | "accepted" => Ok(Receipt::Null),
            _ => Err(EntityError::new(format!(
                "the server did not accept it: {}",
                self.client.quote(&answer.to_string())
            ))),
        }
    }

    /// Maps a batch response to one result for each event. The format of `errors` is undocumented, so it is trusted
    /// only if it names exactly as many events as were not processed.
    pub(super) fn events_taken(
        &self,
        batch: &[PendingWrite<'_, Value>],
        answer: &Value,
    ) -> Vec<EntityResult<Receipt>> {
        let errors: Vec<_> = items(&answer["errors"])
            .iter()
            .map(|error| error.as_str().map_or(error.to_string(), String::from))
            .collect();
        let Some(taken) = answer["processedEvents"].as_u64() else {
            return vec![Err(unconfirmed("the server's answer does not count the events")); batch.len()];
        };
        let blamed: Vec<_> =
            batch.iter().map(|pending| errors.iter().find(|error| names(error, pending.entity))).collect();
        let missing = batch.len().saturating_sub(taken as usize);
        let all = self.client.quote(&errors.join("; "));
        let is_known = missing == blamed.iter().flatten().count();
        let result_of = |error: &Option<&String>| match error {
            _ if missing == 0 => Ok(Receipt::Null),
            None if is_known => Ok(Receipt::Null),
            Some(error) if is_known => {
                Err(EntityError::new(format!("the server says: {}", self.client.quote(error))))
            }
            _ if taken == 0 => Err(EntityError::new(format!("the server took no event of its batch: {all}"))),
            _ => Err(unconfirmed(&format!(
                "the server took {taken} of {} events, and does not say which: {all}",
                batch.len()
            ))),
        };
        blamed.iter().map(result_of).collect()
    }
}

/// Whether an error message contains the event's job name or run id as a whole word.
fn names(error: &str, event: &Entity<Value>) -> bool {
    let words = error.split(|c: char| c.is_whitespace() || "\"'`:/".contains(c));
    let mut words = words.flat_map(|word| [word, word.trim_matches(|c| ".,;()[]".contains(c))]);
    words.any(|word| word == event.name || event.body["run"]["runId"] == word)
}
